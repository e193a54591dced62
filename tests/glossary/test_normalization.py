import pytest

from gensim_clinical.glossary.normalization import make_term_key, split_content_words, split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Low B12, 3.5 mg/day.", ["low", "b12", "3", "5", "mg", "day"]),
        ("Sjögren\u2019s; Sjo\u0308gren`s", ["sjogren", "sjogren"]),
        ("O'Brien doesn't", ["obrien", "doesnt"]),
        ("Tylenol™ \ufb01brosis œdema", ["tylenol", "fibrosis", "oedema"]),
        ("hyper\u00adtension\u00a0now", ["hypertension", "now"]),
        ("Гепатит 肝炎", ["гепатит", "肝炎"]),
        (" ... ", []),
    ],
)
def test_split_words(text, words):
    assert split_words(text) == words


def test_content_words_include_medical_words():
    assert split_content_words("A pain in the back of the side") == ["pain", "back", "side"]


def test_make_term_key_is_idempotent():
    assert make_term_key("Heart-Attack") == make_term_key("heart_attack") == "heart_attack"


def test_diacritics_are_preserved_outside_latin_and_greek():
    assert split_words("ガン мой α\u0301 e\u0301") == ["ガン", "мой", "α", "e"]  # noqa: RUF001
