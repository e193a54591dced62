import json
import shlex

import pytest

from gensim_clinical.cli import main


@pytest.fixture
def run_command(capsys):
    """Return a function that runs a command, asserts success and returns the JSON result."""

    def run_command(command_line):
        status = main([*shlex.split(command_line), "--json"])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out)

    return run_command


@pytest.fixture
def get_error(capsys):
    """Return a function that asserts a command fails before training, and returns its error."""

    def get_error(command_line):
        assert main(shlex.split(command_line)) == 2
        output = capsys.readouterr()
        assert not output.out
        assert "Training" not in output.err
        assert "Epoch" not in output.err
        last_line = output.err.splitlines()[-1]
        assert last_line.startswith("gensim-clinical: error: ")
        return last_line

    return get_error
