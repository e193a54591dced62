import csv

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import InputError, evaluate

# Each code's direction in degrees, and its count.
CODES = {
    "ICD9CM/428.0": (0, 50),
    "ICD9CM/401.9": (20, 90),
    "ICD9CM/250.00": (80, 30),
    "ICD9CM/042": (1, 3),
    "NDC/1": (5, 99),
    "NDC/2": (70, 20),
    "CPT/99213": (45, 20),
}


def make_vectors(codes=CODES):
    angles = np.radians([angle for angle, _ in codes.values()])
    wv = KeyedVectors(2)
    wv.add_vectors(list(codes), np.column_stack([np.cos(angles), np.sin(angles)]))
    wv.expandos["count"] = np.array([count for _, count in codes.values()])
    return wv


def evaluate_sheet(wv=None, **options):
    return evaluate("relatedness", wv or make_vectors(), **{"codes": 2, "topn": 1} | options)


def test_frequent_diagnoses_get_their_nearest_codes_of_each_type():
    result = evaluate_sheet()
    assert pd.DataFrame(result.items)[["code", "type", "neighbour"]].to_numpy().tolist() == [
        ["ICD9CM/401.9", "diagnosis", "ICD9CM/428.0"],
        ["ICD9CM/401.9", "medication", "NDC/1"],
        ["ICD9CM/401.9", "procedure", "CPT/99213"],
        ["ICD9CM/428.0", "diagnosis", "ICD9CM/401.9"],
        ["ICD9CM/428.0", "medication", "NDC/1"],
        ["ICD9CM/428.0", "procedure", "CPT/99213"],
    ]
    assert result.details["rare_codes"] == "1 left out, in fewer than 11 visits"
    assert "ICD9CM/042" in evaluate_sheet(min_count=1).items["neighbour"]


def test_min_count_uses_patient_counts_if_available():
    wv = make_vectors()
    wv.expandos["patients"] = np.array([50, 90, 30, 3, 2, 20, 20])
    assert "NDC/1" not in evaluate_sheet(wv).items["neighbour"]


def test_two_rated_sheets_match_a_manual_calculation(tmp_path):
    blank = pd.DataFrame(evaluate_sheet().items)
    blank.assign(rating=["Related", "possible", "unrelated", "related", "", ""]).to_csv(
        tmp_path / "first.csv", index=False
    )
    second = blank.assign(rating=["1", "1", "0", "2", "0", ""])
    pd.concat([second, second[:1].assign(neighbour="NDC/2")]).to_csv(tmp_path / "second.csv")
    result = evaluate_sheet(ratings=[tmp_path / "first.csv", tmp_path / "second.csv"])
    assert result.metrics == pytest.approx(
        {
            "mean": (1.5 + 1 + 0 + 2 + 0) / 5,
            "mean_diagnosis": (1.5 + 2) / 2,
            "mean_medication": (1 + 0) / 2,
            "mean_procedure": 0,
            "coverage": 5 / 6,
        }
    )
    assert result.intervals["mean_diagnosis"] == (1.5, 2)
    assert result.details["ratings_of_other_pairs"] == 1


def test_formula_like_code_is_escaped_and_read_back(tmp_path):
    wv, path = make_vectors({"=SUM(A1)": (0, 40), "@gout": (10, 20)}), tmp_path / "sheet.csv"
    evaluate_sheet(wv).to_csv(path)
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["code"] for row in rows] == ["'=SUM(A1)", "'@gout"]
    assert (
        evaluate_sheet(wv, ratings=pd.DataFrame(rows).assign(rating="related")).metrics["mean"] == 2
    )


def test_invalid_input_is_rejected():
    blank = pd.DataFrame(evaluate_sheet().items)
    with pytest.raises(InputError, match="column 'rating': expected related") as error:
        evaluate_sheet(ratings=blank.assign(rating="ask Dr Who"))
    assert "Who" not in str(error.value)
    with pytest.raises(InputError, match="rates none"):
        evaluate_sheet(ratings=blank)
    with pytest.raises(InputError, match="needs 2 codes"):
        evaluate_sheet(min_count=95)
    with pytest.raises(InputError, match="topn must be"):
        evaluate_sheet(topn=0)
    with pytest.raises(InputError, match="must be KeyedVectors"):
        evaluate_sheet("svd")
