import json

import pytest

from gensim_clinical import Concept, Glossary, InputError, Word2Vec, read_metamap

MMI = """Control options: fielded_mmi_output
n1|MMI|9.5|Pain|C3|[sosy]|["Pain"-tx-1-"pain"-noun-0]|TX|[40/4],[16/4]|C23
n1|MMI|8.1|Chest Pain|C2|[sosy]|["Chest pain"-tx-1-"chest pain"-noun-1]|TX|10/10|
n1|MMI|7.0|Fever, CTCAE|C9|[fndg]|["Fever"-tx-1-"Fever"-noun-0]|TX|0/5|
n1|MMI|3.0|Fever|C1|[sosy]|["Fever"-tx-1-"Pyrexia"-noun-0,"Fever"-tx-1-"Fever"-noun-0]|TX|50/7;0/5|
n1|AA|CP|chest pain|1|2|3|10|22:2
n2|MMI|5.0|Left arm|C4|[blor]|["Left arm"-tx-1-"left arm"-noun-0]|TX|0/4,11/3|
n2|MMI|4.0|Upper|C5|[spco]|["Upper"-tx-1-"upper"-adj-0]|TX|5/5|
"""


@pytest.fixture
def mmi_path(tmp_path):
    (tmp_path / "notes.mmi").write_text(MMI)
    return tmp_path / "notes.mmi"


def test_mmi_yields_longest_matches_in_text_order(mmi_path):
    corpus = read_metamap(mmi_path)
    assert list(corpus) == list(corpus) == [["C1", "C2", "C3", "C1"], ["C4", "C5"]]


def test_definitions_use_the_concepts_that_metamap_selected(mmi_path):
    corpus = read_metamap(mmi_path, emit="terms")
    assert list(corpus) == [["fever", "chest_pain", "pain", "pyrexia"], ["left_arm", "upper"]]
    glossary = corpus.definitions(
        Glossary([Concept("C1", "Hot", "Heat."), Concept("HP:2", "CP", "Ache.", codes="UMLS/C2")])
    )
    keys = ["pyrexia", "C1", "chest_pain", "pain"]
    assert [glossary.define(key) for key in keys] == ["Heat.", "Heat.", "Ache.", ""]


def test_json_after_a_command_line_is_parsed(tmp_path):
    def make_mapping(cui, score):
        candidate = {
            "CandidateScore": score,
            "CandidateCUI": cui,
            "CandidatePreferred": "Infarction",
            "MatchedWords": ["heart", "attack"],
            "ConceptPIs": [{"StartPos": "4", "Length": "12"}],
        }
        return {"MappingCandidates": [candidate]}

    phrases = [
        {"Mappings": []},
        {"Mappings": [make_mapping("C8", "-861"), make_mapping("C7", "-1000")]},
    ]
    output = json.dumps({"AllDocuments": [{"Document": {"Utterances": [{"Phrases": phrases}]}}]})
    (tmp_path / "notes.out").write_text(f"metamap16 --JSONn\n{output}\n{output}\n")
    assert list(read_metamap(tmp_path)) == [["C7"], ["C7"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MMI + 'n2|MMI|4.0|X|C5|[spco]|["X"-tx-1-"Zabriskie', "line 9"),
        ('[{"matchedtext": "Zabriskie', "not valid JSON"),
        ('{"name": "Zabriskie"}', "neither MetaMap's"),
        ("Mrs Zabriskie has a fever.", "neither fielded"),
    ],
)
def test_malformed_output_error_quotes_no_text(mmi_path, content, cause):
    mmi_path.write_text(content)
    with pytest.raises(InputError, match=cause) as error:
        list(read_metamap(mmi_path))
    assert "Zabriskie" not in str(error.value)
    assert error.value.__context__ is None


def test_real_output(data_directory):
    directory = data_directory / "formats/metamap"
    (from_mmi,) = read_metamap(directory / "metamaplite_fever.mmi", emit="terms")
    assert from_mmi[:3] == ["fever", "referred_to", "pyrexia"]
    assert [from_mmi] == list(read_metamap(directory / "metamaplite_fever.json", emit="terms"))
    (classic,) = read_metamap(directory / "metamap_anaphylaxis.mmi", emit="terms")
    assert classic[:4] == ["anaphylaxis", "anaphylaxis", "allergy", "anaphylactoid_reaction"]


def test_notes_with_the_default_id_are_separated(mmi_path):
    mmi_path.write_text(MMI.replace("n1|", "00000000|").replace("n2|", "00000000|"))
    assert list(read_metamap(mmi_path)) == [["C1", "C2", "C3", "C1"], ["C4", "C5"]]


@pytest.mark.parametrize(("score", "ending"), [("1,25", "|"), ("1.25", "||"), ("1.25", "|C08|")])
def test_metamaplite_scores_and_line_endings(mmi_path, score, ending):
    mmi_path.write_text(f'7|MMI|{score}|Rash|C1|[sosy]|"Rash"-text-0-"rash"-NN-0|text|3/4{ending}')
    assert list(read_metamap(mmi_path)) == [["C1"]]


def test_appended_runs_are_separate_notes(mmi_path):
    run = 'bin/metamap20 -N\nUSER|MMI|3.0|Rash|{}|[sosy]|["Rash"-tx-1-"rash"-noun-0]|TX|0/4|\n'
    mmi_path.write_text(run.format("C1") + run.format("C2"))
    assert list(read_metamap(mmi_path)) == [["C1"], ["C2"]]


def test_model_does_not_overwrite_metamap_output(mmi_path):
    model = Word2Vec(read_metamap(mmi_path), min_count=1, vector_size=4)
    with pytest.raises(InputError, match="overwrite an input"):
        model.save(mmi_path)


def test_metamaplite_json_values_are_converted_or_rejected(mmi_path):
    concept = {"cui": "C1", "preferredname": "Rash"}
    match = {"start": "3", "length": "4", "score": "0", "matchedtext": "rash"}
    mmi_path.write_text(json.dumps([{"evlist": [match | {"conceptinfo": concept}]}]))
    assert list(read_metamap(mmi_path)) == [["C1"]]
    mmi_path.write_text(mmi_path.read_text().replace('"rash"', "null"))
    with pytest.raises(InputError, match="JSON schema"):
        list(read_metamap(mmi_path))
