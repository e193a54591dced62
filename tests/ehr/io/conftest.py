import pytest

from gensim_clinical import read_visits


@pytest.fixture
def read_csv_text(tmp_path):
    """A function that reads visits from CSV text, by default with the columns p, t and dx."""

    def read(text, **options):
        (tmp_path / "v.csv").write_text(text, encoding="utf-8")
        defaults = {"patient": "p", "time": "t", "codes": "dx"}
        return read_visits(tmp_path / "v.csv", **defaults | options)

    return read
