import pytest

from gensim_clinical import Visits
from gensim_clinical.ehr.codes.crosswalk import Crosswalk
from gensim_clinical.ehr.codes.gems import load_gem
from gensim_clinical.ehr.data.statistics import VisitStatistics
from gensim_clinical.ehr.data.vocabulary import Vocabulary
from gensim_clinical.ehr.inference.code_vectors import build_composition_matrix

ICD9_COUNTS = {"401.1": 2, "401.9": 50, "250.00": 9, "250.01": 3, "585.3": 4, "786.09": 80}
ICD9_COUNTS |= {"786.04": 1, "493": 6, "780.01": 2}


def create_vocabulary(visits, **options):
    statistics = VisitStatistics.from_visits(Visits.from_sequences([visits]))
    defaults = {"grouper": "auto", "definitions": None, "beta": 10}
    return Vocabulary.from_statistics(statistics, **defaults | options)


def test_flags_define_scenarios_and_choice_lists():
    scenarios = load_gem("ICD10CM").scenarios
    assert scenarios["I10"] == [[["4010", "4011", "4019"]]]
    assert scenarios["I5023"] == [[["42823"]], [["42823"], ["4280"]]]
    assert scenarios["R402130"] == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ICD10CM/I10", ["401.9"]),  # the most frequent alternative
        ("icd-10-cm/e119", ["250.00"]),
        ("E11.9", ["250.00"]),
        ("ICD10/E11.9", ["250.00"]),  # WHO's edition
        ("ICD10CM/R65.21", ["785.52", "995.92"]),  # a combination of untrained codes
        ("ICD10CM/R06.3", ["786.04"]),  # its own entry, although 786.09 maps to it too
        ("ICD10CM/N18.31", ["585.3"]),  # newer than the mappings
        ("ICD10CM/E11", ["250.00"]),  # a category
        ("ICD10CM/J45.909", ["493"]),  # only the category is trained
        ("ICD10CM/R40.2130", []),  # no map, although its siblings have one
        ("ICD10CM/U07.1", []),
        ("ICD10CM/E1", []),
        ("N18.31", []),  # without a system, only a listed code is recognized
        ("ICD9CM/401.0", []),  # the model has no ICD-10 code
        ("ICD10PCS/E119", []),
    ],
)
def test_icd10_is_translated_for_an_icd9_model(code, expected):
    crosswalk = Crosswalk([f"ICD9CM/{key}" for key in ICD9_COUNTS], ICD9_COUNTS.values())
    assert crosswalk.translate_input(code) == [f"ICD9CM/{key}" for key in expected]


@pytest.mark.parametrize(
    ("trained", "code", "expected"),
    [
        (["ICD9CM/401.9"], "V27.0", []),  # a birth in ICD-9, and a collision in ICD-10
        (["ICD10CM/I10"], "E8889", []),  # E888.9 or E88.89
        (["ICD10CM/W19.XXXA"], "E888.9", ["ICD10CM/W19.XXXA"]),
        (["ICD10CM/I10"], "45.13", []),  # an endoscopy, not the poliomyelitis 045.13
        (["ICD10CM/I10", "CPT/99213"], "80053", []),  # a laboratory panel, not a skull fracture
        (["ICD10CM/I10", "CPT/99213"], "401.9", ["ICD10CM/I10"]),
        (["ICD10CM/I10", "871"], "470", []),  # the unprefixed codes are of an unknown system
        (["ICD9CM/401.9", "ATC/C03"], "N18", []),
        (["ICD9CM/428.0", "ICD9PROC/42.80", "ICD10CM/I50.9"], "4280", []),
    ],
)
def test_an_ambiguous_code_without_a_system_is_not_translated(trained, code, expected):
    assert Crosswalk(trained, [1] * len(trained)).translate_input(code) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ICD10CM/T40.411A", "965.09"),  # newer than the mappings
        ("ICD10CM/T40.411D", "V58.89"),
        ("ICD10/S72.0", "820.8"),  # WHO's edition has no seventh character
        ("ICD10CM/S72", "820.8"),
    ],
)
def test_an_unlisted_injury_keeps_its_type_of_encounter(code, expected):
    counts = {"V58.89": 90, "V54.13": 80, "965.09": 2, "820.8": 5}
    crosswalk = Crosswalk([f"ICD9CM/{key}" for key in counts], counts.values())
    assert crosswalk.translate_input(code) == [f"ICD9CM/{expected}"]


def test_trained_equivalents_include_both_editions_of_icd10():
    keys = ["ICD10CM/I10", "ICD10/I10"]
    assert Crosswalk(keys, [2, 1]).find_trained_equivalents("ICD9CM/401") == keys


def test_a_trained_code_of_the_opposite_mapping_replaces_an_untrained_entry():
    assert Crosswalk(["ICD10CM/I10"], [1]).translate_input("250.40") == ["ICD10CM/E11.29"]
    assert Crosswalk(["ICD10CM/E11.22"], [1]).translate_input("250.40") == ["ICD10CM/E11.22"]
    # E932.0 has no map, and is only the second part of combinations.
    assert Crosswalk(["ICD10CM/T38.0X5A"], [1]).translate_input("E9320") == ["ICD10CM/T38.0X5A"]


def test_combinations_expand_and_equivalents_merge_in_a_visit():
    vocabulary, _ = create_vocabulary([["ICD9CM/785.52", "ICD9CM/995.92", "ICD9CM/401.9"]])
    visits = Visits.from_sequences(
        [[["ICD10CM/R65.21", "ICD10CM/U07.1"], [], ["ICD10CM/I10", "ICD9CM/401.9"]]]
    )
    rows = vocabulary.encode_multi_hot(visits).tolil().rows
    assert [sorted(vocabulary.keys[i - 1] for i in row) for row in rows] == [
        ["ICD9CM/785.52", "ICD9CM/995.92"],
        [],
        ["ICD9CM/401.9"],
    ]
    expected = {"trained": 1, "described": 2, "unknown": 1, "empty_visits": 1}
    assert vocabulary.compute_coverage(visits) == expected
    assert vocabulary.count_codes(visits).sum() == 1


def test_a_trained_equivalent_takes_precedence_over_a_description():
    vocabulary, _ = create_vocabulary([["ICD9CM/428.0", "ICD10CM/I50.1"]], definitions="auto")
    assert {"ICD10CM/I50.9", "ICD10CM/I50.22"} <= set(vocabulary.unseen)
    assert vocabulary.get_ids("I50.9") == [vocabulary.get_id("428.0")]
    assert vocabulary.get_ids("I50.22") == [vocabulary.get_id("I50.22")]


MIXED_VISITS = [["ICD9CM/250.40", "ICD9CM/401.9"]] * 4 + [["ICD10CM/E11.22", "ICD10CM/I10"]] * 3
MIXED_VISITS += [["ICD10CM/E11.21"], ["ICD10CM/U07.1", "ICD9CM/486", "ICD9CM/311"]]


@pytest.mark.parametrize("definitions", [None, "auto"])
def test_equivalent_codes_share_rows_and_subdivisions_stay_distinct(definitions):
    vocabulary, composition = create_vocabulary(MIXED_VISITS, definitions=definitions)
    parts = composition.row_indices
    matrix = build_composition_matrix(parts, composition.weights, parts.max() + 1)
    codes = ["250.40", "E11.21", "E11.22", "401.9", "I10"]
    rows = dict(zip(codes, matrix[[*map(vocabulary.get_id, codes)]].toarray(), strict=True))
    assert rows["401.9"] == pytest.approx(rows["I10"], abs=0.05)
    assert all(rows[code][vocabulary.get_id(code) - 1] > 0 for code in codes)
    assert all(rows[code][vocabulary.get_id("250.40") - 1] > 0 for code in codes[:3])
    assert rows["E11.21"][vocabulary.get_id("E11.22") - 1] == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["CCS 98: Essential hypertension"] * 2),
        ({"grouper": {"ICD10CM/I10": "pressure"}}, ["pressure"] * 2),
        ({"grouper": "icd-category"}, ["ICD9CM/401", "ICD10CM/I10"]),
        ({"grouper": None}, ["ICD9CM/401.9", "ICD10CM/I10"]),
        (
            {"use_crosswalk": False},
            ["CCS 98: Essential hypertension", "CCSR CIR007: Essential hypertension"],
        ),
    ],
)
def test_equivalent_codes_share_their_targets(options, expected):
    vocabulary, _ = create_vocabulary(MIXED_VISITS, **options)
    groups = [vocabulary.groups[vocabulary.get_id(code) - 1] for code in ("401.9", "I10")]
    assert [vocabulary.targets[index] for (index,) in groups] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ICD10CM/E11", ["250.00", "250.40", "E11.22"]),
        ("E10", ["250.01"]),
        ("ICD9CM/250", ["250.00", "250.01", "250.40", "E11.22"]),
        ("401.9", ["I10"]),
        ("ICD10CM/J45.20", ["493"]),
        ("ICD10CM/C61", []),
    ],
)
def test_a_code_set_includes_equivalents(name, expected):
    codes = ["ICD9CM/250.00", "ICD9CM/250.01", "ICD9CM/250.40", "ICD9CM/493"]
    vocabulary, _ = create_vocabulary([codes, ["ICD10CM/E11.22", "ICD10CM/I10"]], grouper=None)
    assert vocabulary.code_sets.find_ids(name) == set(map(vocabulary.get_id, expected))
