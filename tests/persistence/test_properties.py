"""Seeded property tests of code normalisation, and of saving and loading."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gensim_clinical import CodeVectors, Med2Vec, Vectors, Visits, code_key
from gensim_clinical.ehr.codes.keys import CODE_PATTERNS, CodeIndex, split_key
from gensim_clinical.loading import load_vectors

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def build_regex_strategy(pattern):
    return st.from_regex(re.compile(pattern, re.ASCII), fullmatch=True)


ICD = {
    "ICD9CM": r"(\d{3}|V\d\d)(\.\d\d?)?|E\d{3}(\.\d)?",
    "ICD9PROC": CODE_PATTERNS["ICD9PROC"],
    "ICD10CM": r"[A-Z]\d[\dA-Z](\.[\dA-Z]{1,4})?",
}
icd_codes = st.one_of(
    [st.tuples(st.just(system), build_regex_strategy(ICD[system])) for system in ICD]
)
systems = st.sampled_from([None, "", "icd-9", "drug", "Local_1", *CODE_PATTERNS])
code_like = st.lists(st.sampled_from([*"019VEa./- ", "ICD9CM/", "ndc/", "DRUG/"])).map("".join)


@SEEDED
@given(icd_codes, st.booleans(), st.booleans(), st.sampled_from(["", " ", "\t"]))
def test_all_spellings_of_code_have_one_key(code, dotted, lower, padding):
    system, code = code
    spelling = padding + (code if dotted else code.replace(".", "")) + padding
    code = re.sub(r"\.X+$", "", code)  # I10X is a padded I10
    spelling = spelling.lower() if lower else spelling
    assert (
        code_key(spelling, system.lower()) == code_key(f"{system}/{spelling}") == f"{system}/{code}"
    )


@settings(SEEDED, max_examples=500)
@given((code_like | st.text()).filter(lambda code: code.strip()[:1].isalnum()), systems)
def test_code_key_is_idempotent(code, system):
    key = code_key(code, system)
    assert code_key(key, system) == code_key(key) == key


def test_long_cell_is_not_parsed_as_icd_code():
    """A backtracking pattern would take hours on this input."""
    assert code_key(cell := "1" * 10**6 + "!", "ICD9CM") == f"ICD9CM/{cell}"


@SEEDED
@given(st.lists(icd_codes, min_size=1, max_size=8, unique=True))
def test_lookup_finds_correct_code_or_none(codes):
    keys = [code_key(code, system) for system, code in codes]
    index = CodeIndex(keys)
    assert list(map(split_key, keys)) == codes
    for expected_index, (system, code) in enumerate(codes):
        assert index.find_index(f"{system}/{code.replace('.', '')}".lower()) == expected_index
        for spelling in code, code.replace(".", ""):
            assert keys[expected_index] in index.find_candidates(spelling)
            assert index.find_index(spelling) in (expected_index, None)


@SEEDED
@given(
    build_regex_strategy(r"\d{5}"), build_regex_strategy(r"\d{4}"), build_regex_strategy(r"\d\d")
)
def test_ndc_layouts_normalize_to_eleven_digits(labeler, product, package):
    for unpadded_index in range(3):
        parts = [labeler, product, package]
        padded = "".join(
            "0" + part[1:] if n == unpadded_index else part for n, part in enumerate(parts)
        )
        parts[unpadded_index] = parts[unpadded_index][1:]
        assert code_key("-".join(parts), "NDC") == f"NDC/{padded}"


@st.composite
def vectors(draw):
    keys = draw(st.lists(st.text(min_size=1), min_size=1, max_size=6, unique=True))
    wv = Vectors(draw(st.integers(1, 5)))
    numbers = st.floats(width=32, allow_nan=False, allow_infinity=False)
    wv.add_vectors(keys, draw(arrays(np.float32, (len(keys), wv.vector_size), elements=numbers)))
    return wv


@settings(SEEDED, max_examples=40)
@given(vectors(), st.sampled_from(["", ".gz", ".bz2", ".xz"]), st.sampled_from([0, 1 << 30]))
def test_saved_vectors_load_exactly(tmp_path_factory, wv, suffix, sep_limit):
    wv.save(path := tmp_path_factory.mktemp("saved") / f"v.kv{suffix}", sep_limit=sep_limit)
    loaded = load_vectors(path)
    assert loaded.index_to_key == wv.index_to_key
    assert loaded.vectors.tobytes() == wv.vectors.tobytes()


@settings(SEEDED, max_examples=100)
@given(vectors(), st.sampled_from(["v.txt", "v.bin", "v.txt.gz"]))
def test_exported_vectors_load_exactly_under_keys_without_spaces(tmp_path_factory, wv, name):
    wv.export(path := tmp_path_factory.mktemp("saved") / name)
    loaded = load_vectors(path)
    assert np.array_equal(loaded.vectors, wv.vectors)
    for loaded_key, key in zip(loaded.index_to_key, wv.index_to_key, strict=True):
        assert loaded_key.rstrip("_") == re.sub(r"[ \t\r\n]", "_", key).rstrip("_")


codes = st.sampled_from(["ICD9CM/428.0", "ICD9CM/V30.00", "a"]) | st.text('aé"\\/ 1', min_size=1)
visit = st.lists(codes.filter(str.strip), min_size=1, max_size=4)


@pytest.mark.keras
@settings(SEEDED, max_examples=8)
@given(
    st.lists(st.lists(visit, min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from(["default", "paper"]),
    st.sampled_from([None, [1.5, None, 70], ["F", "m", None]]),
    st.integers(1, 4),
)
def test_med2vec_round_trip_preserves_model(tmp_path_factory, patients, method, cells, size):
    patients = [*patients, [["a"]]]
    cells = cells and (cells * 4)[: sum(map(len, patients))]
    visits = Visits.from_sequences(patients, demographics=cells and pd.DataFrame({"x": cells}))
    options = {"grouper": lambda code: code[0], "definitions": {"a": "a cough", "z": "dry cough"}}
    model = Med2Vec.from_visits(visits, method=method, code_size=size, visit_size=3, **options)
    random = np.random.default_rng(size)
    for variable in model.trainable_weights:
        variable.assign(random.normal(size=variable.shape).astype(np.float32))
    model.save(path := tmp_path_factory.mktemp("saved") / "m.keras")
    loaded = Med2Vec.load(path)
    assert (loaded.settings, loaded.vocabulary) == (model.settings, model.vocabulary)
    assert all(map(np.array_equal, loaded.get_weights(), model.get_weights()))
    assert np.array_equal(loaded.encode(visits), model.encode(visits))
    wv = CodeVectors.load(path)
    assert wv.index_to_key == model.wv.index_to_key
    assert np.array_equal(wv.vectors, model.wv.vectors)
