"""Reader for the notes in DocumentReference resources."""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from email.message import Message
from functools import partial
from html.parser import HTMLParser
from typing import TYPE_CHECKING, Any

from gensim_clinical import InputError

from ..dataset_tables import Location
from .resources import (
    Resource,
    ResourceFile,
    get_element,
    inspect_file,
    iterate_resources,
    list_json_files,
    list_objects,
    parse_reference,
)

if TYPE_CHECKING:
    from gensim_clinical import Notes

# In order of preference. The attachments of one document are alternative formats of its text.
_MEDIA_TYPES = ("text/plain", "text/markdown", "text/html", "application/xhtml+xml")
# The first bytes of PDF and RTF, in base64.
_OTHER_FORMAT_PREFIXES = ("JVBERi", "e1xydG")
_INLINE_TAGS = {"a", "b", "em", "font", "i", "span", "strong", "sub", "sup", "u"}
_HIDDEN_TAGS = {"script", "style", "title"}
_FILTER_NAMES = ("category", "id", "patient", "status", "docStatus")


def read_fhir_notes(location: Location, *, where: Mapping[str, Sequence[str]]) -> Notes | None:
    """FHIR R4 DocumentReference resources, in bulk NDJSON or Bundles.

    Parameters
    ----------
    where
        The accepted values of category, id, patient, status or docStatus.
    """
    from gensim_clinical import Notes, record_input_files

    paths = list_json_files(location)
    if not (files := list(filter(None, map(inspect_file, paths)))):
        return None
    if unknown_names := sorted(where.keys() - _FILTER_NAMES):
        raise InputError(
            f"where= for FHIR notes takes {', '.join(_FILTER_NAMES)}, got {unknown_names[0]!r}"
        )
    filters = {name: {value.casefold() for value in values} for name, values in where.items()}
    notes = Notes(partial(_iterate_notes, files, filters), str(location))
    record_input_files(notes, location, *paths)
    return notes


def _iterate_notes(
    files: Sequence[ResourceFile], filters: Mapping[str, set[str]], skipped_counts: Counter[str]
) -> Iterator[tuple[Any, ...]]:
    # Repeated exports can contain two versions of a document, and a retraction applies to both.
    retractions = {
        _get_ids(document)
        for _, document in _iterate_documents(files, b'"entered-in-error"')
        if _is_erroneous(document) and document.get("id")
    }
    documents = _iterate_documents(files, b'"DocumentReference"')
    for row_index, (location, document) in enumerate(documents):
        patient, note_id = _get_ids(document)
        values = {name: [document.get(name)] for name in filters}
        values |= {"patient": [patient], "category": _list_categories(document)}
        for name, accepted in filters.items():
            if accepted.isdisjoint(str(value).casefold() for value in values[name]):
                skipped_counts[f"another {name}"] += 1
                break
        else:
            if _is_erroneous(document) or (patient, note_id) in retractions:
                text, empty_reason = None, "marked as an error"
            elif document.get("status") == "superseded" and "status" not in filters:
                text, empty_reason = None, "superseded"
            else:
                text, empty_reason = _read_text(document, location)
            yield patient, text, row_index, note_id, empty_reason, str(document.get("date") or "")


def _iterate_documents(
    files: Sequence[ResourceFile], marker: bytes
) -> Iterator[tuple[str, Resource]]:
    for file in files:
        for location, resource in iterate_resources(file, marker):
            if resource["resourceType"] == "DocumentReference":
                yield location, resource


def _get_ids(document: Resource) -> tuple[str, str]:
    """Return the ids of the patient and of the document, each "" if it is missing."""
    reference = str(get_element(document, "subject", "reference"))
    is_conditional = reference.startswith("Patient?")
    patient = reference if is_conditional else parse_reference(reference, "Patient")
    return patient or "", str(document.get("id") or "")


def _is_erroneous(document: Resource) -> bool:
    return "entered-in-error" in (document.get("status"), document.get("docStatus"))


def _list_categories(document: Resource) -> list[Any]:
    """Return the texts, codes and displays of the document's type and categories."""
    concepts = list_objects(document.get("type")) + list_objects(document.get("category"))
    codings = [coding for concept in concepts for coding in list_objects(concept.get("coding"))]
    return [item.get(name) for item in concepts + codings for name in ("text", "code", "display")]


def _read_text(document: Resource, location: str) -> tuple[str | None, str]:
    """Return the text of `document`, and the reason to report if it is empty."""
    contents = list_objects(document.get("content"))
    attachments = list_objects([content.get("attachment") for content in contents])
    texts: dict[str, list[tuple[str, str]]] = {}
    for attachment in attachments:
        if data := str(attachment.get("data") or ""):
            header = Message()
            header["Content-Type"] = str(attachment.get("contentType", "text/plain"))
            name = "" if data.startswith(_OTHER_FORMAT_PREFIXES) else header.get_content_type()
            texts.setdefault(name, []).append((data, header.get_content_charset("utf-8")))
    if (media_type := next((name for name in _MEDIA_TYPES if name in texts), None)) is None:
        has_url = any(attachment.get("url") for attachment in attachments)
        return None, "not text or HTML" if texts else "only a url" if has_url else "blank"
    text = "\n\n".join(_decode_data(*item, location) for item in dict.fromkeys(texts[media_type]))
    if "html" in media_type:
        parser = _TextExtractor()
        parser.feed(text)
        parser.close()
        text = re.sub(r" *\n\s*", "\n", "".join(parser.pieces))
    return text.strip(), "blank"


def _decode_data(data: str, charset: str, location: str) -> str:
    try:
        content = base64.b64decode("".join(data.split()), validate=True)
        return content.decode(charset).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        problem = "is not text in the charset of its contentType, which defaults to UTF-8"
    except ValueError:
        problem = "is not base64"
    # Outside the handler, so that no chained exception contains the text.
    raise InputError(f"{location}: the attachment's data {problem}")


class _TextExtractor(HTMLParser):
    """Collects the visible text of a page, with a line break for each block element."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in _HIDDEN_TAGS

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag not in _INLINE_TAGS:
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.pieces.append(re.sub(r"\s+", " ", data))
