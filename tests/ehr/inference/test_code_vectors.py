import numpy as np
import pytest

from gensim_clinical import CodeVectors, InputError
from gensim_clinical.cli import main

KEYS = ["ICD10CM/I50.9", "ICD10CM/I10", "NDC/00054429725", "NDC/00002751001", "DRUG/digoxin"]


@pytest.fixture
def wv():
    wv = CodeVectors(2)
    wv.add_vectors(KEYS, [[1, 0], [9, 1], [1, 1], [0, 1], [2, 1]])
    return wv


@pytest.mark.parametrize(
    "query",
    [
        {"positive": "I50.9"},
        {"positive": "00054429725"},
        {"positive": np.array([1.0, 0.2])},
        {"positive": [("I10", 2.0), np.array([0.0, 1.0])], "negative": [KEYS[3]]},
        {"positive": "I50.9", "restrict_vocab": 3},
        {"positive": "I50.9", "clip_start": 3},
    ],
)
def test_system_filters_the_full_ranking(wv, query):
    expected = [pair for pair in wv.most_similar(**query) if pair[0].startswith("NDC/")]
    assert expected
    assert wv.most_similar(**query, system="ndc") == expected
    assert wv.most_similar(**query, topn=1, system="NDC") == expected[:1]


def test_several_systems_include_keys_that_are_added_later(wv):
    assert [key for key, _ in wv.most_similar("I10", system="DRUG")] == KEYS[4:]
    wv.add_vectors(["ATC/C03"], [[9, 1]])
    assert [key for key, _ in wv.most_similar("I10", system=["DRUG", "ATC"])] == [
        "ATC/C03",
        KEYS[4],
    ]


def test_invalid_arguments_are_named(wv):
    with pytest.raises(InputError, match=r"\(DRUG, ICD10CM, NDC\), got 'RXNORM'"):
        wv.most_similar("I10", system="RXNORM")
    with pytest.raises(InputError, match="topn must be an integer"):
        wv.most_similar("I10", topn=None, system="NDC")


def test_the_similar_command_takes_a_system(wv, tmp_path, capsys):
    wv.save(str(tmp_path / "codes.kv"))
    arguments = ["similar", str(tmp_path / "codes.kv"), "I50.9", "--system"]
    assert main([*arguments, "DRUG"]) == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:]] == KEYS[4:]
    assert main([*arguments, "CPT"]) != 0
    assert "(DRUG, ICD10CM, NDC), got 'CPT'" in capsys.readouterr().err
