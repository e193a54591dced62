import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_directory():
    """Return the directory of real data, or skip the test if there is none."""
    directory = os.environ.get("GENSIM_CLINICAL_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("needs real data: set GENSIM_CLINICAL_DATA to its directory")
    return Path(directory)


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    """Replace the user's cache directory, in subprocesses too."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GENSIM_CLINICAL_CACHE", str(directory))
        yield directory
