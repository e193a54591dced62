from collections import Counter
from itertools import chain
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gensim_clinical import Definition2Vec, InputError, TermTokenizer, read_notes
from gensim_clinical.text.corpus.duplicates import make_duplicate_keys, make_near_duplicate_keys
from gensim_clinical.text.corpus.privacy import PrivacyFilteredCorpus
from gensim_clinical.text.io import note_batches

LONG_NOTE = (
    "Mrs Okonkwo was seen on the ward with her daughter, and is to go home on oral antibiotics "
    "once the culture is back and she has walked the stairs. Pulse {}."
)


def is_name_learned(notes):
    model = Definition2Vec.from_texts(notes, {"gout": "Urate."}, vector_size=16, epochs=1)
    return "okonkwo" in model.wv.key_to_index


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("Okonkwo has gout{}", ["", ".", "!", " ...", " \u2014", "\u201d", ";)"]),
        ("Okonkwo has gout, Dr {}", [f"[**Last Name {n}**]" for n in "ABCDEF"]),
        ("Okonkwo has gout, Dr {}", ["___", "[NAME]", "<PERSON>", "{doctor}", "XXXX", "**NAME"]),
        ("{} Okonkwo has gout", ["1/2/20", "2020-03-04", "5th May", "June 6, 2021", "07JUL2022"]),
        ("{} Okonkwo has gout", ["09:30", "9:45 pm", "11am", "2020-03-04T10:11:12Z", "Monday"]),
        *(
            (f"{date} Okonkwo has gout", range(11, 16))
            for date in (
                "{}.03.2020",
                "202003{}",
                "At 14{}",
                "2020-03-01 10:00:00.{}",
                "The {}th of May",
                "2020-03-01T10:00:00+{}:00",
            )
        ),
        (LONG_NOTE + " Gout.", range(60, 66)),
    ],
)
def test_near_duplicates_count_as_one_note(template, values):
    near_duplicates = list(map(template.format, values))
    distinct_notes = [f"Okonkwo {word}" for word in ("slept", "ate", "walked", "left")]
    assert not is_name_learned(near_duplicates + distinct_notes[:3])
    assert is_name_learned(near_duplicates + distinct_notes)


def test_near_duplicates_are_reported():
    notes = [f"Okonkwo has gout{'.' * n}" for n in range(9)]
    model = Definition2Vec.from_texts(notes, {"gout": "Urate."}, vector_size=16, epochs=1)
    assert model.left_out == {"near-copies, from the count of patients": 8, "rare words": 2}
    with pytest.raises(InputError, match="1 distinct notes and 8 near-copies"):
        Definition2Vec.from_texts(notes, {"asthma": "Narrow airway."})


def test_near_duplicate_of_another_patient_is_not_counted():
    table = pd.DataFrame({"text": [f"Okonkwo has gout{'.' * n}" for n in range(9)]})
    assert not is_name_learned(
        read_notes(table.assign(patient=list("abcdefghi")), patient="patient")
    )


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("Okonkwo: sodium {}", range(135, 140)),
        ("Okonkwo {}", "痛熱咳痒汗"),
        (LONG_NOTE, "abcde"),
        ("Okonkwo plan: [{}]", ["rest", "home", "patient to walk", "oral fluids", "scan"]),
    ],
)
def test_notes_with_different_content_are_distinct(template, values):
    assert is_name_learned(map(template.format, values))


words = st.sampled_from(["heart", "attack", "risk", "type", "artery", "coli", "b12"])
separators = st.sampled_from([" ", " ", " ", " ", "-", ". ", ", "])
texts = st.lists(st.tuples(words, separators).map("".join), max_size=3).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(
    st.lists(st.tuples(st.sampled_from("abcd"), texts), max_size=25),
    st.booleans(),
    st.integers(1, 4),
    st.integers(1, 60),
)
def test_filter_matches_a_reference_for_any_batch_size(rows, by_patient, min_notes, batch_size):
    rows = [("a", "risk"), *(row for row in rows if row[1])]
    tokenize = TermTokenizer({"heart attack": "Defined.", "b12": "Defined."})
    distinct_notes, counted_notes = {}, {}
    for index, (patient, text) in enumerate(rows):
        distinct_notes.setdefault(*make_duplicate_keys([text.strip()]), tokenize(text))
        patient_key = patient if by_patient else index
        counted_notes.setdefault(*make_near_duplicate_keys([text]), (patient_key, tokenize(text)))
    pairs = {(patient, word) for patient, note in counted_notes.values() for word in note}
    patient_counts = Counter(word for _, word in pairs)
    expected = {
        word: count
        for word, count in Counter(chain(*distinct_notes.values())).items()
        if patient_counts[word] >= min_notes or tokenize.concepts(word)
    }

    table = pd.DataFrame(rows, columns=["owner", "text"])
    notes = read_notes(table, column="text", patient="owner" if by_patient else None)
    with (
        patch.object(note_batches, "_MAX_BATCH_CHARACTERS", batch_size),
        PrivacyFilteredCorpus(notes, tokenize, min_notes) as corpus,
    ):
        assert list(corpus.get_word_counts().items()) == list(expected.items())
        assert corpus.get_patient_counts(expected).tolist() == [
            patient_counts[word] for word in expected
        ]
        assert list(corpus) == [
            [word for word in note if word in expected] for note in distinct_notes.values()
        ]
        assert corpus.left_out["repeated notes"] == len(rows) - len(distinct_notes)
