"""Conversion of raw cells of codes to code keys and index arrays."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...errors import InputError
from ...segments import gather_segments
from ...tables.database import Database, quote_literal
from ..codes.keys import CODE_PATTERNS, normalize_system
from ..codes.zero_restoration import is_unlisted_icd9, restore_zeros
from ..data.ragged import deduplicate_codes, find_first_times
from .cell_expressions import CELL_SEPARATOR
from .code_descriptions import merge_descriptions, read_descriptions
from .code_systems import build_code_key, find_other_revision_key, is_well_formed
from .staging import FORMULA_ERROR_PATTERN, MISSING_CODES, StagingTable

MAX_DISTINCT_CODES = 5_000_000
_MAX_SYSTEMS = 100
# The start of a JSON object or a Python dictionary, alone or in a list.
_OBJECT_PATTERN = r"""^[\s\[]*\{\s*("[^"]*"|'[^']*')\s*:"""
_READ_BATCH_SIZE = 1 << 20  # in staged rows; each batch parses its distinct cells again
_MERGE_BATCH_SIZE = 1 << 15  # in visits
#: Replaces the time of a code that was recorded at its visit's time.
_AT_VISIT_TIME = 2**63 - 1


class RawCodes:
    """The raw code ids of one source in one partition, as unordered ragged rows.

    Row `i` is `ids[offsets[i]:offsets[i + 1]]`, and belongs to the visit `visit_indices[i]`.
    `times[i]` is its time in microseconds; `times` is None if no row precedes its visit's time.
    """

    def __init__(
        self,
        ids: NDArray[Any],
        offsets: NDArray[Any],
        visit_indices: NDArray[Any],
        times: NDArray[np.int64],
    ) -> None:
        self.ids, self.offsets = ids, offsets
        self.times = times if (times != _AT_VISIT_TIME).any() else None
        self._row_order = visit_indices.argsort()
        self._sorted_visits = visit_indices[self._row_order]

    def get_pairs(self, start: int, stop: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return parallel arrays of visit indices and raw ids, for visits in `[start, stop)`."""
        rows = self._find_rows(start, stop)
        indices, offsets = gather_segments(self.offsets, self._row_order[rows])
        return np.repeat(self._sorted_visits[rows], np.diff(offsets)), self.ids[indices]

    def get_times(self, start: int, stop: int) -> NDArray[np.int64]:
        """Return the time of each pair of `get_pairs`."""
        rows = self._row_order[self._find_rows(start, stop)]
        times = np.full(len(rows), _AT_VISIT_TIME) if self.times is None else self.times[rows]
        return np.repeat(times, self.offsets[rows + 1] - self.offsets[rows])

    def _find_rows(self, start: int, stop: int) -> slice:
        return slice(*self._sorted_visits.searchsorted(np.array([start, stop], np.int32)))


class CodeSource:
    """One group of code columns, in the rows whose `system_column` equals `system_label`."""

    def __init__(
        self, staging: StagingTable, group_index: int, system_label: str | None, is_dated: bool
    ) -> None:
        self.staging, self.columns = staging, staging.code_columns[group_index]
        self.system = self._resolve_system(system_label)
        # RawCodes sorts the rows: ORDER BY would add the sort's memory to the join's.
        self._query = f"""SELECT visit_index, codes{group_index},
                if({is_dated} AND code_time < visit_time, to_microseconds(code_time), NULL)
            FROM {staging.name}_indexed
            WHERE codes{group_index} <> ''
                AND system IS NOT DISTINCT FROM {quote_literal(system_label)}"""
        self.raw_ids: dict[str, int] = {}
        self.descriptions: dict[str, str] = {}
        self._counts = np.zeros(0, np.int64)

    def read_codes(self, db: Database) -> RawCodes:
        """Read the selected partition, and add its codes to `raw_ids` and the running counts."""
        # A bytearray grows in place. `sizes` starts with the zero that becomes the first offset.
        ids, visits, times, sizes = bytearray(), bytearray(), bytearray(), bytearray(8)
        batches = db.sql(self._query).to_arrow_reader(_READ_BATCH_SIZE)
        for visit_indices, joined_cells, row_times in batches:
            cells = pc.split_pattern(joined_cells, CELL_SEPARATOR)
            encoded = cells.flatten().dictionary_encode()
            id_lists = self._assign_ids(self._split_cells(encoded.dictionary))
            row_offsets = cells.offsets.to_numpy()
            if len(id_lists.values) == len(id_lists):  # fast path: one code per cell
                ids += id_lists.values.take(encoded.indices).to_numpy().data
            else:
                cell_ids = id_lists.take(encoded.indices)
                ids += cell_ids.flatten().to_numpy().data
                row_offsets = cell_ids.offsets.to_numpy()[row_offsets]
            visits += visit_indices.to_numpy().astype(np.int32).data
            times += row_times.fill_null(_AT_VISIT_TIME).to_numpy().data
            sizes += np.diff(row_offsets).astype(np.int64).data
        offsets = np.frombuffer(sizes, np.int64)
        offsets.cumsum(out=offsets)
        codes = RawCodes(
            np.frombuffer(ids, np.int32),
            offsets,
            np.frombuffer(visits, np.int32),
            np.frombuffer(times, np.int64),
        )
        self._counts.resize(len(self.raw_ids), refcheck=False)
        np.add.at(self._counts, codes.ids, 1)
        return codes

    def build_keys(self, left_out: Counter[str], remarks: Counter[str]) -> dict[str, str]:
        """Map each raw code to its key, omitting missing and excluded codes."""
        table, records, system = self.staging.table, self.staging.records, self.system
        counts = dict(zip(self.raw_ids, self._counts.tolist(), strict=True))
        exclusions = {"failed formulas in place of codes": FORMULA_ERROR_PATTERN, **records.exclude}
        codes = {}
        for raw, count in counts.items():
            if raw.lower() in MISSING_CODES:
                continue
            reasons = [reason for reason, regex in exclusions.items() if re.fullmatch(regex, raw)]
            if reasons:
                left_out[reasons[0]] += count
            else:
                codes[raw] = records.translate(raw) if records.translate else raw
        column_names = self.columns.names
        restored = restore_zeros(table, column_names, set(codes.values()), system, any_level=False)
        originals = {raw: restored.get(code, code) for raw, code in codes.items()}
        keys = {raw: build_code_key(code, system) for raw, code in originals.items()}
        remarks["codes with lost zeros restored"] += sum(
            counts[raw]
            for raw in keys
            if restored and keys[raw].rpartition("/")[2].count("0") > codes[raw].count("0")
        )
        malformed = [raw for raw, key in keys.items() if not is_well_formed(key)]
        if system and len(malformed) > len(keys) / 2:
            raise InputError(
                f"{table.locate(column_names, malformed[0])}: most values do not look like "
                f"{system} codes; check codes= and system=, or set system_column="
            )
        for raw, code in originals.items():
            if other_key := find_other_revision_key(code, system):
                keys[raw] = other_key
                remarks[f"codes of another ICD revision than {system}, keyed by their own"] += (
                    counts[raw]
                )
            elif not is_well_formed(keys[raw]):
                remarks["codes that do not look like their system's"] += counts[raw]
            elif is_unlisted_icd9(keys[raw]):
                remarks["ICD-9 codes that are not in its last release"] += counts[raw]
        if system and system not in CODE_PATTERNS:  # possibly a typo in system=
            remarks[f"codes of {system}, not a known system"] += sum(counts[raw] for raw in keys)
        if not system and records.system_column:
            remarks["codes with an empty system_column"] += sum(counts[raw] for raw in keys)
        return keys

    def _resolve_system(self, label: str | None) -> str | None:
        records = self.staging.records
        if label is None or records.system_column is None:
            return self.columns.system and normalize_system(self.columns.system)
        mapping = records.system if isinstance(records.system, Mapping) else {}
        systems = {str(key).casefold(): system for key, system in mapping.items()}
        system = systems.get(label.casefold(), label)
        if not system[0].isalpha():
            raise InputError(
                f"{self.staging.table.locate(records.system_column, label)}: not the name of a "
                "code system; map the values with system=, such as 9 to ICD9CM and 10 to ICD10CM"
            )
        return normalize_system(system)

    def _split_cells(self, cells: pa.Array) -> Any:
        """Return a list array with the codes in each cell."""
        matches, substitute = pc.match_substring_regex, pc.replace_substring_regex
        if len(objects := cells.filter(matches(cells, _OBJECT_PATTERN))):
            location = self.staging.table.locate(self.columns.names, objects[0].as_py().strip())
            raise InputError(
                f"{location}: expected codes, got a nested object; flatten it, as "
                "pandas.json_normalize does"
            )
        # Spreadsheets escape numeric-looking text as ="0117" or '0117.
        cells = substitute(cells, r"""^\s*(?:="(.*)"|'([^']*)'?)\s*$""", r"\1\2")
        if (separator := self.staging.records.separator) is not None:
            return pc.split_pattern(cells, separator or CELL_SEPARATOR)
        is_list_literal = matches(cells, r"^\s*[\[{].*[\]}]\s*$")  # Python or PostgreSQL syntax
        cells = pc.if_else(is_list_literal, substitute(cells, r"""[\[\]{}'",]""", ";"), cells)
        if self.system == "ICD9CM" or self.staging.table.decimal_comma:
            cells = substitute(cells, r"^\s*(\d{1,3}),(\d\d?)\s*$", r"\1.\2")
        cells = substitute(cells, r"-+(\s|$)", r"\1")  # padding, as in 4280-
        # Commas and spaces separate codes unless the cell contains a word, as a drug name does.
        # Missing-value markers and ICD-10-PCS codes such as GZHZZZZ are not words.
        non_word = r"\w{7}" if self.system == "ICD10PCS" else r"(?i)\b(nan|none|null)\b"
        has_word = matches(substitute(cells, non_word, ""), r"(^|[^\pL\d])\pL{3,}($|[^\pL\d/])")
        cells = pc.if_else(has_word, cells, substitute(cells, r"[,\s\pZ]+", ";"))
        return pc.split_pattern_regex(cells, r"[;|\r\n]")

    def _assign_ids(self, code_lists: pa.ListArray) -> pa.ListArray:
        """Replace each code with its raw id, adding new codes to `raw_ids`."""
        codes = pc.utf8_trim_whitespace(pc.utf8_normalize(code_lists.flatten(), "NFKC"))
        encoded, raw_ids = codes.dictionary_encode(), self.raw_ids
        ids = [raw_ids.setdefault(code, len(raw_ids)) for code in encoded.dictionary.to_pylist()]
        if len(raw_ids) > MAX_DISTINCT_CODES:
            raise InputError(
                f"codes= has over {MAX_DISTINCT_CODES:,} values: check that it is not an id column"
            )
        flat_ids = pa.array(ids, pa.int32()).take(encoded.indices)
        return pa.ListArray.from_arrays(code_lists.offsets, flat_ids)


def find_code_sources(db: Database, staging: StagingTable, is_dated: bool) -> Iterator[CodeSource]:
    """Yield a source for each combination of system label and column group in `staging`."""
    if not staging.code_columns:
        return
    query = f"SELECT DISTINCT system FROM {staging.name} WHERE drop_reason IS NULL ORDER BY 1"
    if len(labels := db.execute(query).fetchmany(_MAX_SYSTEMS + 1)) > _MAX_SYSTEMS:
        raise InputError(f"system_column= has over {_MAX_SYSTEMS} values: check the column name")
    for (label,) in labels:
        for group_index in range(len(staging.code_columns)):
            source = CodeSource(staging, group_index, label, is_dated)
            if staging.description_columns:
                is_declared = staging.records.descriptions is not None
                source.descriptions = read_descriptions(
                    db, f"{staging.name}_descriptions", group_index, label, is_declared
                )
            yield source


def build_key_tables(
    sources: Sequence[CodeSource], left_out: Counter[str], remarks: Counter[str]
) -> tuple[list[str], dict[str, str], list[NDArray[np.int32]]]:
    """Return the sorted keys, their descriptions, and each source's key index or -1 by raw id."""
    key_maps = [source.build_keys(left_out, remarks) for source in sources]
    keys = sorted({key for key_map in key_maps for key in key_map.values()})
    indices: dict[str | None, int] = {key: index for index, key in enumerate(keys)}
    descriptions = merge_descriptions(
        [source.descriptions for source in sources], key_maps, remarks
    )
    return (
        keys,
        descriptions,
        [
            np.array([indices.get(key_map.get(raw), -1) for raw in source.raw_ids], np.int32)
            for source, key_map in zip(sources, key_maps, strict=True)
        ],
    )


def merge_codes(
    sources: Sequence[RawCodes],
    key_indices: Sequence[NDArray[np.int32]],
    visit_count: int,
    visit_times: NDArray[np.datetime64] | None,
) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.datetime64] | None]:
    """Return the distinct key indices of each visit, concatenated, and their count per visit.

    The third result has the time of each index if `visit_times` is given, and is otherwise None.
    """

    def merge_batch(start: int) -> tuple[NDArray[np.int32], NDArray[np.int64], Any]:
        stop = min(start + _MERGE_BATCH_SIZE, visit_count)
        visit_arrays, id_arrays = zip(*(raw.get_pairs(start, stop) for raw in sources), strict=True)
        codes = np.concatenate(list(map(np.take, key_indices, id_arrays)))
        is_kept, times = codes >= 0, None
        visits, codes = np.concatenate(visit_arrays)[is_kept] - start, codes[is_kept]
        if visit_times is not None:
            times = np.concatenate([raw.get_times(start, stop) for raw in sources])[is_kept]
            times = np.minimum(times.view("datetime64[us]"), visit_times[start:stop][visits])
            times = find_first_times(visits, codes, times)
        return *deduplicate_codes(visits, codes, stop - start), times

    code_ids = np.empty(sum(len(source.ids) for source in sources), np.int32)
    visit_sizes, id_count, time_batches = np.zeros(visit_count, np.int64), 0, []
    starts = range(0, visit_count if sources else 0, _MERGE_BATCH_SIZE)
    with ThreadPoolExecutor(4) as pool:
        for start, (ids, offsets, times) in zip(starts, pool.map(merge_batch, starts), strict=True):
            code_ids[id_count : id_count + len(ids)] = ids
            visit_sizes[start : start + len(offsets) - 1] = np.diff(offsets)
            id_count += len(ids)
            time_batches.append(times)
    code_times = np.concatenate(time_batches) if visit_times is not None and starts else None
    return code_ids[:id_count], visit_sizes, code_times
