from collections import Counter

import pytest

from gensim_clinical.ehr.codes.description_words import extract_stems
from gensim_clinical.ehr.codes.descriptions import find_concepts, format_description
from gensim_clinical.ehr.codes.stem_counts import count_stems

EXPECTED_PREFIXES = {
    "ICD10CM/E66.812": "Other obesity",  # newer than the bundled release
    "ICD10CM/E11": "Type 2 diabetes mellitus. Includes: ",
    "ICD10CM/W19": "Unspecified fall",
    "ICD10/I50.9": "Heart failure, unspecified",
    "ICD10/W01.1": "Fall on same level from slipping",
    "ICD9CM/428": "Heart failure. Includes: Congestive heart failure",
    "ICD9CM/780": "Includes: ",
}
UNDESCRIBED_CODES = ["ICD10/I64", "ICD9CM/992.13"]


@pytest.fixture(scope="module")
def descriptions():
    codes = ["ICD10CM/W01", *EXPECTED_PREFIXES, *UNDESCRIBED_CODES]
    concepts = find_concepts(codes, "auto")
    return {code: format_description(code, concepts.get(code, ())) for code in codes}


@pytest.mark.parametrize(("code", "expected_prefix"), EXPECTED_PREFIXES.items())
def test_description_is_true_of_code(descriptions, code, expected_prefix):
    assert descriptions[code].startswith(expected_prefix)


def test_who_place_of_occurrence_is_described_by_category(descriptions):
    assert descriptions["ICD10/W01.1"] == descriptions["ICD10CM/W01"]


@pytest.mark.parametrize("code", UNDESCRIBED_CODES)
def test_nonexistent_code_has_no_description(descriptions, code):
    assert descriptions[code] == ""


def test_counting_stems_in_bulk_agrees_with_tokenizing_each_text():
    texts = find_concepts(["ICD9CM/428.0", "ICD10CM/I10"], "auto").table.texts[::400]
    texts += ["Other", "Ménière's heart-lung disease, (left)", ""]
    expected = [Counter(extract_stems(text)) for text in texts]
    stems = sorted(set().union(*expected))[::2]
    counts = count_stems(texts, stems).toarray()
    assert counts.tolist() == [[counter[stem] for stem in stems] for counter in expected]
