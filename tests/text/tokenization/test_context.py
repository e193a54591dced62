"""Negated and other-person mentions."""

import pickle
from pathlib import Path

import pytest

from gensim_clinical import TermTokenizer

TERMS = "rash|itch|chest pain|gout|migraine without aura|E. coli|family history"
GLOSSARY = dict.fromkeys(TERMS.split("|"), "Defined.")
FINDINGS = {"rash", "itch", "chest_pain", "gout", "migraine_without_aura", "e_coli"}
tokenizer = TermTokenizer(GLOSSARY)


def list_flagged_findings(text, flag):
    mentions = tokenizer.find_mentions(text)
    assert [mention.token for mention in mentions] == tokenizer(text)
    return [item.token for item in mentions if getattr(item, flag) and item.token in FINDINGS]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Denies rash, itch or chest pain. Gout.", "rash itch chest_pain"),
        ("Gout without rash", "rash"),
        ("She doesn't have gout", "gout"),
        ("Itch. Exam was negative for rash", "rash"),
        ("Negative for rash, positive for itch", "rash"),
        ("No rash but itch", "rash"),
        ("No rash; itch", "rash"),
        ("No rash, she has itch", "rash"),
        ("No rash\nItch\n- no gout\n- chest pain", "rash gout"),
        ("No rash or chest\npain or\r\nitch", "rash chest_pain itch"),
        ("Denies:\nRash", "rash"),
        ("No E. coli or rash", "e_coli rash"),
        ("Itch, gout was ruled out", "gout"),
        ("COVID-\n19. Gout-; HIV-; rash", ""),
        ("Rash is not seen", "rash"),
        ("Rash: no, itch: yes, gout: none", "rash gout"),
        ("Has gout and a negative scan", ""),
        ("Gout cannot be ruled out.", ""),
        ("No change in the rash. Not only itch", ""),
        ("Migraine without aura and rash", ""),
        ("Ruled out gout. Rash ruled out by biopsy. Itch not ruled out by exam", "gout rash"),
        ("Rash is no longer seen. Gout not identified on this study", "rash gout"),
        ("Denies:\n- rash\n- itch\nReports:\n- gout", "rash itch"),
        ("rash: no\nitch: yes", "rash"),
        ("Gout (no rash) and itch", "rash"),
        ("No rash, +itch. No gout, c/o chest pain", "rash gout"),
        ("No c/o rash, still has itch", "rash"),
        (
            "No rash since day 2. 3 days of itch. No gout on day 1; 2 days of chest pain",
            "rash gout",
        ),
        ("ROS: (-) rash (-) gout (+) itch, (-) chest pain", "rash gout chest_pain"),
        ("No mass over 1.5 cm or rash", "rash"),
        ("A man with no history presenting with gout", ""),
        (f"No {'word ' * 40} rash", ""),
    ],
)
def test_negation_scope(text, expected):
    assert list_flagged_findings(text, "is_negated") == expected.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Her father had gout. Rash.", "gout"),
        ("FAMILY HISTORY: gout, itch. Rash.", "gout itch"),
        ("Rash, and gout in a maternal aunt", "gout"),
        ("Sister has gout and the patient has itch", "gout"),
        ("FH: gout. Itch.\nPMH: rash", "gout itch"),
        ("FH: gout. Itch. OB-GYN HISTORY: rash", "gout itch"),
        ("FH: gout PMH: rash", "gout"),
        ("FH: 32 cm. Itch.\nPlan: rash", ""),
        ("FAMILY HISTORY\r\nGout\r\nItch\r\n\r\nRash", "gout itch"),
        ("Family history:\n- gout\n- itch\nRash today", "gout itch"),
        ("Family history:\nMother: well. Gout.\nItch\nExam: rash", "gout itch"),
        ("Family history: gout. The patient has itch. Plan: rest", "gout"),
        ("FH of gout. Itch (father). Rash", "gout itch"),
        ("A mother of two with gout. Daughter at bedside, rash overnight", ""),
        ("Mother reports rash. Brought by her son for itch. Mom denies gout.", ""),
    ],
)
def test_other_person_scope(text, expected):
    assert list_flagged_findings(text, "is_other_person") == expected.split()


def test_sections_keep_the_offsets_of_a_batch():
    texts = ["FH: gout. No itch.\nExam: rash", "", "Itch"]
    batch = tokenizer._tokenize_batch(texts, with_context=True)
    assert batch.offsets.tolist() == [0, 6, 6, 7]
    assert batch.contexts.tolist() == [0, 2, 2, 3, 0, 0, 0]


def test_decimal_point_in_a_term_gives_the_same_token():
    decimal_tokenizer = TermTokenizer({"type 1.5 diabetes": "Defined."})
    mentions = decimal_tokenizer.find_mentions("No type 1.5 diabetes")
    assert [mention.token for mention in mentions] == decimal_tokenizer("No type 1.5 diabetes")


def test_mention_can_have_both_flags():
    assert tokenizer.find_mentions("No family history of gout")[-1] == ("gout", True, True)


@pytest.mark.parametrize("options", [{"method": "paper"}, {"detect_context": False}])
def test_detection_can_be_disabled(options):
    loaded = pickle.loads(pickle.dumps(TermTokenizer(GLOSSARY, **options)))
    assert loaded.find_mentions("No gout")[-1] == ("gout", False, False)


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_formats_detect_no_context(version):
    path = Path(__file__).parents[2] / "saved" / f"tokenizer-{version}.pickle"
    assert not pickle.loads(path.read_bytes()).find_mentions("No fever")[-1].is_negated


def test_relative_at_the_end_of_a_sentence_does_not_affect_the_next():
    find_mentions = TermTokenizer({}).find_mentions
    flags = {
        mention.token: mention.is_other_person for mention in find_mentions("Gout, father. Rash")
    }
    assert (flags["gout"], flags["rash"]) == (True, False)
    assert find_mentions("Gout, father")[0].is_other_person
