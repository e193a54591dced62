"""Export of vectors to word2vec, Parquet, CSV, NumPy and TensorBoard projector files."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from ..persistence.atomic import validate_writable, write_atomically
from ..persistence.input_files import get_input_files
from .privacy import MIN_EXPORT_PATIENTS, get_count_unit, select_shareable_rows

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

ROW_FILE_SUFFIXES = (".csv", ".parquet", ".npy")
FORMATS = ("text", "binary", "parquet", "projector")
_FORMAT_BY_SUFFIX = {".txt": "text", ".vec": "text", ".bin": "binary"}
_FORMAT_BY_SUFFIX |= {f"{suffix}.gz": format for suffix, format in _FORMAT_BY_SUFFIX.items()}
_FORMAT_BY_SUFFIX[".parquet"] = "parquet"
_PROJECTOR_CONFIG = 'embeddings {\n  tensor_path: "vectors.tsv"\n  metadata_path: "keys.tsv"\n}\n'


def resolve_format(path: str | os.PathLike[str], format: str | None) -> str:
    """Return `format`, validated, or if it is None the format that the suffix of `path` implies."""
    name = os.fspath(path)
    implied_formats = (
        value for suffix, value in _FORMAT_BY_SUFFIX.items() if name.endswith(suffix)
    )
    selected_format = format or next(implied_formats, None)
    if selected_format not in FORMATS:
        raise InputError(
            f"format must be one of {', '.join(FORMATS)}, or the name must end in "
            f"{', '.join(_FORMAT_BY_SUFFIX)}; got format={format!r} for {name}"
        )
    return selected_format


def export_vectors(
    wv: "KeyedVectors",
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    min_patients: int = MIN_EXPORT_PATIENTS,
) -> int:
    """Write any `KeyedVectors`, and return the number of withheld keys; see `Vectors.export`."""
    format = resolve_format(path, format)
    if format == "projector":
        directory = validate_writable(path)
        if directory.is_file():
            raise InputError(f"format='projector' writes a directory, and {directory} is a file")
        directory.mkdir(exist_ok=True)
        path = directory / "projector_config.pbtxt"
    with write_atomically(path, get_input_files(wv)) as staging_path:
        shared = withhold_rare_keys(wv, min_patients)
        if format == "projector":
            _write_projector(shared.vectors, _get_labels(wv, shared.index_to_key), staging_path)
        elif format == "parquet":
            table = _build_vector_table(shared.vectors, _get_labels(wv, shared.index_to_key))
            _write_tables([table], _open_parquet_writer, staging_path)
        elif format == "text":
            _write_text(replace_key_whitespace(shared), staging_path)
        else:
            replace_key_whitespace(shared).save_word2vec_format(str(staging_path), binary=True)
    return len(wv) - len(shared)


def withhold_rare_keys(wv: "KeyedVectors", min_patients: int) -> "KeyedVectors":
    """Return `wv`, or a copy without its keys of fewer than `min_patients`, with a warning."""
    from gensim.models import KeyedVectors

    rows = select_shareable_rows(wv, min_patients)
    if len(rows) == len(wv):
        return wv
    message = (
        f"{len(wv) - len(rows):,} of {len(wv):,} keys are withheld, since they have fewer than "
        f"{min_patients} {get_count_unit(wv)}; to include them, pass min_patients=1 "
        "(--min-patients 1)"
    )
    if not len(rows):
        raise InputError(message)
    warnings.warn(message, stacklevel=2)
    result = KeyedVectors(wv.vector_size)
    result.vectors = wv.vectors[rows]
    result.index_to_key = [wv.index_to_key[row] for row in rows]
    result.expandos = {name: values[rows] for name, values in wv.expandos.items()}
    return result


def write_rows(
    path: str | os.PathLike[str],
    parts: Iterable[tuple[Any, Any]],
    count: int,
    inputs: Iterable[Path] = (),
) -> None:
    """Write `count` vectors to a file with one of `ROW_FILE_SUFFIXES`.

    Each of `parts` is a matrix and a data frame of row labels or None. `.npy` omits the labels.
    """
    if (suffix := Path(path).suffix) not in ROW_FILE_SUFFIXES:
        raise InputError(f"the name must end in {' or '.join(ROW_FILE_SUFFIXES)}, got {path}")
    labelled_parts = (
        (rows, {} if labels is None else dict(labels.items())) for rows, labels in parts
    )
    with write_atomically(path, inputs) as staging_path:
        if suffix == ".npy":
            _write_npy((rows for rows, _ in labelled_parts), count, staging_path)
        elif suffix == ".parquet":
            _write_tables(
                starmap(_build_vector_table, labelled_parts), _open_parquet_writer, staging_path
            )
        else:
            column_sets = (
                labels | {f"v{index}": column for index, column in enumerate(rows.T)}
                for rows, labels in labelled_parts
            )
            _write_tables(map(_build_csv_table, column_sets), _open_csv_writer, staging_path)


def write_csv(
    path: str | os.PathLike[str], columns: Mapping[str, Any], inputs: Iterable[Path] = ()
) -> None:
    """Write named columns. Text that a spreadsheet would run as a formula gets a leading `'`."""
    with write_atomically(path, inputs) as staging_path:
        _write_tables([_build_csv_table(columns)], _open_csv_writer, staging_path)


def _write_npy(parts: Iterable[Any], count: int, path: Path) -> None:
    with path.open("wb") as file:
        for rows in parts:
            if not file.tell():
                header = np.lib.format.header_data_from_array_1_0(rows)
                np.lib.format.write_array_header_1_0(
                    file, header | {"shape": (count, rows.shape[1])}
                )
            file.write(rows.data)


def _write_tables(tables: Iterable[Any], open_writer: Callable[..., Any], path: Path) -> None:
    """Write each Arrow table in a thread while the next one is computed."""
    tables = iter(tables)
    first_table = next(tables)
    with open_writer(path, first_table.schema) as writer, ThreadPoolExecutor(1) as pool:
        pending_write = pool.submit(writer.write_table, first_table)
        for table in tables:
            pending_write.result()
            pending_write = pool.submit(writer.write_table, table.cast(first_table.schema))
        pending_write.result()


def _open_csv_writer(path: Path, schema: Any) -> Any:
    import pyarrow.csv

    return pyarrow.csv.CSVWriter(path, schema)


def _open_parquet_writer(path: Path, schema: Any) -> Any:
    import pyarrow.parquet as pq

    labels = schema.names[:-1]
    return pq.ParquetWriter(path, schema, use_dictionary=labels, write_statistics=labels)


def _build_csv_table(columns: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    names = _escape_formulas(list(map(str, columns))).to_pylist()
    return pa.table([_escape_formulas(values) for _, values in columns.items()], names=names)


def _escape_formulas(values: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        column = pa.array(values, from_pandas=True)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return column
        text = column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):  # mixed or nested
        text = pa.array([None if value is None else str(value) for value in values], pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(text, r"^(\s*[-+=@]|[\t\r\n])"),
        pc.match_substring_regex(text, r"^-\d+(\.\d+)?$"),
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def replace_key_whitespace(wv: "KeyedVectors") -> "KeyedVectors":
    """Return gensim `KeyedVectors` that share `wv.vectors`, with `_` for whitespace in keys."""
    from gensim.models import KeyedVectors

    used_keys = set(wv.index_to_key)

    def rename_key(key: Any) -> Any:
        if not isinstance(key, str) or (name := re.sub(r"[ \t\r\n]", "_", key)) == key:
            return key
        while name in used_keys:  # both "heart attack" and "heart_attack" can be keys
            name += "_"
        used_keys.add(name)
        return name

    result = KeyedVectors(wv.vector_size)
    result.vectors = wv.vectors
    result.index_to_key = [rename_key(key) for key in wv.index_to_key]
    result.key_to_index = {key: index for index, key in enumerate(result.index_to_key)}
    # Without counts gensim keeps the order anyway, but logs a warning.
    result.expandos = {"count": np.zeros(len(wv), int), **wv.expandos}
    return result


def describe_key(wv: "KeyedVectors", key: str) -> str:
    """Return the description of `key`, or "" if `wv` has no descriptions."""
    return wv.describe(key) if hasattr(wv, "describe") else ""


def _get_labels(wv: "KeyedVectors", keys: list[str]) -> dict[str, list[str]]:
    labels = {"key": [str(key) for key in keys]}
    descriptions = [describe_key(wv, key) for key in keys]
    return {**labels, "description": descriptions} if any(descriptions) else labels


def _build_vector_table(vectors: Any, labels: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    column = pa.FixedSizeListArray.from_arrays(np.ravel(vectors), vectors.shape[1])
    table = pa.table({**labels, "vector": column})
    # Arrow would write every category, such as the ids of patients who are not in these rows.
    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def _format_rows(vectors: Any, order: Any, delimiter: str) -> Iterator[str]:
    """Yield each row in the shortest decimal form that round-trips; Arrow is faster than `str`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for start in range(0, len(order), 1000):
        rows = _build_vector_table(vectors[order[start : start + 1000]], {})["vector"]
        yield from pc.binary_join(rows.cast(pa.list_(pa.string())), delimiter).to_pylist()


def _write_text(wv: "KeyedVectors", path: Path) -> None:
    """Write word2vec's text format, in descending order of count as gensim does."""
    from gensim import utils

    order = np.argsort(-wv.expandos["count"][: len(wv)], kind="stable")
    with utils.open(str(path), "wb") as file:
        file.write(f"{len(wv)} {wv.vector_size}\n".encode())
        for row, numbers in zip(order, _format_rows(wv.vectors, order, " "), strict=True):
            file.write(f"{wv.index_to_key[row]} {numbers}\n".encode())


def _write_projector(vectors: Any, labels: Mapping[str, list[str]], config_path: Path) -> None:
    rows = list(zip(*labels.values(), strict=True))
    if len(labels) > 1:  # the projector accepts a header only with several columns
        rows.insert(0, tuple(labels))
    lines = ("\t".join(" ".join(cell.split()) or "_" for cell in row) + "\n" for row in rows)
    config_path.with_name("keys.tsv").write_text("".join(lines), encoding="utf-8")
    with config_path.with_name("vectors.tsv").open("wb") as file:
        vector_lines = _format_rows(vectors, np.arange(len(labels["key"])), "\t")
        file.writelines(f"{line}\n".encode() for line in vector_lines)
    config_path.write_text(_PROJECTOR_CONFIG, encoding="utf-8")
