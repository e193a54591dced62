"""The introductions of Wikipedia articles, from a dump or from the MediaWiki API."""

import re
import warnings
from collections.abc import Collection, Container, Iterator
from pathlib import Path

from gensim_clinical import Concept, InputError

from .files import Location, iter_xml_elements, validate_location

_DEFAULT_API_URL = "https://en.wikipedia.org/w/api.php"
_MAX_TITLE_LENGTH = 255
_DISAMBIGUATION = re.compile(
    r"\{\{\s*(?:[\w ]*disambig\w*|dab|disamb|geodis|hndis)\s*[|}]", re.IGNORECASE
)
_FIRST_HEADING = re.compile(r"^==", re.MULTILINE)
_IMAGE_LINK = re.compile(r"^\[\[(?:File|Image):.*\]\] *$", re.MULTILINE)


def read_wikipedia(
    location: Location = None,
    *,
    terms: Collection[str] | None = None,
    cache: Location = None,
    contact: str = "",
) -> Iterator[Concept]:
    """Yield a concept per Wikipedia article, defined by its introduction.

    Parameters
    ----------
    location
        A dump file, or the URL of a MediaWiki API. The default is the English Wikipedia's API.
    terms
        Article titles, which are the only data sent to the API. None reads all of a dump.
    cache
        The directory in which API responses are cached.
    contact
        An email address, URL or user page for the User-Agent header. Wikimedia's APIs need one.
    """
    if terms is not None and (
        not isinstance(terms, list | tuple | set | frozenset)
        or not all(isinstance(term, str) and len(term) <= _MAX_TITLE_LENGTH for term in terms)
    ):
        raise InputError(f"terms must be a list of titles of up to {_MAX_TITLE_LENGTH} characters")
    if location is None or str(location).startswith(("http://", "https://")):
        if not terms:
            raise InputError("give a dump file as location, or list the terms to send to the API")
        from .mediawiki import fetch_introductions

        articles = fetch_introductions(str(location or _DEFAULT_API_URL), terms, cache, contact)
    else:
        articles = _read_dump(
            validate_location(location, "a Wikipedia dump or an API's URL"), terms
        )
    for term, (title, text) in articles.items():
        yield Concept(f"wikipedia:{title}", (title, term), text)
    if missing_count := len(set(terms or ()) - set(articles)):
        warnings.warn(
            f"{missing_count} of the terms have no article, or are ambiguous", stacklevel=2
        )


def _read_dump(path: Path, terms: Collection[str] | None) -> dict[str, tuple[str, str]]:
    requested_titles = None if terms is None else {_normalize_title(term) for term in terms}
    texts, redirects = _scan_dump(path, requested_titles)
    # The first pass skips a redirect's target unless that title was requested too.
    if requested_titles is not None and (targets := set(redirects.values()) - set(texts)):
        texts |= _scan_dump(path, set(map(_normalize_title, targets)))[0]
    titles = {name: title for name, title in redirects.items() if title in texts}
    titles |= {title: title for title in texts}
    if terms is not None:
        normalized_titles = {_normalize_title(name): title for name, title in titles.items()}
        titles = {
            term: titles.get(term[:1].upper() + term[1:])
            or normalized_titles[_normalize_title(term)]
            for term in terms
            if _normalize_title(term) in normalized_titles
        }
    return {term: (title, texts[title]) for term, title in titles.items()}


def _scan_dump(
    path: Path, requested_titles: Container[str] | None
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the introductions and the redirect targets of the requested titles."""
    from gensim.corpora.wikicorpus import filter_wiki

    texts, redirects = {}, {}
    for page in iter_xml_elements(path, "page"):
        title = page.findtext("{*}title", "")
        if page.findtext("{*}ns", "0") != "0" or not (
            requested_titles is None or _normalize_title(title) in requested_titles
        ):
            continue
        markup = page.findtext("{*}revision/{*}text", "")
        if (redirect := page.find("{*}redirect")) is not None:
            redirects[title] = redirect.get("title", "")
        elif not _DISAMBIGUATION.search(markup):
            introduction = filter_wiki(_IMAGE_LINK.sub("", _FIRST_HEADING.split(markup, 1)[0]))
            if text := " ".join(re.sub("''+", "", introduction).split()):
                texts[title] = text
    return texts, redirects


def _normalize_title(title: str) -> str:
    return " ".join(title.replace("_", " ").casefold().split())
