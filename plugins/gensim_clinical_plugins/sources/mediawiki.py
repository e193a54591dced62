"""A client for the MediaWiki extracts API, with retries and an on-disk cache."""

import json
import re
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from urllib3 import PoolManager, Retry
from urllib3.exceptions import HTTPError, ResponseError

from gensim_clinical import InputError, get_cache_directory

from .downloads import TIMEOUT_SECONDS, create_pool
from .files import Location

_TITLES_PER_REQUEST = 20
_RETRY = Retry(
    total=4,
    connect=0,
    read=0,
    other=0,
    status_forcelist=(429, 502, 503, 504),
    backoff_factor=5,
    retry_after_max=120,
)
_BASE_PARAMETERS = {
    "action": "query",
    "format": "json",
    "prop": "extracts|pageprops",
    "ppprop": "disambiguation",
    "exintro": "1",
    "explaintext": "1",
    "exlimit": str(_TITLES_PER_REQUEST),
    "redirects": "1",
    "maxlag": "5",
}
# These characters are illegal in titles, and "|" would be parsed as a title delimiter.
_INVALID_TITLE = re.compile(r"[|#<>\[\]{}\x00-\x1f]|^\s*$")
_WIKIMEDIA_HOST = re.compile(r"(?:.+\.)?(?:wikipedia|wiktionary|wikibooks|wikimedia)\.org")
# An email address, a URL or a wiki user page, in the printable ASCII that a header allows.
_CONTACT = re.compile(r"[ -~]*(?:\w@\w|https?://\w|User:\w)[ -~]*", re.ASCII)

#: A mapping from each term to the title and the introduction of its article.
Articles = dict[str, tuple[str, str]]


def fetch_introductions(
    api_url: str, terms: Iterable[str], cache: Location, contact: str
) -> Articles:
    """Return the articles of `terms`, omitting missing and disambiguation pages."""
    cache_directory = Path(cache or get_cache_directory()).expanduser()
    cache_directory.mkdir(parents=True, exist_ok=True)
    terms = [term for term in dict.fromkeys(terms) if not _INVALID_TITLE.search(term)]
    with (
        closing(sqlite3.connect(cache_directory / "wikipedia.sqlite")) as database,
        create_pool(api_url, contact) as pool,
    ):
        database.execute(
            "CREATE TABLE IF NOT EXISTS page (api, term, title, text, UNIQUE(api, term))"
        )
        rows = database.execute("SELECT term, title, text FROM page WHERE api = ?", [api_url])
        articles = {term: (title, text) for term, title, text in rows}
        uncached = [term for term in terms if term not in articles]
        if uncached:
            _validate_contact(api_url, contact)
        for start in range(0, len(uncached), _TITLES_PER_REQUEST):
            batch = _fetch_batch(pool, api_url, uncached[start : start + _TITLES_PER_REQUEST])
            articles |= batch
            with database:
                new_rows = [(api_url, term, *article) for term, article in batch.items()]
                database.executemany("REPLACE INTO page VALUES (?, ?, ?, ?)", new_rows)
    return {term: articles[term] for term in terms if articles[term][1]}


def _validate_contact(api_url: str, contact: str) -> None:
    """Require the contact details that Wikimedia's User-Agent policy asks of a client."""
    if _WIKIMEDIA_HOST.fullmatch(urlsplit(api_url).hostname or ""):
        if not _CONTACT.fullmatch(contact):
            raise InputError(
                "contact must be your email address, URL or User: page, in ASCII, because "
                f"Wikimedia blocks clients that give none; got {contact!r}"
            )
    elif not (contact.isascii() and contact.isprintable()):
        raise InputError(f"contact must be printable ASCII, got {contact!r}")


def _fetch_batch(pool: PoolManager, api_url: str, terms: list[str]) -> Articles:
    """Return each term's article. Its text is empty for a missing or disambiguation page."""
    redirects: dict[str, str] = {}
    pages: dict[str, dict[str, Any]] = {}
    continuation: dict[str, str] = {}
    while True:
        parameters = {**_BASE_PARAMETERS, "titles": "|".join(terms), **continuation}
        body = _send_request(pool, api_url, parameters)
        query = body.get("query", {})
        for redirect in (*query.get("normalized", ()), *query.get("redirects", ())):
            redirects[redirect["from"]] = redirect["to"]
        for page in query.get("pages", {}).values():
            pages.setdefault(page["title"], {}).update(page)
        if "continue" not in body:
            break
        if body["continue"] == continuation:
            raise InputError(f"{api_url} returned the same continuation token twice")
        continuation = body["continue"]
    if not any({"extract", "missing", "invalid", "special"} & set(page) for page in pages.values()):
        raise InputError(f"{api_url} returned no extracts: it needs the TextExtracts extension")
    articles = {}
    for term in terms:
        title, unvisited = term, dict(redirects)
        while title in unvisited:  # redirects can form a cycle
            title = unvisited.pop(title)
        page = pages.get(title, {})
        text = "" if "disambiguation" in page.get("pageprops", {}) else page.get("extract", "")
        articles[term] = (title, " ".join(text.split()))
    return articles


def _send_request(pool: PoolManager, api_url: str, parameters: Mapping[str, str]) -> dict[str, Any]:
    """Return the JSON body of a GET request, retrying while the server is busy."""
    url, retry = f"{api_url}?{urlencode(parameters)}", _RETRY
    try:
        while True:
            response = pool.request("GET", url, retries=retry, timeout=TIMEOUT_SECONDS)
            if response.status != 200:
                raise InputError(f"{api_url} returned HTTP {response.status} {response.reason}")
            body: dict[str, Any] = response.json()
            if "error" not in body:
                return body
            if body["error"].get("code") not in ("maxlag", "ratelimited"):
                raise InputError(f"{api_url} rejected the request: {body['error'].get('info')}")
            # MediaWiki reports these two errors with status 200, which urllib3 does not retry.
            retry = (response.retries or retry).increment("GET", url, response)
            retry.sleep(response)
    except (HTTPError, json.JSONDecodeError, UnicodeError) as error:
        reason = getattr(error, "reason", error)
        if isinstance(reason, ResponseError):
            raise InputError(f"{api_url} is busy: retry later; responses are cached") from None
        raise InputError(f"no response from a MediaWiki API at {api_url}: {reason}") from None
