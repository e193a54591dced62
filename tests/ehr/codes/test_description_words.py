import pytest

from gensim_clinical import Med2Vec, Visits
from gensim_clinical.ehr.codes.description_words import extract_stems


@pytest.mark.parametrize(
    "text",
    [
        "Unspecified toe fracture",
        "Other specified toe(s) fracture",
        "Toe fracture, not elsewhere classified",
        "Toe fracture NOS",
    ],
)
def test_qualifiers_have_no_stem_and_take_no_weight(text):
    assert extract_stems(text) == extract_stems("Toe fracture")


@pytest.mark.keras
def test_neighbours_share_a_condition_and_not_a_qualifier():
    definitions = {
        "query": "Other unspecified hypertension, not elsewhere classified",
        "same_condition": "Malignant renal hypertension",
        "same_qualifiers": "Other unspecified cramp, not elsewhere classified",
        "only_qualifiers": "Other specified, not elsewhere classified",
        "unrelated": "Nocturnal leg cramp",
    }
    visits = Visits.from_sequences([[[code]] for code in definitions])
    wv = Med2Vec.from_visits(visits, definitions=definitions, code_size=32, visit_size=4).wv

    assert wv.most_similar("query", topn=1)[0][0] == "same_condition"
    assert wv.similarity("query", "same_qualifiers") < 0.1
