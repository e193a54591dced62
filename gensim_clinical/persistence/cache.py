"""The user's cache directory, for downloads and for results that can be recomputed."""

import os
from pathlib import Path

from platformdirs import user_cache_dir


def get_cache_directory() -> Path:
    """Return the directory of downloaded files and cached results.

    Returns
    -------
    Path
        The value of `GENSIM_CLINICAL_CACHE`, or else a directory in the platform's user cache.
        It may not exist yet.

    Examples
    --------
    >>> (get_cache_directory() / "unused").exists()
    False
    """
    directory = os.environ.get("GENSIM_CLINICAL_CACHE") or user_cache_dir("gensim-clinical")
    return Path(directory).expanduser()
