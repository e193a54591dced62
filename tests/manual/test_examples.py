"""Runs the examples of the manual and the README. docs/development.md gives the rules."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

from gensim_clinical.cli import main

from .samples import write_samples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SKIP_MARKER = re.compile(r"<!-- not run: \S.* -->\n")
NON_EXECUTABLE_LANGUAGES = {"text", "json", "toml", "{toctree}", "{include}", "{eval-rst}"}
PLAIN_COMMAND = re.compile(r"gensim-clinical [^|&;<>$`*~]*")


def run_python(code, location, namespace):
    path, line = location
    exec(compile("\n" * line + code, str(path), "exec"), namespace)


def run_shell(code, location, namespace):
    lines = [line for line in code.replace("\\\n", " ").splitlines() if line[:1] not in ("", "#")]
    if not all(map(PLAIN_COMMAND.fullmatch, lines)):
        subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
        return
    for line in lines:
        try:
            status = main(shlex.split(line, comments=True)[1:])
        except SystemExit as exit_error:  # raised by --help
            status = exit_error.code
        assert status == 0, "{}:{}: {}".format(*location, line)


RUNNERS = {"python": run_python, "sh": run_shell}


def find_examples(page):
    """Return the executable code blocks, including unknown languages, which run_page rejects."""
    tokens = [Token("start", "", 0), *MarkdownIt().parse(page.read_text("utf-8"))]
    return [
        block
        for previous, block in pairwise(tokens)
        if block.type in ("fence", "code_block")
        and block.info.partition(" ")[0] not in NON_EXECUTABLE_LANGUAGES
        and not SKIP_MARKER.fullmatch(previous.content)
    ]


def run_page(page, namespace):
    for block in find_examples(page):
        location = page, block.map[0] + 1
        assert block.info in RUNNERS, "{}:{}: mark this block python, sh or text".format(*location)
        RUNNERS[block.info](block.content, location, namespace)


@pytest.fixture(scope="session")
def sample_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_samples()
    return directory


@pytest.mark.parametrize(
    "page", list(filter(find_examples, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_page_examples_run(page, request, tmp_path, monkeypatch):
    if page.name != "tutorial.md":
        shutil.copytree(request.getfixturevalue("sample_directory"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GENSIM_CLINICAL_DATA", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = ModuleType("__main__")  # as in a notebook, so functions are pickled by value
    monkeypatch.setitem(sys.modules, script.__name__, script)
    run_page(page, vars(script))


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("```python\nundefined\n```", NameError),
        ("- In a list:\n\n  ```python\n  undefined\n  ```", NameError),
        ("<!-- not run: -->\n```python\nundefined\n```", NameError),
        ("```sh\ngensim-clinical plugins no-such-name\n```", AssertionError),
        ("```sh\ngensim-clinical --no-such-flag\n```", AssertionError),
        ("```sh\nfalse | cat\ntrue\n```", subprocess.CalledProcessError),
        ("```bash\ntrue\n```", AssertionError),
    ],
)
def test_broken_example_raises(block, error, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- not run: a reason -->\n```python\n1 / 0\n```\n\n{block}\n")
    with pytest.raises(error):
        run_page(page, {})
