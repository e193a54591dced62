"""Loading of one table of records into the database, with its rows aggregated by visit."""

import re
import string
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from ...errors import InputError
from ...tables import Table
from ...tables.chunks import load_tables
from ...tables.database import Database, quote_literal
from ...tables.part import MISSING_VALUES, normalize_column_name
from ..codes.zero_restoration import SCIENTIFIC_NOTATION_PATTERN
from .cell_expressions import SQL_CELL_SEPARATOR, CellExpressions
from .code_descriptions import build_description_query, find_description_columns
from .records import Records, list_columns, map_columns

MISSING_CODES = (*MISSING_VALUES, "none")
#: Spreadsheet errors such as #REF! and #DIV/0!.
FORMULA_ERROR_PATTERN = "#[A-Z/0]+[!?]"
_NO_CODE_PATTERN = rf"(?i)([\s\pZ]|{'|'.join(map(re.escape, filter(None, MISSING_CODES)))})*"
_ASCII_CHARACTERS = string.ascii_letters + string.digits + string.punctuation
_FULLWIDTH_CHARACTERS = "".join(chr(ord(character) + 0xFEE0) for character in _ASCII_CHARACTERS)

STAGING_MACROS = f"""
CREATE MACRO nullify_missing(x) AS CASE
    WHEN strlen(x) > 4 OR lower(x) NOT IN ({", ".join(map(quote_literal, MISSING_VALUES))}) THEN x
END;
CREATE MACRO normalize_cell(x) AS CASE
    -- Fast path: ASCII text with nothing to trim.
    WHEN strlen(x) = length(x) AND ascii(x) > 32 AND x[-1] > ' '
        THEN nullify_missing(x)
    ELSE nullify_missing(nfc_normalize(translate(
        regexp_replace(x, '^[\\s\\pZ\\x00]+|[\\s\\pZ\\x00]+$', '', 'g'),
        {quote_literal(_FULLWIDTH_CHARACTERS)}, {quote_literal(_ASCII_CHARACTERS)}
    )))
END;
CREATE MACRO normalize_id(x) AS CASE
    WHEN ends_with(x, '.0') AND regexp_full_match(x, ' *-?[0-9]+[.]0')
        THEN normalize_cell(left(x, -2))
    WHEN x = 'None' OR (starts_with(x, '#') AND regexp_full_match(x, '{FORMULA_ERROR_PATTERN}'))
        THEN NULL
    ELSE normalize_cell(x)
END;
CREATE MACRO trim_cell(x) AS
    if(starts_with(x, ' ') OR ends_with(x, ' '), trim(x), coalesce(x, ''));
-- Fast path: most cells end in a digit.
CREATE MACRO has_no_code(x) AS CASE
    WHEN x[-1] BETWEEN '0' AND '9' THEN false
    ELSE regexp_full_match(coalesce(x, ''), {quote_literal(_NO_CODE_PATTERN)})
END;
"""


class CodeColumnGroup(NamedTuple):
    """Code columns with the same code system and the same storage type."""

    names: list[str]
    system: str | None


class StagingTable:
    """The database table `name`, which contains one `Records` aggregated by visit.

    Its columns are `patient`, `visit`, `time`, `system`, `birth`, `observation_end`,
    `attribute<i>`, `codes<i>` (the joined cells of column group `i`), `is_at_visit_end`,
    `row_count`, `uncoded_count` (source rows with no code), and `drop_reason`, which is NULL for
    valid rows and otherwise a key of `left_out`.
    """

    def __init__(self, records: Records, name: str) -> None:
        self.records, self.name = records, name
        #: The SQL relation of each chunk of the table, and the one that `parse_times` adds for it.
        self.chunks: list[str] = []
        self.time_chunks: list[str] = []
        self.time_columns = list_columns(records.time)
        self.attributes = [
            (role, output_name, column)
            for role in ("demographics", "outcomes")
            for output_name, column in map_columns(getattr(records, role)).items()
        ]
        code_patterns = list_columns(records.codes)
        expected = [records.patient, records.visit, *self.time_columns, *code_patterns]
        expected += [column for _, _, column in self.attributes]
        self.table = Table(
            records.source,
            expect=filter(None, expected),
            encoding=records.encoding,
            delimiter=records.delimiter,
            quote=records.quote,
        )
        has_events = code_patterns or list_columns(records.outcomes)
        self.defines_visits = bool(records.visit or (self.time_columns and has_events))
        if not records.patient or (code_patterns and not self.defines_visits):
            raise InputError(
                f"{self.table} requires patient=, codes=, and time= or visit=, or else the "
                "format= of a known data set; " + self.table.describe_columns()
            )
        has_system_mapping = isinstance(records.system, Mapping) and records.system_column
        if not (has_system_mapping or isinstance(records.system, str | None)):
            raise InputError(
                "system= must be a name, or a mapping for the values of system_column=, "
                f"got {records.system!r}"
            )
        self.patient_column = records.patient
        self.birth_columns = list_columns(records.birth)
        self.end_column, self.end_time = self._resolve_observation_end()
        self._optional_columns: set[str] = set()
        self.code_columns = self._group_code_columns()
        code_names = [name for group in self.code_columns for name in group.names]
        self.description_columns = find_description_columns(self.table, code_names, records)

    def load_rows(self, db: Database) -> dict[str, int]:
        """Fill the database table, and return the number of dropped rows for each reason."""
        cells = CellExpressions(self.records.fallbacks)
        queries = {
            self.name: self._build_visit_query(cells),
            **self._build_description_queries(cells),
        }
        columns = list(cells.aliases)
        tables = load_tables(db, queries, self.table.parts, columns, self._optional_columns)
        self.chunks, self.in_memory = tables[self.name].chunks, tables[self.name].in_memory
        self._reject_rounded_ids(db)
        count_query = f"""
            SELECT coalesce(drop_reason, 'rows with no code'),
                sum(if(drop_reason IS NULL, uncoded_count, row_count))
            FROM {self.name} WHERE drop_reason IS NOT NULL OR uncoded_count > 0
            GROUP BY 1 ORDER BY 1"""
        return dict(db.execute(count_query).fetchall())

    def has_valid_rows(self, db: Database) -> bool:
        return bool(db.execute(f"FROM {self.name} WHERE drop_reason IS NULL LIMIT 1").fetchall())

    def _resolve_observation_end(self) -> tuple[str | None, float | None]:
        """Return the column that `observation_end` names, or else its date in epoch seconds."""
        value = self.records.observation_end
        if value is None or (isinstance(value, str) and value in self.table):
            return value, None
        try:
            end = datetime.fromisoformat(str(value))
        except ValueError:
            raise InputError(
                f"observation_end= must be a column of {self.table} or a date such as 2020-12-31, "
                f"got {value!r}; {self.table.describe_columns()}"
            ) from None
        return None, end.replace(tzinfo=end.tzinfo or UTC).timestamp()

    def _group_code_columns(self) -> list[CodeColumnGroup]:
        codes, system = self.records.codes, self.records.system
        default_system = system if isinstance(system, str) else None
        patterns = codes if isinstance(codes, Mapping) else dict.fromkeys(list_columns(codes))
        systems: dict[str, str | None] = {}
        for pattern, pattern_system in patterns.items():
            for column in self._match_columns(pattern):
                systems.setdefault(column, pattern_system or default_system)
        groups: dict[tuple[str | None, type], list[str]] = {}
        for column, column_system in systems.items():
            groups.setdefault((column_system, self.table.stored_as(column)), []).append(column)
        return [CodeColumnGroup(names, system) for (system, _), names in groups.items()]

    def _match_columns(self, pattern: str) -> list[str]:
        """Return the columns that `pattern`, a name with optional `*` wildcards, matches."""
        if pattern in self.table:
            return [self.table.column(pattern)]
        parts = self.table.parts
        names = {
            normalize_column_name(name): name for part in parts for name in part.columns if name
        }
        # Numeric suffixes take precedence, so that DX* does not match DX1_POA or DX1_TEXT.
        for wildcard in (r"_?\d*", ".*"):
            regex = wildcard.join(map(re.escape, normalize_column_name(pattern).split("*")))
            if matches := [name for key, name in names.items() if re.fullmatch(regex, key)]:
                # Files may differ in their number of matching columns, but each needs one.
                if all(any(map(part.find_column_indices, matches)) for part in parts):
                    self._optional_columns.update(matches)
                return matches
        return [self.table.column(pattern)]  # raises InputError

    def _build_visit_columns(self, cells: CellExpressions) -> list[str]:
        """Return the expressions of the columns that are not aggregated."""
        records = self.records
        outputs = [
            f"normalize_id({cells.get_alias(self.patient_column)}) AS patient",
            f"{cells.apply_macro('normalize_id', records.visit)} AS visit",
            f"{cells.join_cells(self.time_columns)} AS time",
            f"{cells.apply_macro('normalize_id', records.system_column)} AS system",
            f"{cells.join_cells(self.birth_columns)} AS birth",
            f"{cells.build_cell(self.end_column)} AS observation_end",
            f"{cells.build_condition(records.at_visit_end) or 'false'} AS is_at_visit_end",
        ]
        for index, (_, name, column) in enumerate(self.attributes):
            cell = cells.build_cell(column)
            if {name, column} & set(list_columns(records.categories)):
                cell = rf"regexp_replace({cell}, '^(-?\d+)\.0$', '\1')"  # 8507.0 is 8507
            outputs.append(f"{cell} AS attribute{index}")
        return outputs

    def _build_visit_query(self, cells: CellExpressions) -> str:
        outputs = self._build_visit_columns(cells)
        # The inner query groups first, so cells are normalized once per visit, not once per row.
        inner_outputs = list(cells.aliases.values())
        no_code_tests = []
        for index, group in enumerate(self.code_columns):
            aliases = list(map(cells.get_alias, group.names))
            no_code_tests += [f"has_no_code({alias})" for alias in aliases]
            joined = ", ".join(aliases)
            if len(aliases) > 1:
                joined = f"concat_ws({SQL_CELL_SEPARATOR}, {joined})"
            inner_outputs.append(f"string_agg({joined}, {SQL_CELL_SEPARATOR}) AS codes{index}")
            outputs.append(f"codes{index}")
        passes_filters = cells.build_condition(self.records.where) or "true"
        # In a table with no codes, `where` excludes no code, so excluded rows are not counted.
        is_counted = "true" if self.code_columns else passes_filters
        header = quote_literal(self.table.column(self.patient_column))
        has_no_visit = "visit IS NULL AND time IS NULL" if self.defines_visits else "false"
        # Without the middle query, each use of a name would normalize its cell again.
        return f"""
            SELECT * EXCLUDE (passes_filters), CASE
                WHEN NOT passes_filters THEN 'rows excluded by where='
                WHEN patient IS NULL THEN 'rows with no patient'
                WHEN patient = {header} THEN 'repeated headers'
                WHEN strlen(patient) < 12 AND lower(patient) IN ('total', 'totals', 'grand total')
                    THEN 'rows of totals'
                WHEN {has_no_visit} THEN 'rows with no visit id or time'
            END AS drop_reason
            FROM (
                SELECT {", ".join(outputs)}, row_count, uncoded_count, passes_filters FROM (
                    SELECT {", ".join(inner_outputs)}, {passes_filters} AS passes_filters,
                        count(*) AS row_count,
                        count(*) FILTER ({" AND ".join(no_code_tests) or "false"}) AS uncoded_count
                    FROM cells WHERE coalesce({", ".join(cells.aliases.values())}) IS NOT NULL
                        AND {is_counted}
                    GROUP BY ALL
                )
            )"""

    def _build_description_queries(self, cells: CellExpressions) -> dict[str, str]:
        """Return the query of the table of code descriptions, by name, if there are any."""
        pairs = [
            (index, cells.get_alias(name), cells.get_alias(self.description_columns[name]))
            for index, group in enumerate(self.code_columns)
            for name in group.names
            if name in self.description_columns
        ]
        if not pairs:
            return {}
        query = build_description_query(
            pairs,
            cells.get_alias(self.patient_column),
            cells.get_alias(self.records.system_column),
            cells.build_condition(self.records.where) or "true",
        )
        return {f"{self.name}_descriptions": query}

    def _reject_rounded_ids(self, db: Database) -> None:
        for role, column in (("patient", self.patient_column), ("visit", self.records.visit)):
            if column is None:
                continue
            pattern = SCIENTIFIC_NOTATION_PATTERN
            if self.table.stored_as(column) is float:
                pattern += r"|-?\d{16,}"  # a float has 15 significant digits
            query = f"SELECT min({role}) FROM {self.name} WHERE regexp_full_match({role}, ?)"
            if value := db.execute(query, [pattern]).fetchall()[0][0]:
                raise InputError(
                    f"{self.table.locate(column, value)}: a spreadsheet or a float column has "
                    "rounded this id, so it may collide with another; export ids as text"
                )
