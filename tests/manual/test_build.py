"""Builds the manual with warnings as errors, and checks the HTML output."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from sphinx.cmd.build import build_main

ROOT = Path(__file__).parents[2]
SITE = ROOT / "build" / "manual"

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:myst_parser")


@pytest.fixture(scope="module")
def site():
    options = ["--fail-on-warning", "--fresh-env", "--quiet"]
    assert build_main([*options, str(ROOT / "docs"), str(SITE)]) == 0
    return SITE


@pytest.mark.parametrize(
    "module", ["gensim_clinical", "gensim_clinical.datasets", "gensim_clinical.testing"]
)
def test_every_public_name_is_documented(module, site):
    page = (site / "reference" / "api.html").read_text("utf-8")
    documented = re.findall(r'<dt [^>]*id="([\w.]+)">(?:(?!</dt>).)*</dt>\s*<dd><p>', page, re.S)
    assert {f"{module}.{name}" for name in import_module(module).__all__} - set(documented) == set()


@pytest.mark.parametrize("index", ["README.md", "docs/benchmarks/index.md"])
def test_index_links_to_every_page(index):
    path = ROOT / index
    linked = {path.parent / link for link in re.findall(r"\]\(([^)#]+)", path.read_text("utf-8"))}
    directory = ROOT / "docs" if index == "README.md" else path.parent
    pages = set(directory.rglob("*.md"))
    if index == "README.md":
        pages -= set(directory.glob("benchmarks/*.md"))
    assert pages - linked == {directory / "index.md"}


def test_api_page_shows_type_annotations(site):
    page = (site / "reference" / "api.html").read_text("utf-8")
    signature = re.search(r'id="gensim_clinical.read_visits">(.*?)</dt>', page, re.S)[1]
    assert "sig-return-typehint" in signature


def test_pages_load_no_remote_resources(site):
    remote = re.compile(r"""(\bsrc=|<link [^>]*href=|url\(|@import )["']?(https?:)?//""")
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert site / "index.html" in files
    assert not [file.name for file in files if remote.search(file.read_text("utf-8"))]
