from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import CodeVectors, Result, Vectors, evaluate, read_visits


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = ["fever", "=pyrexia", "gout", "kuru"]
    for name, synonym_vector in ("good.kv", [1, 0.1]), ("bad.kv", [-1, 0.1]):
        wv = Vectors(2)
        wv.add_vectors(keys, [[1, 0], synonym_vector, [0, 1], [1, 1]])
        wv.expandos["patients"] = np.array([30, 20, 11, 10])
        wv.save(name)
    Path("pairs.csv").write_text("fever,=pyrexia,9\nfever,gout,1\ngout,=pyrexia,2\n")


SIMILARITY_COMMAND = "evaluate similarity good.kv --pairs pairs.csv"


def test_report_includes_the_results_of_evaluate(run_command):
    output = run_command(f"{SIMILARITY_COMMAND} --against bad.kv --out Rated.json")
    assert output["baselines"]["bad.kv"]["metrics"]["spearman"] < output["metrics"]["spearman"]
    assert Result.load("Rated.json").to_dict() == output
    result = run_command("report good.kv --results Rated.json --out r.html")
    assert (result["shown"], result["left_out"]) == (3, {"seen in fewer than 11 patients": 1})
    page = Path("r.html").read_text("utf-8")
    assert '"heading":"Rated"' in page
    assert '"name":"bad.kv"' in page
    assert "kuru" not in page
    assert run_command("report good.kv --out r.html --min-patients 0")["shown"] == 4


def test_items_are_written_to_csv_with_formulas_escaped(run_command):
    run_command(f"{SIMILARITY_COMMAND} --out items.csv")
    assert list(pd.read_csv("items.csv")["term2"]) == ["'=pyrexia", "gout", "'=pyrexia"]


def test_visit_evaluators_accept_reader_flags_and_baseline_names(run_command):
    rng = np.random.default_rng(0)
    codes = rng.choice(["428.0", "428.1", "250.00", "493.90", "486"], 600)
    frame = pd.DataFrame({"id": np.arange(600) // 3, "day": np.arange(600), "dx": codes})
    frame.assign(died=(codes == "486").astype(int)).to_csv("v.csv", index=False)
    columns = {"patient": "id", "time": "day", "codes": "dx", "system": "ICD9CM"}
    flags = "--visits v.csv " + " ".join(f"--{name} {value}" for name, value in columns.items())
    output = run_command(
        f"evaluate next-visit repeat {flags} --k 1 2 --grouper none --against one-hot"
    )
    options = {"visits": read_visits("v.csv", **columns), "k": [1, 2], "grouper": None}
    expected = evaluate("next-visit", "repeat", against={"one-hot": "one-hot"}, **options)
    assert output == expected.to_dict()
    assert run_command(f"evaluate outcome one-hot {flags} --outcome died")["metrics"]["auc"] == 1


def test_similar_suggests_codes_for_a_description(get_error):
    wv = CodeVectors(2)
    wv.add_vectors(["ICD9CM/428.0"], [[1, 0]])
    wv.descriptions = {"ICD9CM/428.0": "Heart failure"}
    wv.save("codes.kv")
    assert "did you mean ICD9CM/428.0 (Heart failure)?" in get_error("similar codes.kv heart")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{SIMILARITY_COMMAND} --out pairs.csv", "which is an input"),
        (f"{SIMILARITY_COMMAND} --out scores.txt", "must end in .json or .csv"),
        (f"{SIMILARITY_COMMAND} --against missing.kv", "no such file"),
        ("evaluate similarity --pairs pairs.csv good.kv", "files go before the flags"),
        ("evaluate next-visit svd", "required: --visits"),
        ("report good.kv --out r.pdf", "must end in .html"),
        ("report missing.keras --out r.html", "missing.keras"),
        ("report pairs.csv --out r.html", "neither a whole saved model"),
        ("report good.kv --out r.html --results pairs.csv", "not a valid result"),
        ("report good.kv --out r.html --results missing.json", "no such file: missing.json"),
        ("report good.kv --out r.html --grouper ccs", "has no group for any"),
        ("report good.kv --out r.html --min-patients many", "must be an integer"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_no_file(get_error, command_line, message):
    original_files = set(Path().iterdir())
    assert message in get_error(command_line)
    assert set(Path().iterdir()) == original_files
