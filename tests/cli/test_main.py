from importlib import metadata

import pytest

from gensim_clinical.cli import main


@pytest.mark.parametrize(
    ("command_line", "function_name"),
    [
        ("--traceback similar missing.model gout", "load_vectors"),
        ("similar missing.model gout --traceback", "load_vectors"),
        ("--traceback encode m.keras visits.csv --format mimc", "find_implementation"),
        ("evaluate --traceback similarity missing.model --pairs pairs.csv", "run_command"),
        ("train-visits missing.csv --out m.keras --traceback", "read_visits"),
    ],
)
def test_traceback_flag_replaces_the_one_line_error(
    command_line, function_name, get_error, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    message = get_error(command_line.replace("--traceback", "")).partition("error: ")[2]
    assert main(command_line.split()) == 2
    stderr = capsys.readouterr().err
    assert "Traceback (most recent call last):" in stderr
    assert f", in {function_name}\n" in stderr
    assert stderr.endswith(f"InputError: {message}\n")
    assert "gensim-clinical: error:" not in stderr


def test_version_is_printed(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"{metadata.version('gensim-clinical')}\n"


def test_unknown_command_is_rejected(get_error):
    assert "invalid choice: 'trian'" in get_error("trian")
