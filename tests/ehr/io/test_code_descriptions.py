import pickle
from dataclasses import replace

import pytest

from gensim_clinical import InputError, Visits
from gensim_clinical.ehr.data import disk_visits
from gensim_clinical.ehr.data.statistics import VisitStatistics
from gensim_clinical.ehr.data.vocabulary import Vocabulary

LABELS = "1,1,A,Gout\n2,1,A,Gout\n2,1,B,Acute gout\n"
EXPECTED = {"A": "Gout", "B": "Acute gout"}


@pytest.mark.parametrize("column", ["DESCRIPTION", "dx_name", "DX Desc", "long_title"])
def test_description_column_is_found_by_name(read_csv_text, column):
    assert read_csv_text(f"p,t,dx,{column}\n{LABELS}").descriptions == EXPECTED


def test_other_columns_are_read_only_if_named(read_csv_text):
    assert read_csv_text(f"p,t,dx,name\n{LABELS}").descriptions == {}
    assert read_csv_text(f"p,t,dx,name\n{LABELS}", descriptions="name").descriptions == EXPECTED
    with pytest.raises(InputError, match="requires one column"):
        read_csv_text("p,t,a,b,c\n1,1,A,B,C", codes=["a", "b"], descriptions="c")


def test_each_code_column_has_its_own_descriptions(read_csv_text):
    rows = "".join(f"{patient},1,4280,CHF,4019,HTN\n" for patient in "12")
    visits = read_csv_text(f"p,t,dx1,dx1_text,dx2,dx2_text\n{rows}", codes="dx*", system="ICD9CM")
    assert visits.descriptions == {"ICD9CM/428.0": "CHF", "ICD9CM/401.9": "HTN"}


@pytest.mark.parametrize("options", [{}, {"descriptions": "description"}])
def test_free_text_of_one_patient_is_ignored(read_csv_text, options):
    rows = "3,1,A,Roe's toe\n" * 3 + "4,1,C,Doe fell\n5,1,C,Poe fell\n"
    visits = read_csv_text(f"p,t,dx,description\n{LABELS}{rows}", **options)
    assert visits.descriptions == {"A": "Gout"}
    assert visits.remarks == {"codes without the description that only one patient has": 2}


def test_inferred_column_needs_evidence_of_constant_labels(read_csv_text):
    assert read_csv_text("p,t,dx,description\n1,1,A,Roe's toe\n1,2,A,Roe's toe").descriptions == {}


@pytest.mark.parametrize("max_size", [4, 100])
def test_descriptions_follow_their_codes(read_csv_text, monkeypatch, max_size):
    monkeypatch.setattr(disk_visits, "MAX_IN_MEMORY_SIZE", max_size)
    visits = read_csv_text(f"p,t,dx,description\n{LABELS}")
    assert isinstance(visits, disk_visits.DiskVisits) == (max_size == 4)
    assert pickle.loads(pickle.dumps(visits)).descriptions == EXPECTED
    assert [part.descriptions for part in visits.parts(1)] == [EXPECTED] * 2
    assert visits.select([0]).descriptions == {"A": "Gout"}
    assert visits.rename_codes({"B": "C"}).descriptions == {"A": "Gout", "C": "Acute gout"}
    first, second = (VisitStatistics.from_visits(visits.shard(index, 2)) for index in (0, 1))
    assert (first + VisitStatistics.from_json(second.to_json())).descriptions == EXPECTED


def learn_descriptions(statistics, definitions):
    vocabulary, composition = Vocabulary.from_statistics(
        statistics, grouper=None, definitions=definitions, beta=1
    )
    return dict(zip(vocabulary.codes, vocabulary.descriptions, strict=True)), composition


def test_vocabulary_composes_codes_from_their_names():
    statistics = VisitStatistics.from_visits(Visits.from_sequences([[["A"]], [["A", "B"]]]))
    statistics = replace(statistics, descriptions=EXPECTED)
    descriptions, composition = learn_descriptions(statistics, "auto")
    assert descriptions == EXPECTED
    assert (composition.word_weights @ composition.word_weights.T)[0, 1] > 0
    assert learn_descriptions(statistics, {"A": "Podagra"})[0] == EXPECTED | {"A": "Podagra"}
    assert learn_descriptions(statistics, None)[0] == {"A": "", "B": ""}


def test_vocabulary_omits_the_drug_name_of_one_patient():
    visits = Visits.from_sequences([[["DRUG/iron", "DRUG/roe's own"]] * 2, [["DRUG/iron", "A"]]])
    descriptions, _ = learn_descriptions(VisitStatistics.from_visits(visits), "auto")
    assert list(descriptions) == ["DRUG/iron", "A"]
