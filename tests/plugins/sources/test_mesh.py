import gzip
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gensim_clinical import Concept, InputError, load_glossary
from gensim_clinical_plugins.sources import mesh

DESCRIPTORS = b"""<DescriptorRecordSet>
<DescriptorRecord><DescriptorUI>D1</DescriptorUI>
  <DescriptorName><String>Colchicine</String></DescriptorName>
  <SeeRelatedList><DescriptorName><String>Urate</String></DescriptorName></SeeRelatedList>
  <PharmacologicalActionList><PharmacologicalAction><DescriptorReferredTo>
    <DescriptorUI>D3</DescriptorUI><DescriptorName><String>Gout Drugs</String></DescriptorName>
  </DescriptorReferredTo></PharmacologicalAction></PharmacologicalActionList>
  <TreeNumberList><TreeNumber>D03.1</TreeNumber><TreeNumber>D09.1</TreeNumber></TreeNumberList>
  <ConceptList><Concept><ScopeNote>Bitter &amp; toxic.
  </ScopeNote><TermList>
    <Term IsPermutedTermYN="N"><String>Extract, Crocus</String></Term>
    <Term IsPermutedTermYN="Y"><String>Crocus Extract</String></Term>
    <Term IsPermutedTermYN="Y"><String>Extracts, Crocus</String></Term>
  </TermList></Concept></ConceptList>
</DescriptorRecord>
<DescriptorRecord><DescriptorUI>D2</DescriptorUI>
  <DescriptorName><String>Alkaloids</String></DescriptorName>
  <TreeNumberList><TreeNumber>D03</TreeNumber></TreeNumberList>
</DescriptorRecord></DescriptorRecordSet>"""
CONCEPTS = [
    Concept(
        "D1",
        ["Colchicine", "Extract, Crocus", "Crocus Extract"],
        ["Bitter & toxic.", "Gout Drugs. Alkaloids."],
        codes="MESH/D1",
    ),
    Concept("D2", "Alkaloids", codes="MESH/D2"),
]


def test_descriptors_are_defined_by_scope_notes_actions_and_parents(tmp_path):
    (tmp_path / "desc.xml").write_bytes(DESCRIPTORS)
    assert list(load_glossary("mesh", tmp_path / "desc.xml")) == CONCEPTS


def test_zip_archive_with_one_data_file_is_read(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "desc.zip", "w") as archive:
        for name in "__MACOSX/._desc.xml", "mesh/desc.dtd", "mesh/desc.xml":
            archive.writestr(name, DESCRIPTORS if name == "mesh/desc.xml" else "")
    assert list(load_glossary("mesh", path)) == CONCEPTS
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("qual.xml", "")
    with pytest.raises(InputError, match="one data file, but has 2"):
        load_glossary("mesh", path)


def test_gzip_file_without_an_inner_suffix_is_read(tmp_path):
    (tmp_path / "desc2025.gz").write_bytes(gzip.compress(DESCRIPTORS))
    assert list(load_glossary("mesh", tmp_path / "desc2025.gz")) == CONCEPTS


def test_real_mesh(data_directory):
    glossary = load_glossary("mesh", data_directory / "text/mesh/desc2015_wellformed.xml")
    assert glossary.define("Abate") == "An organothiophosphate insecticide. Insecticides."
    with pytest.raises(InputError, match=r"desc2015_subset.xml.*line \d+"):
        load_glossary("mesh", data_directory / "text/mesh/desc2015_subset.xml")


class QueuedResponseHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body, missing_byte_count = self.server.responses.pop(0)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) + missing_byte_count))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server in place of NLM's. Its last queued response is the descriptor file."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GENSIM_CLINICAL_CACHE", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), QueuedResponseHandler) as server:
        server.responses = [(200, gzip.compress(DESCRIPTORS), 0)]
        url = f"http://127.0.0.1:{server.server_port}/desc2025.gz"
        monkeypatch.setattr(mesh, "DESCRIPTOR_URL", url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_descriptors_are_downloaded_once_with_progress(server, capsys):
    assert list(load_glossary("mesh")) == CONCEPTS
    assert "100%" in capsys.readouterr().err
    server.responses.append((500, b"", 0))
    assert list(load_glossary("mesh")) == CONCEPTS
    assert len(server.responses) == 1


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((404, b"", 0), "HTTP 404"),
        ((200, gzip.compress(DESCRIPTORS)[:50], 100), "cannot download"),
        ((200, b"<html>Sign in</html>", 0), "did not return MeSH"),
        ((200, gzip.compress(b"<html/>"), 0), "did not return MeSH"),
    ],
)
def test_failed_download_is_reported_and_not_cached(server, tmp_path, response, cause):
    server.responses.insert(0, response)
    with pytest.raises(InputError, match=cause):
        load_glossary("mesh")
    assert not list((tmp_path / "cache").iterdir())
    assert list(load_glossary("mesh")) == CONCEPTS


def test_offline_error_names_the_path_for_a_manual_copy(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="cannot download") as error:
        load_glossary("mesh")
    assert f"copy the file to {tmp_path / 'cache' / 'desc2025.xml.gz'}" in str(error.value)
