"""The relatedness evaluator: expert ratings of code neighbours (Med2Vec, section 4.2)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ehr.codes.keys import split_key
from ...errors import InputError, check_minimum
from ...persistence.input_files import record_input_files
from ..lookup import get_keyed_vectors, get_training_counts
from ..result import Result
from ..statistics import check_bootstrap, compute_cluster_intervals, find_top_columns

_SYSTEMS_BY_TYPE = {
    "diagnosis": ("ICD9CM", "ICD10CM", "ICD10WHO"),
    "medication": ("NDC", "RXNORM", "ATC"),
    "procedure": ("ICD9PROC", "ICD10PCS", "CPT", "HCPCS"),
}
_TYPE_BY_SYSTEM = {system: name for name, systems in _SYSTEMS_BY_TYPE.items() for system in systems}
_SCORES = {"related": 2, "possible": 1, "unrelated": 0, "2": 2, "1": 1, "0": 0}
_COLUMNS = ("code", "description", "type", "neighbour", "neighbour_description", "rating")
_RATING_COLUMNS = ("code", "neighbour", "rating")


def evaluate_relatedness(
    model: Any,
    *,
    ratings: Any = None,
    codes: int = 100,
    topn: int = 5,
    min_count: int = 11,
    resamples: int = 1000,
    seed: int = 0,
) -> Result:
    """A sheet of frequent diagnoses and their nearest codes of each type, for experts to rate.

    Save the sheet as CSV, have its last column filled in with related, possible or unrelated, and
    pass it as ratings to get the mean score: 2, 1 and 0 points.

    Parameters
    ----------
    ratings
        One or more completed sheets.
    codes
        The number of most frequent diagnoses to list, or of any codes if there are none.
    topn
        The number of neighbours of each type.
    min_count
        Exclude codes with fewer patients, or visits if the model counts only those.
    resamples
        The number of bootstrap resamples of the listed codes.
    seed
        The random seed of the bootstrap.
    """
    from ...tables import Table

    wv = get_keyed_vectors(model)
    check_minimum(1, codes=codes, topn=topn, min_count=min_count)
    check_bootstrap(resamples, seed)
    keys, details = _select_keys(wv, min_count)
    sheet = _build_sheet(wv, keys, codes, topn)
    listed_codes, code_indices = np.unique(sheet["code"], return_inverse=True)
    details |= {"listed_codes": len(listed_codes), "pairs": len(code_indices)}
    if ratings is None:
        return Result({"coverage": len(keys) / len(wv)}, details=details, items=sheet)

    table = Table(ratings, expect=_RATING_COLUMNS)
    scores, details["ratings_of_other_pairs"] = _read_scores(table, sheet)
    types, is_rated = np.array(sheet["type"]), ~np.isnan(scores)
    masks = {"mean": is_rated}
    masks |= {f"mean_{name}": is_rated & (types == name) for name in np.unique(types[is_rated])}

    def average_scores(weights: NDArray[Any]) -> dict[str, float]:
        return {
            name: float(np.average(scores[mask], weights=weights[mask]))
            for name, mask in masks.items()
            if weights[mask].any()
        }

    result = Result(
        average_scores(np.ones(len(scores))) | {"coverage": float(is_rated.mean())},
        intervals=compute_cluster_intervals(average_scores, code_indices, resamples, seed),
        details=details,
        items=sheet | {"rating": scores},
    )
    record_input_files(result, table)
    return result


def get_code_type(key: Any) -> str:
    """Return "diagnosis", "medication" or "procedure"; otherwise the code system, or "code"."""
    system = split_key(str(key))[0]
    return _TYPE_BY_SYSTEM.get(system, system) if system else "code"


def _select_keys(wv: Any, min_count: int) -> tuple[list[Any], dict[str, Any]]:
    """Return the frequent keys with nonzero vectors, most frequent first, and exclusion counts."""
    is_nonzero, counts = wv.vectors.any(axis=1), get_training_counts(wv)
    details: dict[str, Any] = {"all_zero_codes": int((~is_nonzero).sum())}
    if counts is None:
        rows = np.flatnonzero(is_nonzero)
        details["rare_codes"] = "not left out, as these vectors have no counts"
    else:
        unit = "patients" if "patients" in wv.expandos else "visits"
        is_rare = wv.expandos.get("patients", counts) < min_count
        rows = np.argsort(-counts, kind="stable")
        rows = rows[(is_nonzero & ~is_rare)[rows]]
        details["rare_codes"] = f"{is_rare.sum():,} left out, in fewer than {min_count} {unit}"
    if len(rows) < 2:
        raise InputError(f"a sheet needs 2 codes with vectors, got {len(rows)}: lower min_count=")
    return [wv.index_to_key[row] for row in rows], details


def _build_sheet(wv: Any, keys: list[Any], query_count: int, topn: int) -> dict[str, Any]:
    """Return columns with one row for each query code and each of its neighbours."""
    from ...vectors.exports import describe_key

    types = np.array([get_code_type(key) for key in keys])
    vectors = np.array([wv.get_vector(key, norm=True) for key in keys])
    members = {name: np.flatnonzero(types == name) for name in np.unique(types).tolist()}
    rows = []
    for query in members.get("diagnosis", np.arange(len(keys)))[:query_count]:
        cosines = vectors @ vectors[query]
        query_cells = str(keys[query]), describe_key(wv, keys[query])
        for code_type, candidates in members.items():
            nearest = candidates[find_top_columns(cosines[None, candidates], topn + 1)[0]]
            for row in nearest[nearest != query][:topn]:
                neighbour_cells = str(keys[row]), describe_key(wv, keys[row])
                rows.append((*query_cells, code_type, *neighbour_cells, ""))
    return dict(zip(_COLUMNS, map(list, zip(*rows, strict=True)), strict=True))


def _read_scores(table: Any, sheet: dict[str, Any]) -> tuple[NDArray[np.float64], int]:
    """Return each sheet row's mean score or NaN, and the number of ratings of other pairs."""
    pairs = list(map(_unescape_pair, zip(sheet["code"], sheet["neighbour"], strict=True)))
    scores: dict[tuple[str, ...], list[int]] = {pair: [] for pair in pairs}
    unmatched_count = 0
    for *cells, rating in table.rows(*_RATING_COLUMNS):
        if rating is None:
            continue
        if (score := _SCORES.get(rating.lower().removesuffix(".0"))) is None:
            location = table.locate("rating", rating)
            raise InputError(f"{location}: expected related, possible or unrelated, or 2, 1 or 0")
        if (pair := _unescape_pair(cells)) in scores:
            scores[pair].append(score)
        else:
            unmatched_count += 1
    if not any(scores.values()):
        raise InputError(f"{table} rates none of this model's pairs")
    return np.array([np.mean(scores[pair] or np.nan) for pair in pairs]), unmatched_count


def _unescape_pair(cells: Any) -> tuple[str, ...]:
    """Remove the leading quote with which `to_csv` escapes spreadsheet formulas."""
    return tuple((cell or "").strip().removeprefix("'") for cell in cells)
