import bz2
import json
import re
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from gensim_clinical import Concept, InputError, load_glossary
from gensim_clinical_plugins.sources import mediawiki

REDIRECTS = {"Heart attack": "Myocardial infarction"}


class MediaWikiHandler(BaseHTTPRequestHandler):
    """A mock API that returns any queued responses first, then 7 extracts per response."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.requests.append(
            {
                **query,
                "agent": self.headers["User-Agent"],
                "proxy_authorization": self.headers["Proxy-Authorization"],
            }
        )
        status, response = (
            self.server.queued.pop(0) if self.server.queued else (200, build_response(query))
        )
        self.send_response(status)
        self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *_):
        pass


def build_response(query):
    normalized = {title: title[0].upper() + title[1:] for title in query["titles"].split("|")}
    start, step = int(query.get("excontinue", 0)), 7 if "exintro" in query else 1
    pages = {}
    for number, title in enumerate(REDIRECTS.get(name, name) for name in normalized.values()):
        page = pages[number] = {"title": title}
        if title == "Nothing":
            page["missing"] = ""
        elif start <= number < start + step:
            page["extract"] = f"About {title}."
        if title == "Cold" and not start:
            page["pageprops"] = {"disambiguation": ""}
    response = {
        "query": {
            "normalized": [
                {"from": old, "to": new} for old, new in normalized.items() if old != new
            ],
            "redirects": [{"from": old, "to": new} for old, new in REDIRECTS.items()],
            "pages": pages,
        }
    }
    if start + step < len(pages):
        response["continue"] = {"excontinue": start + step, "continue": "||"}
    return response


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), MediaWikiHandler) as server:
        server.requests, server.queued, server.delays = [], [], []
        monkeypatch.setattr("time.sleep", server.delays.append)
        url = f"http://127.0.0.1:{server.server_port}/w/api.php"
        options = {"cache": tmp_path, "contact": "lab@example.org"}
        server.load = lambda terms: load_glossary("wikipedia", url, terms=terms, **options)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_terms_are_batched_and_continued(server):
    terms = [f"Drug {number}" for number in range(45)]
    glossary = server.load(terms)
    assert [glossary.define(term) for term in terms] == [f"About {term}." for term in terms]
    batches = [request["titles"].split("|") for request in server.requests]
    assert max(map(len, batches)) == 20
    assert {title for batch in batches for title in batch} == set(terms)
    assert "lab@example.org" in server.requests[0]["agent"]
    assert all(r["agent"].startswith("gensim-clinical/") and r["maxlag"] for r in server.requests)


def test_redirects_are_followed_and_all_results_are_cached(server):
    title = "Myocardial infarction"
    for _ in range(2):
        with pytest.warns(UserWarning, match="3 of the terms"):
            glossary = server.load(["heart attack", "nothing", "cold", "Gout|Acne"])
        assert list(glossary) == [
            Concept(f"wikipedia:{title}", [title, "heart attack"], f"About {title}.")
        ]
    assert len(server.requests) == 1


def test_busy_server_is_retried(server):
    server.queued = [(429, {}), (200, {"error": {"code": "maxlag"}})]
    assert server.load(["Gout"]).define("gout") == "About Gout."
    assert server.delays == [7, 7]


@pytest.mark.parametrize(
    ("responses", "cause"),
    [
        ([(429, {})] * 5, "busy"),
        ([(429, {}), (200, {"error": {"code": "maxlag"}})] * 2 + [(503, {})], "busy"),
        ([(403, {})], "403"),
        ([(200, {"error": {"code": "x", "info": "Unknown value"}})], "Unknown value"),
        ([(200, {"warnings": {"main": {"*": "Unrecognized value: extracts"}}})], "no extracts"),
        ([(200, {"query": {"pages": {"1": {"title": "Gout"}}}})], "no extracts"),
    ],
)
def test_failure_is_reported_and_not_cached(server, responses, cause):
    server.queued = list(responses)
    with pytest.raises(InputError, match=cause):
        server.load(["Gout"])
    assert "gout" in server.load(["Gout"])


@pytest.mark.parametrize("terms", [None, "gout", ["A whole note. " * 30], iter(["gout"])])
def test_only_a_list_of_titles_is_sent(server, terms):
    with pytest.raises(InputError, match="terms"):
        server.load(terms)
    assert not server.requests


def test_real_response(server, data_directory):
    response = json.loads(
        (data_directory / "formats/mediawiki/api_extracts_reply.json").read_bytes()
    )
    server.queued = [(200, response)]
    term = "Python_(programming_language)"
    assert server.load([term]).define(term).startswith("Python is a high-level")


def test_dump_is_read(tmp_path):
    def make_page(title, text, extra="", namespace=0):
        revision = f"<revision><text>{text}</text></revision>"
        return f"<page><title>{title}</title><ns>{namespace}</ns>{extra}{revision}</page>"

    pages = [
        make_page(
            "Gout",
            "{{Box}}\n[[File:a.png|A toe]]\n'''Gout''' is [[Joint|joint]] pain.\n== More ==\nNo.",
        ),
        make_page("Podagra", "#REDIRECT [[Gout]]", '<redirect title="Gout"/>'),
        make_page("Cold", "Cold may be: {{disambiguation}}"),
        make_page("Talk:Gout", "Chat.", namespace=1),
    ]
    path = tmp_path / "dump.xml.bz2"
    path.write_bytes(
        bz2.compress(f'<mediawiki xmlns="urn:x">{"".join(pages)}</mediawiki>'.encode())
    )
    expected = [Concept("wikipedia:Gout", ["Gout", "Podagra"], "Gout is joint pain.")]
    assert list(load_glossary("wikipedia", path)) == expected
    assert (
        load_glossary("wikipedia", path, terms=["PODAGRA"]).define("podagra")
        == "Gout is joint pain."
    )


def test_proxy_from_the_environment_is_used(server, monkeypatch):
    origin = f"127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"http://user:secret@{origin}")
    assert "gout" in server.load(["Gout"])
    assert server.requests[0]["proxy_authorization"] == "Basic dXNlcjpzZWNyZXQ="


def test_dump_memory_does_not_grow_with_the_page_count(tmp_path):
    def measure_peak_bytes(page_count):
        page = "<page><title>Page {}</title><revision><text>Text.</text></revision></page>"
        pages = "".join(map(page.format, range(page_count)))
        (path := tmp_path / "dump.xml").write_text(f"<mediawiki>{pages}</mediawiki>")
        tracemalloc.start()
        try:
            assert len(load_glossary("wikipedia", path, terms=["Page 1"])) == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(2)  # imports the parsers
    assert measure_peak_bytes(10_000) < 1.5 * measure_peak_bytes(1000)


@pytest.mark.parametrize("contact", ["", "a lab", "lab@example.org\nCookie: 1"])
def test_wikimedia_api_needs_contact_details(server, monkeypatch, tmp_path, contact):
    assert mediawiki._WIKIMEDIA_HOST.fullmatch("de.wikipedia.org")
    monkeypatch.setattr(mediawiki, "_WIKIMEDIA_HOST", re.compile(r"127\.0\.0\.1"))
    url = f"http://127.0.0.1:{server.server_port}/w/api.php"
    with pytest.raises(InputError, match="contact must be your email address"):
        load_glossary("wikipedia", url, terms=["Gout"], cache=tmp_path, contact=contact)
    assert not server.requests
    server.load(["Gout"])
    agent_pattern = r"gensim-clinical/\S+ \(lab@example\.org\) urllib3/\S+"
    assert re.fullmatch(agent_pattern, server.requests[0]["agent"])
