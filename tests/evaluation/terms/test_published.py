import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gensim_clinical import InputError
from gensim_clinical.evaluation.terms import published
from gensim_clinical.evaluation.terms.pairs import read_pairs

CONTENT = b"a\tb\t1\nb\tc\t2\na\tc\t3\n"


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """A local mock of the download host, used by every test in this module."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requested_paths.append(self.path)
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.content)

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested_paths, server.status, server.content = [], 200, CONTENT
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        tiny_set = published.PublishedSet(
            "tiny", "at/tiny.txt", hashlib.sha256(CONTENT).hexdigest()
        )
        monkeypatch.setitem(published.PUBLISHED_SETS, "tiny", tiny_set)
        monkeypatch.setattr(published, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GENSIM_CLINICAL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("GENSIM_CLINICAL_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_a_set_is_downloaded_once_and_again_if_damaged(server, tmp_path):
    assert read_pairs("Tiny").terms == read_pairs("TINY").terms == [*zip("aba", "bcc", strict=True)]
    assert server.requested_paths == ["/at/tiny.txt"]
    (tmp_path / "cache/tiny.txt").write_bytes(CONTENT[:-3])
    assert read_pairs("tiny").ratings.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("status", "message"), [(200, "checksum is wrong"), (404, "HTTPError")])
def test_invalid_download_is_rejected_and_not_cached(server, tmp_path, status, message):
    server.status, server.content = status, CONTENT.replace(b"1", b"9")
    with pytest.raises(InputError, match=message):
        read_pairs("tiny")
    assert not list(tmp_path.glob("cache/*"))


def test_data_directory_takes_precedence_and_is_verified(server, tmp_path):
    local_copy = tmp_path / "data/text/tiny/tiny.txt"
    local_copy.parent.mkdir(parents=True)
    local_copy.write_bytes(CONTENT)
    assert len(read_pairs("tiny").terms) == 3
    local_copy.write_bytes(CONTENT * 2)
    with pytest.raises(InputError, match="not the published file"):
        read_pairs("tiny")
    assert not server.requested_paths


def test_unknown_name_error_lists_the_sets():
    with pytest.raises(InputError, match="umnsrs-sim, umnsrs-rel"):
        read_pairs("UMNSRS")


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("UMNSRS-sim", 566),
        ("UMNSRS-rel", 587),
        ("UMNSRS-sim-mod", 449),
        ("MayoSRS", 101),
        ("MiniMayoSRS", 29),
    ],
)
def test_checksums_match_the_published_files(data_directory, monkeypatch, name, count):
    monkeypatch.setenv("GENSIM_CLINICAL_DATA", str(data_directory))
    assert len(read_pairs(name).terms) == count
