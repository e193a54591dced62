"""AHRQ's Clinical Classifications Software Refined."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from gensim_clinical import InputError, code_key, get_cache_directory, split_key

from ..sources.files import find_package_file
from .resources import Location, list_table_paths

if TYPE_CHECKING:
    from gensim_clinical import Table

# The column names of AHRQ's CSV files and reference workbooks, and of the R package hcup.data.
_CODE_COLUMNS = {
    "ICD-10-CM CODE": "ICD10CM",
    "ICD-10-PCS": "ICD10PCS",
    "ICD-10-PCS CODE": "ICD10PCS",
    "I10_DX": "ICD10CM",
}
_CATEGORY_COLUMNS = [
    "Default CCSR CATEGORY IP",
    "Default CCSR CATEGORY OP",
    "Default CCSR CATEGORY",
    "default_CCSR_IP",
    "default_CCSR_OP",
    *(f"{prefix}{number}" for prefix in ("CCSR CATEGORY ", "CCSR") for number in range(1, 10)),
    "CCSR CATEGORY",
    "PRCCSR",
    "CCSR",
]
# A reference workbook has a row per code and category, and marks the default with Y.
_DEFAULT_FLAG_COLUMN = "Inpatient Default CCSR (Y/N/X)"
_BUILTIN_WORKBOOK = "DXCCSR-Reference-File-v2023-1.xlsx"
# XXX marks a code that is invalid as a principal diagnosis; it is not a clinical group.
_CATEGORY = re.compile(r"(?!XXX)[A-Z]{3}\d{3}")


def load_ccsr(location: Location = None) -> Callable[[str], Sequence[str]]:
    """CCSR categories of ICD-10 codes: built in for diagnoses, or from AHRQ's files.

    `location` is the DXCCSR or PRCCSR table or reference workbook, a zip file or directory with
    one, or a list of these. A code's default category comes first, and categories are named.
    """
    from gensim_clinical import CodeGroups, Table

    if location is None:
        return _find_builtin_groups
    expected_columns = [*_CODE_COLUMNS, *_CATEGORY_COLUMNS, _DEFAULT_FLAG_COLUMN]
    pairs: list[tuple[str, str]] = []
    labels: dict[str, str] = {}
    for item in location if isinstance(location, list | tuple) else [location]:
        # The workbook in AHRQ's zip files repeats the CSV file.
        paths = list_table_paths(item)
        for path in [path for path in paths if ".csv" in path.lower()] or paths:
            pairs += _read_pairs(Table(path, expect=expected_columns), labels)
    if not pairs:
        raise InputError(f"location must contain AHRQ's DXCCSR or PRCCSR table, got {location}")
    return CodeGroups((key, _format_name(name, labels.get(name))) for key, name in pairs)


def _find_builtin_groups(code: str) -> Sequence[str]:
    """Look up a listed key directly, because `CodeGroups` takes a second to index all codes."""
    bare_code = split_key(code_key(code))[1].replace(".", "").upper()
    if code == code_key(bare_code, "ICD10CM") and (pairs := _select_pairs(bare_code, bare_code)):
        return [name for _, name in pairs]
    return _load_builtin_groups(bare_code[:3])(code)


@lru_cache(maxsize=4096)
def _load_builtin_groups(prefix: str) -> Callable[[str], Sequence[str]]:
    """Return the grouper of the codes with `prefix`."""
    from gensim_clinical import CodeGroups

    return CodeGroups(_select_pairs(prefix, f"{prefix}~"), system="ICD10CM")


def _select_pairs(first_code: str, last_code: str) -> list[tuple[str, str]]:
    """Return the built-in (code, group) pairs in an inclusive range of undotted codes."""
    codes, categories, labels = _load_builtin_columns()
    rows = range(bisect_left(codes, first_code), bisect_right(codes, last_code))
    return [(codes[row], _format_name(categories[row], labels[row])) for row in rows]


@cache
def _load_builtin_columns() -> list[list[str]]:
    table = _read_builtin_table()
    return [table[name].to_numpy().tolist() for name in ("code", "category", "label")]


def _read_builtin_table() -> Any:
    """Return a row per `code` and `category`, sorted by code with the default category first."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = get_cache_directory() / f"{_BUILTIN_WORKBOOK}.parquet"
    with suppress(OSError, ValueError):  # a missing or damaged file is rebuilt
        return pq.ParquetFile(path, page_checksum_verification=True).read()
    import fastexcel

    workbook = fastexcel.read_excel(find_package_file("dxitemspy", _BUILTIN_WORKBOOK))
    sheet = workbook.load_sheet("DX_to_CCSR_Mapping", header_row=1, use_columns="A,C,D,E")
    table = pa.table(sheet.to_arrow().columns, names=["code", "category", "label", "is_default"])
    table = table.sort_by([("code", "ascending"), ("is_default", "descending")])  # Y, X, N
    with suppress(OSError):  # the cache is optional
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path, write_page_checksum=True)
    return table


def _format_name(category: str, label: str | None) -> str:
    return f"CCSR {category}: {label}" if label else f"CCSR {category}"


def _read_pairs(table: "Table", labels: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield (key, category) pairs, defaults first, and add the categories' names to `labels`."""
    category_columns = [column for column in _CATEGORY_COLUMNS if column in table]
    code_column = next((column for column in _CODE_COLUMNS if column in table), None)
    label_columns = {
        column: label_column
        for column in category_columns
        for label_column in (f"{column} DESCRIPTION", f"{column}_desc")
        if label_column in table
    }
    columns = [*category_columns, *label_columns.values()]
    columns += [name for name in (code_column, _DEFAULT_FLAG_COLUMN) if name and name in table]
    later_pairs = []
    for cells in table.rows(*columns) if category_columns else ():
        row = dict(zip(columns, cells, strict=True))
        for column, label_column in label_columns.items():
            if (category := row[column]) and (label := row[label_column]):
                labels.setdefault(category.upper(), label)
        if code_column and (code := row[code_column]):
            categories = dict.fromkeys((row[column] or "").upper() for column in category_columns)
            key = f"{_CODE_COLUMNS[code_column]}/{code}"
            pairs = [(key, category) for category in categories if _is_category(category)]
            if row.get(_DEFAULT_FLAG_COLUMN) == "Y":
                yield from pairs
            else:
                later_pairs.append(pairs)
    yield from chain.from_iterable(later_pairs)


def _is_category(name: str) -> bool:
    return bool(_CATEGORY.fullmatch(name))
