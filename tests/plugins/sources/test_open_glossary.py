import pytest

from gensim_clinical import Concept, Glossary, InputError, TermTokenizer, load_glossary
from gensim_clinical_plugins.sources import open_glossary


@pytest.fixture(scope="module")
def glossary():
    return load_glossary("open")


@pytest.mark.parametrize(
    ("query", "preferred_term"),
    [
        ("afib", "atrial fibrillation"),
        ("htn", "hypertensive disorder"),
        ("shortness of breath", "Dyspnea"),
        ("Lasix", "furosemide"),
        ("paracetamol", "acetaminophen"),
        ("creatinine", "creatinine"),
        ("CABG", "coronary artery bypass"),
        ("ICD9PROC/45.23", "Colonoscopy"),
        ("knee", "knee"),
        ("CF", "cystic fibrosis"),
    ],
)
def test_diseases_findings_drugs_procedures_and_anatomy_are_defined(
    glossary, query, preferred_term
):
    assert preferred_term in [concept.terms[0] for concept in glossary.concepts_for(query)]
    assert glossary.define(query)


def test_definitions_have_parents_actions_and_no_markup(glossary):
    assert "cardiac rhythm disease" in glossary.define("afib")
    assert "hypoglycemic agents" in glossary.define("metformin")
    assert "D-glucosamine" in glossary.define("heparin")


def test_equal_concepts_of_two_ontologies_share_definitions(glossary):
    (finding,), (disease,) = map(glossary.concepts_for, ["HP:0005110", "MONDO:0004981"])
    assert set(finding.definitions) == set(disease.definitions)


def test_ordinary_words_are_not_acronyms_of_diseases(glossary):
    tokenizer = TermTokenizer(glossary)
    tokens = tokenizer("PLAN: cold pad, pin, dress, arms")
    ids = [concept.id for token in tokens for concept in tokenizer.concepts(token)]
    assert not [id_ for id_ in ids if id_.startswith("MONDO:")]


def test_location_is_rejected():
    with pytest.raises(InputError, match="takes no location"):
        load_glossary("open", "terms.csv")


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Replace the vocabularies with one concept; return a list with an item per build."""
    builds = []

    def iter_vocabularies():
        builds.append(None)
        yield Glossary([Concept("X:1", "gout", "Urate.")])

    monkeypatch.setattr(open_glossary, "_iter_vocabularies", iter_vocabularies)
    monkeypatch.setenv("GENSIM_CLINICAL_CACHE", str(tmp_path / "cache"))
    return builds


def test_cache_is_reused_until_it_is_damaged_or_a_package_changes(builds, tmp_path, monkeypatch):
    assert list(load_glossary("open")) == list(load_glossary("open"))
    assert len(builds) == 1
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:20])
    assert load_glossary("open").define("gout") == "Urate."
    assert len(builds) == 2
    monkeypatch.setattr(open_glossary, "version", lambda package: "99")
    load_glossary("open")
    assert len(builds) == 3


def test_unwritable_cache_is_ignored(builds, tmp_path):
    (tmp_path / "cache").write_text("a file instead of a directory")
    assert load_glossary("open").define("gout") == "Urate."
