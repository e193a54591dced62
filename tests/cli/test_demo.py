from pathlib import Path

from gensim_clinical import load_vectors
from gensim_clinical.datasets import simulate_notes


def test_the_demo_saves_both_models_and_finds_related_neighbours(run_command, tmp_path):
    result = run_command(f"demo --out {tmp_path}/new/demo")
    neighbours = {
        query: [row["key"] for row in rows] for query, rows in result["neighbours"].items()
    }
    assert result["unseen"].lower() not in " ".join(simulate_notes()).lower()
    assert {"gastrointestinal_hemorrhage", "melena", "vomiting"} & set(neighbours[result["unseen"]])
    assert {"asthma", "bronchospasm"} & set(neighbours["wheezing"])
    assert any(key.startswith("ICD9CM/428.") for key in neighbours["428.0"])
    assert result["outcome"]["details"]["held_out"].startswith("yes")
    assert result["outcome"]["baselines"]["predict_risk, no labels"]["metrics"]["auc"] > 0.6
    assert result["explanation"][-1]["code"] == "(empty history)"
    terms, codes = map(load_vectors, result["models"])
    assert "wheezing" in terms
    assert "428.0" in codes
    terms_page, visits_page = (Path(page).read_text("utf-8") for page in result["reports"])
    assert all(text in terms_page for text in ("simulated", '"name":"skip-gram"', '{"loss":['))
    assert all(text in visits_page for text in ("History2Vec", '"auc@16"', '"observed"'))
