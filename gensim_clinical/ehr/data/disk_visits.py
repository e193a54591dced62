"""Disk-backed visits, stored in blocks that never split a patient."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import check_minimum
from ...persistence.class_names import create_instance
from ...persistence.input_files import record_input_files
from ...persistence.spill import SpillFile
from ...segments import compute_offsets
from .visits import FRAME_NAMES, Visits

# Both sizes are a visit count plus a code count.
MAX_IN_MEMORY_SIZE = 2**24
BLOCK_SIZE = 2**17


def concatenate_visits(parts: Iterable[Visits]) -> Visits:
    """Concatenate `parts`, which have the same codes and categories. Large results go to disk."""
    parts, buffered, size = iter(parts), [], 0
    for part in parts:
        buffered.append(part)
        if (size := size + len(part) + len(part.code_ids)) > MAX_IN_MEMORY_SIZE:
            # pop() releases each buffered part once it is on disk.
            return DiskVisits(chain((buffered.pop(0) for _ in range(len(buffered))), parts))
    return _concatenate_in_memory(buffered)


class _LazyField:
    """A descriptor that reads a field from all blocks on first access, and caches it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, visits: "DiskVisits | None", owner: type) -> Any:
        if visits is None:
            return self
        value = visits._read_field(self.name.lstrip("_"), range(len(visits._byte_ranges)))
        return vars(visits).setdefault(self.name, value)


class DiskVisits(Visits):
    """A `Visits` that uses bounded memory until an array or data frame attribute is accessed."""

    code_ids: Any = _LazyField()
    _code_times: Any = _LazyField()
    visit_offsets: Any = _LazyField()
    patient_offsets: Any = _LazyField()
    demographics: Any = _LazyField()
    outcomes: Any = _LazyField()
    ids: Any = _LazyField()

    def __init__(self, parts: Iterable[Visits]) -> None:
        self._spill_file = SpillFile()
        self._byte_ranges: list[dict[str, slice]] = []
        self.left_out, self.remarks = {}, {}
        sizes, counts = [], 0
        for block in _rechunk_parts(parts, BLOCK_SIZE):
            fields = _pack_fields(block)
            self._byte_ranges.append(
                {name: self._spill_file.append(field) for name, field in fields.items()}
            )
            sizes.append((len(block), block.n_patients))
            counts += block.code_counts()  # type: ignore[assignment]
        self.codes, self._dtypes = block.codes, _get_categorical_dtypes(block)
        self.descriptions, self._counts = block.descriptions, np.asarray(counts)
        self._id_map = np.arange(len(self.codes), dtype=np.int32)
        self._visit_starts, self._patient_starts = map(compute_offsets, np.transpose(sizes))
        self._cached_block: tuple[Visits, range] = block, range(0)

    def __len__(self) -> int:
        return int(self._visit_starts[-1])

    def __getitem__(self, visit: int) -> list[str]:
        block, visit_range = self._cached_block
        if (visit := range(len(self))[visit]) not in visit_range:
            block, index = self._locate_visit(visit)
            visit_range = range(visit - index, visit - index + len(block))
            self._cached_block = block, visit_range
        return block[visit - visit_range.start]

    def __copy__(self) -> "DiskVisits":
        clone = object.__new__(DiskVisits)
        vars(clone).update(vars(self))
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an in-memory `Visits`, because the temporary file ends with the process."""
        visits = self._read_blocks(range(len(self._byte_ranges)))
        visits.left_out, visits.remarks = self.left_out, self.remarks
        return create_instance, ("Visits",), vars(visits)

    @property
    def n_patients(self) -> int:
        return int(self._patient_starts[-1])

    def parts(self, size: int = 2**20) -> Iterator[Visits]:
        check_minimum(1, size=size)
        blocks, step = range(len(self._byte_ranges)), size // BLOCK_SIZE + 1
        for part in _rechunk_parts(
            (self._read_blocks(blocks[i : i + step]) for i in blocks[::step]), size
        ):
            record_input_files(part, self)
            yield part

    def code_counts(self) -> NDArray[np.int64]:
        return self._counts.copy()

    def rename_codes(self, keys: Mapping[str, str]) -> Visits:
        renamed = concatenate_visits(
            part.rename_codes(keys) for part in self.parts(MAX_IN_MEMORY_SIZE // 4)
        )
        renamed.left_out, renamed.remarks = self.left_out, self.remarks
        record_input_files(renamed, self)
        return renamed

    def _take_patients(self, patients: NDArray[Any]) -> Visits:
        if (np.diff(patients) < 0).any():  # Read in sorted order, then reorder in memory.
            distinct, inverse = np.unique(patients, return_inverse=True)
            return Visits._take_patients(self._take_patients(distinct), inverse)

        def take_from_parts() -> Iterator[Visits]:
            first = 0
            for part in self.parts():
                start, stop = patients.searchsorted([first, first + part.n_patients])
                yield part._take_patients(patients[start:stop] - first)
                first += part.n_patients

        return concatenate_visits(take_from_parts())

    def _remap_code_ids(self, id_map: NDArray[np.int32]) -> None:
        self._id_map, self._counts = id_map, self._counts[self._counts > 0]

    @property
    def _block_starts(self) -> NDArray[np.int64]:
        return self._visit_starts

    def _read_blocks(self, blocks: Sequence[int], frames: Sequence[str] = FRAME_NAMES) -> Visits:
        names = "code_ids", "code_times", "visit_offsets", "patient_offsets", *frames
        fields = {name: self._read_field(name, blocks) for name in names}
        return Visits(self.codes, descriptions=self.descriptions, **fields)

    def _read_patient_offsets(self) -> NDArray[np.int64]:
        return np.asarray(self._read_field("patient_offsets", range(len(self._byte_ranges))))

    def _read_field(self, name: str, blocks: Sequence[int]) -> Any:
        if name in FRAME_NAMES and name in vars(self):  # the caller may have modified the frame
            rows = np.concatenate(
                [np.arange(*self._visit_starts[block : block + 2]) for block in blocks]
            )
            return None if (frame := vars(self)[name]) is None else frame.iloc[rows]
        pieces = [self._spill_file.read(self._byte_ranges[block][name]) for block in blocks]
        field = _unpack_field(name, pieces, self._dtypes)
        return self._id_map[field] if name == "code_ids" else field


def _rechunk_parts(parts: Iterable[Visits], size: int) -> Iterator[Visits]:
    """Yield the result of `Visits.parts(size)` on the concatenation of `parts`."""
    remainder: list[Visits] = []
    for part in parts:
        *complete_parts, last = _concatenate_in_memory([*remainder, part]).parts(size)
        yield from complete_parts
        remainder = [last]
    yield from remainder


def _concatenate_in_memory(parts: Sequence[Visits]) -> Visits:
    if len(parts) == 1:
        return parts[0]
    packed, dtypes = list(map(_pack_fields, parts)), _get_categorical_dtypes(parts[0])
    fields = {
        name: _unpack_field(name, [part[name] for part in packed], dtypes) for name in packed[0]
    }
    return Visits(parts[0].codes, descriptions=parts[0].descriptions, **fields)


def _get_categorical_dtypes(visits: Visits) -> dict[str, dict[Any, Any]]:
    return {
        name: dict(frame.select_dtypes("category").dtypes)
        for name, frame in visits._get_frame_rows(slice(0)).items()
    }


def _has_local_categories(name: str, column: Any) -> bool:
    """Return whether the categories of this column differ between parts."""
    return (name, column) == ("ids", "patient")


def _pack_fields(visits: Visits) -> dict[str, Any]:
    """Convert offsets to sizes and categoricals to plain columns, so that parts concatenate."""
    fields: dict[str, Any] = {
        **visits._get_code_fields(slice(None)),
        "visit_offsets": np.diff(visits.visit_offsets).astype(np.int32),
        "patient_offsets": np.diff(visits.patient_offsets).astype(np.int32),
    }
    for name in FRAME_NAMES:
        if (frame := getattr(visits, name)) is not None:
            frame = frame.copy(deep=False)
            for column, values in frame.select_dtypes("category").items():
                is_local = _has_local_categories(name, column)
                frame[column] = (
                    values.astype(values.cat.categories.dtype) if is_local else values.cat.codes
                )
        fields[name] = frame
    return fields


def _unpack_field(name: str, pieces: list[Any], dtypes: dict[str, dict[Any, Any]]) -> Any:
    """Concatenate one field of several packed parts, and invert `_pack_fields`."""
    if pieces[0] is None:
        return None
    if name not in FRAME_NAMES:
        joined = np.concatenate(pieces)
        return compute_offsets(joined) if name.endswith("_offsets") else joined
    frame = pd.concat(pieces, ignore_index=True)
    for column, dtype in dtypes[name].items():
        if _has_local_categories(name, column):
            frame[column] = pd.Categorical.from_codes(*pd.factorize(frame[column]))
        else:
            frame[column] = pd.Categorical.from_codes(frame[column], dtype=dtype)
    return frame
