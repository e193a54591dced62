"""Reading the output of MetaMap and MetaMapLite as a corpus of tokens."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import Any, Literal

from ...errors import InputError, raise_without_context
from ...glossary.glossary import Glossary
from ...glossary.normalization import make_term_key
from ...persistence.input_files import record_input_files
from ...tables.files import File, list_files

_SUFFIXES = (".mmi", ".json", ".out")
_MMI_RECORD = re.compile(
    r"(?P<note_id>.*?)\|MMI\|(?P<score>\d+(?:[.,]\d*)?)\|(?P<name>.*)\|(?P<cui>\w+)\|\[[\w, ]*\]"
    r"\|(?P<triggers>.*)\|[^|]*\|(?P<spans>\[?\d+/\d[\d/,;\[\]]*)(?:\|[^|]*){0,2}"
)
_TRIGGER = re.compile(r'-\d+-"(.*?)"-\w*-[01](?=[,\]]|$)')
_DEFAULT_NOTE_ID = re.compile(r"00000000(\.tx)?|USER")
# The lines that MetaMap prints before a run's output, or after each text with -E.
_RUN_START = re.compile(r"\S*metamap\S* .*-|MetaMap \(\d+|Control options:|'EOT'", re.IGNORECASE)
_SPAN = re.compile(r"(\d+)/(\d+)")
_JSON_START = re.compile(r"^(?:\{|\[\s*(?:[{\]]|$))", re.MULTILINE)


@dataclass(frozen=True)
class _Mention:
    """A span of a note that MetaMap mapped to a concept."""

    start: int
    end: int
    text: str
    cui: str
    preferred_name: str
    score: float

    def get_sort_key(self) -> tuple[int, int, bool, float]:
        """Order by leftmost, longest, exact match of the preferred name, then highest score."""
        return self.start, -self.end, self.preferred_name.lower() != self.text.lower(), -self.score


class MetaMapCorpus:
    """An iterable of one token list per note. Each pass reads the files again."""

    def __init__(self, files: list[File], emit: str) -> None:
        self._files, self._emit = files, emit
        record_input_files(self, *(file.path for file in files))

    def __iter__(self) -> Iterator[list[str]]:
        for mentions in self._read_notes():
            tokens, end = [], 0
            for mention in sorted(mentions, key=_Mention.get_sort_key):
                if mention.start >= end:
                    token = mention.cui if self._emit == "concepts" else make_term_key(mention.text)
                    tokens.append(token)
                    end = mention.end
            yield list(filter(None, tokens))

    def definitions(self, glossary: Glossary) -> Glossary:
        """Return the concepts of `glossary` that MetaMap found, with the matched text as terms."""
        term_keys: dict[str, dict[str, None]] = {}
        for mentions in self._read_notes():
            for mention in mentions:
                term_keys.setdefault(mention.cui, {})[make_term_key(mention.text)] = None
        definitions = Glossary(
            replace(concept, id=cui, terms=list(keys))
            for cui, keys in term_keys.items()
            for concept in glossary.concepts_for(cui) or glossary.concepts_for(f"UMLS/{cui}")
        )
        definitions._has_note_text = True
        record_input_files(definitions, self, glossary)
        return definitions

    def _read_notes(self) -> Iterator[list[_Mention]]:
        for file in self._files:
            # MetaMap prints its settings before its output.
            preamble = takewhile(lambda line: "|MMI|" not in line, file.iter_lines())
            is_json = any(map(_JSON_START.match, preamble))
            yield from _read_json_notes(file) if is_json else _read_mmi_notes(file)


def read_metamap(
    location: str | os.PathLike[str], *, emit: Literal["concepts", "terms"] = "concepts"
) -> MetaMapCorpus:
    """Read MetaMap or MetaMapLite output as a corpus for `Definition2Vec`.

    Parameters
    ----------
    location
        A file or directory of fielded MMI or JSON output.
    emit
        Whether the token of each longest match is its CUI ("concepts") or its text ("terms").

    Returns
    -------
    MetaMapCorpus
        An iterable of one token list per note, in text order. Its method `definitions(glossary)`
        returns a glossary that defines either kind of token.

    Raises
    ------
    InputError
        If `emit` is unknown or `location` has no files. Iteration raises it for malformed output.

    Examples
    --------
    >>> from pathlib import Path
    >>> record = 'n1|MMI|3.0|Fever|C0015967|[sosy]|["Fever"-tx-1-"fever"-noun-0]|TX|0/5|'
    >>> _ = Path("notes.mmi").write_text(record)
    >>> list(read_metamap("notes.mmi"))
    [['C0015967']]
    """
    if emit not in ("concepts", "terms"):
        raise InputError(f"emit must be 'concepts' or 'terms', not {emit!r}")
    files = list_files(location)
    if not files:
        raise InputError(f"{location} contains no files")
    return MetaMapCorpus([file for file in files if file.name.suffix in _SUFFIXES] or files, emit)


def _read_mmi_notes(file: File) -> Iterator[list[_Mention]]:
    groups = groupby(_read_mmi_records(file), lambda item: (item[0], item[1]["note_id"]))
    for (_, note_id), records in groups:
        mentions: list[_Mention] = []
        seen_cuis: set[str] = set()
        for _, record in records:
            # Notes without an id share a default one. Each lists a CUI once, by descending score.
            starts_new_note = mentions and (
                record["cui"] in seen_cuis or _parse_score(record["score"]) > mentions[-1].score
            )
            if starts_new_note and _DEFAULT_NOTE_ID.fullmatch(note_id):
                yield mentions
                mentions, seen_cuis = [], set()
            seen_cuis.add(record["cui"])
            mentions += _parse_mmi_record(record)
        yield mentions


def _read_mmi_records(file: File) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each record with the number of the run that wrote it, since runs can be appended."""
    has_records = has_other_lines = False
    run_number = 0
    for line_number, line in enumerate(map(str.strip, file.iter_lines()), 1):
        if "|MMI|" not in line:  # settings, progress messages and abbreviations
            has_other_lines |= bool(line)
            run_number += bool(_RUN_START.match(line))
        elif (record := _MMI_RECORD.fullmatch(line)) and _TRIGGER.search(record["triggers"]):
            has_records = True
            yield run_number, record
        else:
            raise InputError(f"{file}, line {line_number}: malformed or truncated MMI record")
    if has_other_lines and not has_records:
        raise InputError(f"{file} is neither fielded MMI output (MetaMap's -N) nor JSON output")


def _parse_mmi_record(record: re.Match[str]) -> Iterator[_Mention]:
    texts = _TRIGGER.findall(record["triggers"])
    # Semicolons delimit triggers, brackets a trigger's occurrences, and commas disjoint spans.
    for trigger_index, occurrences in enumerate(record["spans"].split(";")):
        for occurrence in occurrences.split("],"):
            if spans := [(int(start), int(length)) for start, length in _SPAN.findall(occurrence)]:
                length = sum(length for _, length in spans)
                candidates = [*texts[trigger_index : trigger_index + 1], *texts]
                text = next((text for text in candidates if len(text) == length), candidates[0])
                yield _create_mention(spans, text, record["cui"], record["name"], record["score"])


def _create_mention(
    spans: list[tuple[int, int]], text: str, cui: str, preferred_name: str, score: Any
) -> _Mention:
    # A disjoint phrase covers only its first span, so that terms between its spans still match.
    start, length = min(spans)
    names = text.strip(), cui.strip(), preferred_name.strip()  # a JSON null raises AttributeError
    return _Mention(start, start + length, *names, _parse_score(score))


def _parse_score(score: Any) -> float:
    # MetaMapLite formats numbers in the locale of its JVM, and MetaMap's JSON negates them.
    return abs(float(str(score).replace(",", ".")))


def _read_json_notes(file: File) -> list[list[_Mention]]:
    text, offset = "".join(file.iter_lines()), 0
    notes: list[list[_Mention]] = []
    try:
        while match := _JSON_START.search(text, offset):
            output, offset = json.JSONDecoder().raw_decode(text, match.start())
            if isinstance(output, list):
                for _, entities in groupby(output, lambda entity: entity.get("docid")):
                    notes.append(list(_parse_metamaplite_entities(entities)))
            else:
                for item in output["AllDocuments"]:
                    notes.append(list(_parse_metamap_document(item["Document"])))
    except json.JSONDecodeError as error:
        position = f"line {error.lineno}, column {error.colno}"
        raise_without_context(f"{file}, {position}: not valid JSON; it may be truncated")
    except (LookupError, TypeError, ValueError, AttributeError):
        raise_without_context(f"{file}: the JSON schema is neither MetaMap's nor MetaMapLite's")
    return notes


def _parse_metamaplite_entities(entities: Iterator[dict[str, Any]]) -> Iterator[_Mention]:
    for match in (match for entity in entities for match in entity["evlist"]):
        concept, spans = match["conceptinfo"], [(int(match["start"]), int(match["length"]))]
        yield _create_mention(
            spans, match["matchedtext"], concept["cui"], concept["preferredname"], match["score"]
        )


def _parse_metamap_document(document: dict[str, Any]) -> Iterator[_Mention]:
    phrases = (phrase for utterance in document["Utterances"] for phrase in utterance["Phrases"])
    for mapping in (mapping for phrase in phrases for mapping in phrase["Mappings"]):
        for match in mapping["MappingCandidates"]:
            yield _create_mention(
                [(int(span["StartPos"]), int(span["Length"])) for span in match["ConceptPIs"]],
                " ".join(match["MatchedWords"]),
                match["CandidateCUI"],
                match["CandidatePreferred"],
                match["CandidateScore"],
            )
