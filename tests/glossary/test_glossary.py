import copy
import gzip
import json
import pickle
from unittest.mock import patch

import numpy as np
import pytest

from gensim_clinical import Concept, Glossary, InputError, TermTokenizer, load_glossary
from gensim_clinical.glossary import strings, tables

INFARCT = Concept("C1", ["Heart attack", "MI"], ["Dead muscle."], ["T047"], ["ICD9CM/410.9"])
ASPIRIN = Concept("C2", ["aspirin"], ["A drug."], ["T121"])
GLOSSARY = Glossary([INFARCT, ASPIRIN, Concept("C3", ["ALL"], ["A leukaemia."])])


@pytest.mark.parametrize("key", ["HEART ATTACK", "heart_attack", "MI", "mi", "C1", "ICD9CM/410.9"])
def test_concept_is_found_by_term_id_or_code(key):
    assert list(GLOSSARY.concepts_for(key)) == [INFARCT]
    assert key in GLOSSARY


@pytest.mark.parametrize("key", ["heart", "", "all"])
def test_unknown_key_has_no_definition(key):
    assert not GLOSSARY.concepts_for(key)
    assert GLOSSARY.define(key) == ""


def test_union_merges_concepts_with_the_same_id():
    merged = GLOSSARY | Glossary([Concept("C1", ["MI", "infarct"], ["A blocked artery."])])
    assert len(merged) == 3
    assert merged.define("infarct") == "Dead muscle. A blocked artery."
    assert GLOSSARY.define("infarct") == ""


def test_filter_selects_by_semantic_type_or_predicate():
    assert list(GLOSSARY.filter(semantic_types="T121")) == [ASPIRIN]
    assert list(GLOSSARY.filter(lambda concept: concept.codes)) == [INFARCT]


def test_mapping_values_may_be_lists_or_none():
    glossary = Glossary.of({"428.0": ["Weak.", "Wet."], 42: "A number.", "gout": None})
    assert [glossary.define(key) for key in ("428.0", "42", "gout")] == [
        "Weak. Wet.",
        "A number.",
        "",
    ]


@pytest.mark.parametrize("definitions", [["gout"], {"gout": float("nan")}, {"gout": [1]}])
def test_invalid_definitions_are_rejected(definitions):
    with pytest.raises(InputError, match="definitions"):
        Glossary.of(definitions)


def test_coverage_counts_raw_text_and_tokens():
    coverage = GLOSSARY.coverage(["Two heart attacks.", "MI; all well, aspirin"])
    assert (coverage.notes, coverage.tokens, coverage.defined_tokens) == (2, 6, 3)
    assert "2 concepts define 50.0%" in str(coverage)
    assert GLOSSARY.coverage([["C1", "C9"]]).share == 0.5


def test_save_and_load_round_trip(tmp_path):
    GLOSSARY.save(tmp_path / "my.glossary")
    assert list(load_glossary(tmp_path / "my.glossary")) == list(GLOSSARY)


def test_pickle_refers_to_no_internal_module():
    GLOSSARY.define("MI")
    saved = pickle.dumps(GLOSSARY)
    assert b"gensim_clinical.glossary" not in saved
    assert list(pickle.loads(saved)) == list(GLOSSARY)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(json.dumps({"format": 99}).encode()), "upgrade"),
        (gzip.compress(b'{"format": 1, "rows": []}')[:-9], "damaged"),
        (b"term,definition", "not a valid saved glossary"),
    ],
)
def test_unreadable_file_error_names_the_cause(tmp_path, content, cause):
    (tmp_path / "my.glossary").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Glossary.load(tmp_path / "my.glossary")


def test_path_as_source_error_shows_the_correct_call(tmp_path):
    (tmp_path / "terms.csv").write_text("term,definition\n")
    with pytest.raises(InputError, match="source must be a source's name"):
        load_glossary(tmp_path / "terms.csv")
    with pytest.raises(InputError, match="no concepts"):
        load_glossary("table", tmp_path / "terms.csv")


@pytest.mark.parametrize("method", ["default", "paper"])
def test_saved_forms_contain_no_query_or_note_text(method, tmp_path):
    glossary = Glossary(list(GLOSSARY))
    tokenizer = TermTokenizer(glossary, method=method)
    glossary.define("Zabriskie")
    glossary.coverage(["Mrs Zabriskie had a heart attack"])
    tokenizer("Mrs Zabriskie had a heart attack")
    glossary.save(path := tmp_path / "my.glossary")
    for content in pickle.dumps(glossary), pickle.dumps(tokenizer), path.read_bytes():
        assert b"heart_attack" in content  # positive control: the indexes are not compressed
        assert b"zabriskie" not in content.lower()


def test_loaded_glossary_builds_no_index_and_no_matcher(tmp_path):
    GLOSSARY.save(path := tmp_path / "my.glossary")
    pickled = pickle.dumps(GLOSSARY)
    with patch.multiple(tables, encode_matcher=None, encode_multimap=None):
        for loaded in load_glossary(path), pickle.loads(pickled), Glossary(load_glossary(path)):
            assert TermTokenizer(loaded)("Heart attacks, ALL") == ["heart_attack", "ALL"]
            assert loaded.concepts_for("ICD9CM/410.9") == loaded.concepts_for("mi") == [INFARCT]


def test_damaged_file_is_rejected_or_loads_unchanged(tmp_path):
    GLOSSARY.save(path := tmp_path / "my.glossary")
    content, rejected_count = path.read_bytes(), 0
    for offset in range(0, len(content), 97):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        try:
            loaded = load_glossary(path)
        except InputError:
            rejected_count += 1
        else:
            assert TermTokenizer(loaded)("Heart attacks, ALL") == ["heart_attack", "ALL"]
            assert list(loaded) == list(GLOSSARY)
    assert rejected_count > len(content) / 97 / 2


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [({"format": 99}, "upgrade"), ({"format": 2, "concepts.strings": [{}]}, "not a valid")],
)
def test_newer_archive_or_one_with_python_objects_is_rejected(tmp_path, arrays, cause):
    np.savez(tmp_path / "my.npz", **arrays, note_text=False)
    with pytest.raises(InputError, match=cause):
        Glossary.load(tmp_path / "my.npz")


def test_any_string_and_any_size_of_field_is_stored_unchanged(tmp_path):
    concepts = [
        Concept("", ["\ud800", "a\nb", "\0", "頭痛"], codes=[f"X/{n}" for n in range(300)]),
        Concept("C2", (), "é" * 40_000),
    ]
    Glossary(concepts).save(tmp_path / "my.glossary")
    loaded = load_glossary(tmp_path / "my.glossary")
    assert list(loaded) == concepts
    assert loaded.concepts_for("頭痛") == loaded.concepts_for("X/299") == concepts[:1]
    assert dict(loaded.term_index) == {"a_b": (0,), "頭痛": (0,)}


def test_keys_with_the_same_hash_stay_distinct():
    with patch.object(strings, "_hash_key", return_value=7):
        glossary = Glossary(list(GLOSSARY))
        assert glossary.concepts_for("mi") == glossary.concepts_for("C1") == [INFARCT]
        assert "gout" not in glossary


@pytest.mark.parametrize("make_location", [str, lambda path: [path], lambda path: path.parent])
def test_save_does_not_overwrite_a_source_file(tmp_path, make_location):
    path, content = tmp_path / "terms.csv", "term,definition\ngout,Urate.\n"
    path.write_text(content)
    glossary = load_glossary("table", make_location(path))
    copies = glossary, Glossary(glossary), copy.copy(glossary), copy.deepcopy(glossary)
    for derived in *copies, glossary | GLOSSARY, GLOSSARY | glossary, glossary.filter(bool):
        with pytest.raises(InputError, match="overwrite an input"):
            derived.save(path)
    assert path.read_text() == content


def test_term_index_pickles_as_a_dictionary():
    expected = {"heart_attack": (0,), "MI": (0,), "aspirin": (1,), "ALL": (2,)}
    assert pickle.loads(pickle.dumps(GLOSSARY.term_index)) == expected


def test_save_may_replace_the_glossary_file_it_was_loaded_from(tmp_path):
    GLOSSARY.save(path := tmp_path / "my.glossary")
    (load_glossary(path) | {"gout": "Urate."}).save(path)
    assert load_glossary(path).define("gout") == "Urate."
