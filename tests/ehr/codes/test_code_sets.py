import pytest

from gensim_clinical import InputError
from gensim_clinical.ehr.codes.code_sets import CodeSets

CODES = ["ICD10CM/E11.9", "ICD10CM/E11.65", "ICD10CM/E11", "ICD10CM/V10.0", "ICD9CM/V10.3"]
CODES += ["CPT/9921", "CPT/99213", "428.0", "4280x"]
CODE_SETS = CodeSets(CODES, [["diabetes"], ["diabetes"], *([code] for code in CODES[2:])])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ICD10CM/E11", {1, 2, 3}),
        ("e11", {1, 2, 3}),
        ("E119", {1}),
        ("ICD10CM/E11.6", {2}),
        ("diabetes", {1, 2}),
        ("CPT/9921", {6}),
        ("428", {8}),
        ("ICD10CM/I10", set()),
        ("", set()),
    ],
)
def test_a_name_stands_for_its_members_or_descendants(name, expected):
    assert CODE_SETS.find_ids(name) == expected


def test_a_category_of_two_systems_is_rejected():
    with pytest.raises(InputError, match="ICD10CM/V10, ICD9CM/V10"):
        CODE_SETS.find_ids("V10")


def test_a_labeled_group_is_found_by_its_identifier():
    code_sets = CodeSets(["a", "b"], [["CCS 10: Goiter"], ["CCS 108: Heart failure"]])
    assert code_sets.find_ids("CCS 108") == code_sets.find_ids("CCS 108: Heart failure") == {2}
    assert code_sets.find_ids("CCS 10") == {1}
    assert code_sets.find_ids("CCS 1") == set()
