"""Iteration over the resources in FHIR files, and resolution of references."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gensim_clinical import InputError

from ..dataset_tables import Location

Resource = dict[str, Any]

#: Matches the text around the id in a relative, absolute, versioned or `urn:uuid` reference.
REFERENCE_PATTERN = r"^(?:urn:uuid:|(?:[^?]*/)?{type}/)([^/?]+)(?:/_history/[^/]*)?$"
_JSON_NAME = re.compile(r"(?i).*\.(nd)?jsonl?(\.\w+)?")
_LINE_DELIMITED_NAME = re.compile(r"(?i).*\.(ndjson|jsonl)(\.\w+)?")
_HEAD_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_RESOURCE_TYPE = re.compile(rb'"resourceType"\s*:\s*"(\w+)"')


class ResourceFile(NamedTuple):
    """A file of resources, and the types that its first bytes name."""

    path: str
    head_types: set[str]
    #: Whether the first line is a complete JSON object with no byte order mark.
    is_line_delimited: bool


def list_json_files(location: Location) -> list[str]:
    from gensim_clinical import Table

    return list(filter(_JSON_NAME.fullmatch, Table.files(location)))


def inspect_file(path: str) -> ResourceFile | None:
    """Return None for a file that has no resources, such as an export's manifest or log."""
    from gensim_clinical import open_file

    with open_file(path) as stream:
        head = stream.read(_HEAD_BYTES)
        head += stream.readline()
    if head.startswith(_GZIP_MAGIC):
        raise InputError(f"{path} is compressed: add the suffix .gz")
    if b"\0" in head and _RESOURCE_TYPE.search(head.replace(b"\0", b"")):
        raise InputError(f"{path} is in UTF-16 or UTF-32: save it in UTF-8, as FHIR requires")
    if not (types := set(map(bytes.decode, _RESOURCE_TYPE.findall(head)))):
        return None
    first_line = head.partition(b"\n")[0]
    is_object = first_line.startswith(b"{") and first_line.rstrip().endswith(b"}")
    return ResourceFile(path, types, is_object)


def iterate_resources(file: ResourceFile, marker: bytes = b"") -> Iterator[tuple[str, Resource]]:
    """Yield each resource with its location for error messages. Bundles yield their entries.

    JSON values that do not contain `marker` are skipped without parsing.
    """
    from gensim_clinical import open_file

    with open_file(file.path) as stream:
        is_split = file.is_line_delimited or _LINE_DELIMITED_NAME.fullmatch(file.path)
        for line_number, text in enumerate(stream if is_split else [stream.read()], 1):
            if marker in text and text.strip():
                value = _parse_json(text, file.path, line_number)
                for item in value if isinstance(value, list) else [value]:
                    yield from _flatten(item, f"{file.path}, line {line_number}")


def parse_reference(reference: object, resource_type: str) -> str | None:
    """Return the id in a reference to a `resource_type`, or None for any other value."""
    match = re.match(REFERENCE_PATTERN.format(type=resource_type), str(reference))
    return match[1] if match else None


def get_element(value: Any, *names: str) -> Any:
    """Return the nested element at `names`, or None."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def list_objects(value: Any) -> list[Resource]:
    """Return the objects in a repeating element, which may be absent."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _parse_json(text: bytes, path: str, line_number: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        problem = f"line {line_number + error.lineno - 1}, column {error.colno}: not valid JSON"
    except (UnicodeError, RecursionError):
        problem = f"line {line_number}: not valid JSON in UTF-8"
    # Outside the handler, so that no chained exception contains the text.
    raise InputError(f"{path}, {problem}")


def _flatten(resource: Any, location: str) -> Iterator[tuple[str, Resource]]:
    if not isinstance(get_element(resource, "resourceType"), str):
        raise InputError(f"{location}: expected a FHIR resource, which has a resourceType")
    if resource["resourceType"] != "Bundle":
        yield location, resource
        return
    entries = [
        (entry_number, entry.get("fullUrl"), entry["resource"])
        for entry_number, entry in enumerate(list_objects(resource.get("entry")), 1)
        if isinstance(entry.get("resource"), dict)
    ]
    targets = {}
    for _, url, item in entries:
        if isinstance(url, str):
            # A resource in a transaction has no id until a server assigns one.
            item.setdefault("id", re.split("[:/]", url)[-1])
            targets[url] = f"{item.get('resourceType')}/{item['id']}"
    for entry_number, _, item in entries:
        for name in "subject", "patient", "encounter", "medicationReference":
            if target := targets.get(str(get_element(item, name, "reference"))):
                item[name]["reference"] = target
        yield from _flatten(item, f"{location}, entry {entry_number}")
