"""Reader of labelled notes, with a train, validation and test split by patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...tables import Table
from ...text.io.id_columns import find_patient_column, is_patient_column_name
from ...text.io.notes import read_notes

_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test"}
_SPLIT_NAMES |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
_LABEL_SEPARATOR = re.compile(r"\s*[;|]\s*")
_HELD_OUT_FRACTION = 0.1  # of patients, for each split that the table does not define


@dataclass(frozen=True, repr=False)
class Document:
    text: str
    labels: frozenset[str]
    patient: str


@dataclass(frozen=True)
class DocumentSplit:
    """Three sets with disjoint patients. `train` is shuffled, so a prefix is a random sample."""

    train: list[Document] = field(repr=False)
    validation: list[Document] = field(repr=False)
    test: list[Document] = field(repr=False)
    split_by: str
    excluded_counts: Mapping[str, int]


class _Annotation(NamedTuple):
    labels: set[str]
    assignments: set[tuple[str | None, str | None]]  # (patient id, split name)


def read_documents(
    notes: Any,
    *,
    labels: Any = None,
    column: str = "text",
    label: str = "labels",
    key: str | None = None,
    patient: str | None = None,
    split: str | None = None,
    category: str | Sequence[str] | None = None,
    seed: int = 0,
) -> DocumentSplit:
    """Read and split labelled notes. The options are those of the `caml` evaluator.

    Rows with the same `key`, or the same text if `key` is None, are merged into one document.
    """
    if labels is not None and not key:
        raise InputError("labels= requires key=, the column that joins notes to labels")
    table = Table(notes if labels is None else labels, expect=[key or column, label])
    tables = [table, Table(notes, expect=[key, column])] if labels is not None and key else [table]
    patient_table, patient = _find_patients(tables, patient)
    split = split or ("split" if "split" in table else None)
    annotations = _read_annotations(
        table, key or column, label, patient if patient_table is table else None, split
    )
    if key and patient and patient_table is not table:
        _join_patients(annotations, patient_table, key, patient)
    source = read_notes(notes, column=column, patient=key, category=category)
    texts_by_id: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for note_key, text in source.with_patients():
        texts_by_id[(note_key or "") if key else text][text] = None

    excluded_counts = Counter(source.left_out)
    splits: defaultdict[str, list[Document]] = defaultdict(list)
    for document_id, texts in texts_by_id.items():
        annotation = annotations.get(document_id)
        if annotation is None or not annotation.labels:
            excluded_counts["no label"] += 1
            continue
        (patient_id, split_name), *conflicts = annotation.assignments
        if conflicts:
            excluded_counts["in several parts or of several patients"] += 1
        elif (patient and not patient_id) or (split and not split_name):
            excluded_counts["no patient or part"] += 1
        else:
            splits[split_name or "train"].append(
                Document(
                    "\n\n".join(texts), frozenset(annotation.labels), patient_id or document_id
                )
            )
    patient_sets = [{document.patient for document in subset} for subset in splits.values()]
    if shared_count := sum(map(len, patient_sets)) - len(set().union(*patient_sets)):
        raise InputError(
            f"the column {split!r} assigns {shared_count:,} patients to more than one split"
        )
    _hold_out_patients(splits, seed)
    if not splits["train"]:
        reasons = "".join(f"; {reason}: {count:,}" for reason, count in excluded_counts.items())
        raise InputError(f"{table} has no labelled document to train on{reasons}")
    split_by = (
        patient_table.column(patient) if patient else "document, since no column names patients"
    )
    return DocumentSplit(
        splits["train"], splits["validation"], splits["test"], split_by, dict(excluded_counts)
    )


def _find_patients(tables: list[Table], patient: str | None) -> tuple[Table, str | None]:
    """Return the first table that has the column `patient`, or an evident one, and that column."""
    for table in tables:
        if (column := patient or find_patient_column(table)) and column in table:
            return table, column
    # An empty column is returned too, so that its documents are reported as having no patient.
    return tables[0], patient or next(filter(is_patient_column_name, tables[0].columns), None)


def _join_patients(
    annotations: dict[str, _Annotation], table: Table, key: str, patient: str
) -> None:
    """Assign each document to the patients of its notes in `table`."""
    split_names = {id_: {name for _, name in item.assignments} for id_, item in annotations.items()}
    for document_id, patient_id in table.rows(key, patient):
        if document_id in annotations and patient_id:
            assignments = annotations[document_id].assignments
            for name in split_names[document_id]:
                assignments.discard((None, name))
                assignments.add((patient_id, name))


def _hold_out_patients(splits: defaultdict[str, list[Document]], seed: int) -> None:
    """Shuffle the training split, and move some of its patients to each split that is empty."""
    rng = np.random.default_rng(seed)
    train = [splits["train"][index] for index in rng.permutation(len(splits["train"]))]
    count = max(round(_HELD_OUT_FRACTION * len({document.patient for document in train})), 1)
    for name in ("test", "validation"):
        if not splits[name]:
            patients = list(dict.fromkeys(document.patient for document in train))
            held_out = {patients[index] for index in rng.permutation(len(patients))[:count]}
            splits[name] = [document for document in train if document.patient in held_out]
            train = [document for document in train if document.patient not in held_out]
    splits["train"] = train


def _read_annotations(
    table: Table, key: str, label: str, patient: str | None, split: str | None
) -> dict[str, _Annotation]:
    """Merge the rows of `table` by the column `key`. The other arguments also name columns."""
    annotations: dict[str, _Annotation] = {}
    rows = table.rows(key, label, patient or key, split or key)
    for document_id, labels, patient_id, split_name in rows:
        if split and split_name and split_name.lower() not in _SPLIT_NAMES:
            location = table.locate(split, split_name)
            raise InputError(f"{location}: expected train, validation or test")
        if document_id:
            annotation = annotations.setdefault(document_id, _Annotation(set(), set()))
            annotation.labels.update(filter(None, _LABEL_SEPARATOR.split(labels or "")))
            split_name = split and split_name and _SPLIT_NAMES[split_name.lower()]
            annotation.assignments.add((patient and patient_id, split_name))
    return annotations
