"""Reader for the pickled lists of the original med2vec implementation."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gensim_clinical import InputError

from .pickles import load_data_pickle

if TYPE_CHECKING:
    from gensim_clinical import Visits

_PATIENT_SEPARATOR = [-1]


def read_med2vec(
    location: str | PathLike[str],
    *,
    types: str | PathLike[str] | None = None,
    demographics: str | PathLike[str] | None = None,
    system: str | None = None,
) -> Visits:
    """The original med2vec's visit file: a pickled list of visits, with [-1] between patients.

    Parameters
    ----------
    types
        The pickled mapping from code to integer; by default the .types file with the same stem, or
        else the integers themselves are the codes.
    demographics
        The pickled matrix of demographics, with a row for each list.
    system
        The codes' system.
    """
    import pandas as pd

    from gensim_clinical import Visits, record_input_files

    rows = load_data_pickle(location)
    if not _is_nested_list(rows, int):
        raise InputError(f"{location} must contain a list of visits, each a list of integers")
    default_types = Path(location).with_suffix(".types")
    types = types or (default_types if default_types.is_file() else None)
    code_names = _load_code_names(types) if types else None
    patients: list[list[list[Any]]] = [[]]
    for row_number, row in enumerate(rows, 1):
        if row == _PATIENT_SEPARATOR:
            patients.append([])
        elif any(code < 0 if code_names is None else code not in code_names for code in row):
            raise InputError(
                f"{location}, visit {row_number}: a code is negative, or not in types="
            )
        else:
            patients[-1].append([code_names[code] for code in row] if code_names else row)
    frame = None
    if demographics is not None:
        matrix = load_data_pickle(demographics)
        if not _is_nested_list(matrix, int | float) or len(matrix) != len(rows):
            raise InputError(
                f"{demographics} must contain a row of numbers for each of the {len(rows):,} lists "
                f"in {location}, including the [-1] separators"
            )
        visit_rows = [
            values for values, row in zip(matrix, rows, strict=True) if row != _PATIENT_SEPARATOR
        ]
        frame = pd.DataFrame(visit_rows, dtype=float).add_prefix("demographic_")
    visits = Visits.from_sequences(filter(None, patients), system=system, demographics=frame)
    record_input_files(visits, location, types, demographics)
    return visits


def _is_nested_list(rows: Any, item_type: Any) -> bool:
    return isinstance(rows, list) and all(
        isinstance(row, list) and all(isinstance(item, item_type) for item in row) for row in rows
    )


def _load_code_names(path: str | PathLike[str]) -> dict[int, str]:
    from gensim_clinical import code_key

    types = load_data_pickle(path)
    if not isinstance(types, dict) or not all(
        isinstance(code_id, int) for code_id in types.values()
    ):
        raise InputError(f"{path} must contain a mapping from each code to an integer")
    # The authors' script for MIMIC-III writes ICD-9 diagnoses as D_428.0, and a missing one as D_.
    return {
        code_id: code_key(code[2:], "ICD9CM") if code.startswith("D_") and code[2:] else code
        for code, code_id in zip(map(str, types), types.values(), strict=True)
    }
