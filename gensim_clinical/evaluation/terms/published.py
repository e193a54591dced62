"""The published sets of rated pairs (Pakhomov et al. and Pedersen et al.; CC0), by name."""

import os
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...errors import InputError
from ...persistence.cache import get_cache_directory

HOST = "https://raw.githubusercontent.com"
_SIMVERB = "cambridgeltl/bio-simverb/6b1c98f8fdee9bedd27e9dd9c35ab5573caead74"
_BY_FIELD = "jjnunez11/MedicalEmbeddingsByField/cbb32af89e3493c8625aba8066cfd2e9afac95f2"
_CODER = "GanjinZero/CODER/b2f290f2027df806bd9be441fc2253ad169252d1"


class PublishedSet(NamedTuple):
    directory: str  # under GENSIM_CLINICAL_DATA/text
    url_path: str  # on HOST, pinned to a commit
    sha256: str


PUBLISHED_SETS = {
    "umnsrs-sim": PublishedSet(
        "umnsrs",
        f"{_SIMVERB}/wvlib/word-similarities/UMNSRS/UMNSRS-sim.txt",
        "9f34b16c5a1ff71ae6c2c1df5feebd8a4a13ea86d1c71535240b72264f700b4b",
    ),
    "umnsrs-rel": PublishedSet(
        "umnsrs",
        f"{_SIMVERB}/wvlib/word-similarities/UMNSRS/UMNSRS-rel.txt",
        "1e390173641000cfc5d139e902a716c76375b96909e3a3fa106c2938364d01f9",
    ),
    "umnsrs-sim-mod": PublishedSet(
        "umnsrs",
        f"{_BY_FIELD}/data/UMNSRS_similarity_mod449_word2vec.csv",
        "56c4ec47a4bd235ac8ea334ac6f3758a01e9782e7f8c1df2e0d3aa11abf6bc1f",
    ),
    "mayosrs": PublishedSet(
        "mayosrs",
        f"{_CODER}/test/mayosrs/data/MayoSRS.csv",
        "8d9b7a89dafa90e002fb6e16bcc4c8142d7bf903848344e154598d309ce52de7",
    ),
    "minimayosrs": PublishedSet(
        "mayosrs",
        f"{_CODER}/test/mayosrs/data/MiniMayoSRS.csv",
        "5a124b048d98141a334b7ec28f074ccf944315e9b38deb44708d247f37f042a4",
    ),
}


def resolve_source(source: Any) -> Any:
    """Return the verified file of the published set named `source`, or `source` unchanged."""
    if not isinstance(source, str) or Path(source).is_file():
        return source
    if source.lower() not in PUBLISHED_SETS:
        if source.replace("-", "").isalnum() and not Path(source).exists():
            raise InputError(f"{source!r} is neither a file nor one of {', '.join(PUBLISHED_SETS)}")
        return source
    import pooch

    directory, url_path, sha256 = PUBLISHED_SETS[source.lower()]
    name, data_directory = PurePosixPath(url_path).name, os.environ.get("GENSIM_CLINICAL_DATA")
    if data_directory and (local_copy := Path(data_directory, "text", directory, name)).is_file():
        if pooch.file_hash(local_copy) != sha256:
            raise InputError(
                f"{local_copy} is not the published file: pass its path to skip the checksum"
            )
        return local_copy
    url, cache_directory = f"{HOST}/{url_path}", get_cache_directory()
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=name, path=cache_directory))
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "its checksum is wrong"
        raise InputError(
            f"cannot download {url} to {cache_directory} ({cause}): "
            "copy the file there, or pass its path"
        ) from None
