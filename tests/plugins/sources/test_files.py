import pytest

from gensim_clinical import InputError, load_glossary


@pytest.mark.parametrize("source", ["obo", "umls", "table"])
def test_missing_location_is_rejected(source):
    with pytest.raises(InputError, match="location must be"):
        load_glossary(source)
