"""Code vectors, which need no Keras to load or to query."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gensim import matutils
from numpy.typing import NDArray
from scipy import sparse

from ...errors import InputError
from ...persistence.formats import rename_keys
from ...persistence.gensim_format import WrongModelError
from ...persistence.input_files import record_input_files
from ...vectors.keyed_vectors import Vectors
from ..codes.crosswalk import Crosswalk
from ..codes.keys import CodeIndex, normalize_system, split_key
from ..data.vocabulary import Vocabulary
from .keras_file import read_code_table, read_config, translate_keras_errors


def build_composition_matrix(
    parts: NDArray[Any], shares: NDArray[np.float32], row_count: int
) -> sparse.csr_array:
    """Return the ids x table rows matrix, given each id's row indices and their weights."""
    offsets = np.arange(len(parts) + 1) * parts.shape[1]
    return sparse.csr_array((shares.ravel(), parts.ravel(), offsets), shape=(len(parts), row_count))


def compose_vectors(
    composition: sparse.csr_array, table: NDArray[np.float32], is_sparse: bool
) -> NDArray[np.float32]:
    """Return the vector of each row of `composition`, as `CodeTable.compose_vectors` does."""
    vectors: NDArray[np.float32] = composition @ table
    if is_sparse:
        vectors -= vectors.mean(axis=1, keepdims=True)
        np.maximum(vectors, 0, out=vectors)
    return vectors


def _list_query_keys(queries: Any) -> list[Any]:
    """Return the keys and indices in gensim's `positive` or `negative`, without the vectors."""
    if isinstance(queries, str | int | np.integer):
        return [queries]
    items = () if queries is None or isinstance(queries, np.ndarray) else queries
    keys = (item[0] if isinstance(item, tuple | list) else item for item in items)
    return [key for key in keys if not isinstance(key, np.ndarray)]


class CodeVectors(Vectors):
    """Non-negative code vectors, with the methods of gensim's `KeyedVectors`.

    Get them from a model's `wv`, or with `load`. A key may omit its dot, and its code system where
    that is unambiguous. An unseen code that has a description, or an equivalent in the other ICD
    revision, can be queried, but neighbors are always trained codes.

    Examples
    --------
    >>> wv = CodeVectors(2)
    >>> wv.add_vectors(["ICD9CM/428.0"], [[1, 0]])
    >>> wv["4280"].tolist()
    [1.0, 0.0]
    """

    #: Whether an unseen diagnosis gets the vector of its equivalents in the other ICD revision.
    use_crosswalk = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.descriptions: dict[str, str] = {}
        #: The groups that each code had in training; none for an ungrouped code.
        self.groups: dict[str, list[str]] = {}
        self.unseen: Sequence[str] = ()

    @classmethod
    def compose(
        cls,
        vocabulary: Vocabulary,
        table: NDArray[np.float32],
        parts: NDArray[Any],
        shares: NDArray[np.float32],
        is_sparse: bool,
    ) -> "CodeVectors":
        """Compose the vector of each code of a vocabulary from the rows of a table.

        Parameters
        ----------
        vocabulary
            A model's vocabulary.
        table
            The rows of the codes, followed by those of the description words.
        parts, shares
            For each id, the indices of its rows in `table` and their weights.
        is_sparse
            Whether each vector's mean is subtracted before it is clipped at 0.

        Returns
        -------
        CodeVectors
            The vectors of the trained codes.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> len(CodeVectors.compose(model.vocabulary, **model.code_table.to_arrays()))
        3
        """
        composition = build_composition_matrix(parts, shares, len(table))[1:]
        code_count = len(vocabulary.codes)
        wv = cls(table.shape[1])
        wv.vectors = np.maximum(compose_vectors(composition[:code_count], table, is_sparse), 0)
        wv.index_to_key = list(vocabulary.codes)
        wv.key_to_index = {code: index for index, code in enumerate(vocabulary.codes)}
        wv.next_index = code_count
        wv.expandos["count"] = np.array(vocabulary.counts)
        wv.expandos["patients"] = np.array(vocabulary.patients)
        if vocabulary.fitted:
            wv.expandos["fitted"] = np.array(vocabulary.fitted)
        wv.groups = {
            code: [name for target in targets if (name := vocabulary.targets[target]) != code]
            for code, targets in zip(vocabulary.codes, vocabulary.groups, strict=True)
        }
        wv.descriptions = dict(zip(vocabulary.codes, vocabulary.descriptions, strict=True))
        wv.unseen, wv.is_sparse = vocabulary.unseen, bool(is_sparse)
        wv.use_crosswalk = vocabulary.use_crosswalk
        wv.unseen_composition = composition[code_count:, code_count:]
        wv.word_vectors = table[code_count:].copy()
        return wv

    @classmethod
    def load(cls, fname: Any, *args: Any, **kwargs: Any) -> "CodeVectors":
        """Read code vectors without importing Keras.

        Parameters
        ----------
        fname
            A model's `.keras` file, or a file written by `save`.
        *args, **kwargs
            Passed to gensim's `load`.

        Returns
        -------
        CodeVectors
            The vectors.

        Raises
        ------
        InputError
            If the file is missing, damaged or contains no code vectors.

        Examples
        --------
        >>> CodeVectors(2).save("codes.kv")
        >>> CodeVectors.load("codes.kv").vector_size
        2
        """
        if Path(fname).suffix.lower() != ".keras":
            loaded: object = super().load(fname, *args, **kwargs)
            if not isinstance(loaded, CodeVectors):
                raise WrongModelError(
                    f"{fname} contains a {type(loaded).__name__}, not code vectors"
                )
            return loaded
        with translate_keras_errors(fname):
            vocabulary = Vocabulary.from_json(read_config(fname)["vocabulary"])
            wv = cls.compose(vocabulary, **read_code_table(fname))
        record_input_files(wv, fname)
        return wv

    def describe(self, key: str) -> str:
        """Return the description of a trained code.

        Parameters
        ----------
        key
            A code in any notation.

        Returns
        -------
        str
            The description, or "" if the code is unknown or has none.

        Examples
        --------
        >>> wv = CodeVectors(2)
        >>> wv.add_vectors(["ICD9CM/428.0"], [[1, 0]])
        >>> wv.descriptions["ICD9CM/428.0"] = "Congestive heart failure"
        >>> wv.describe("4280")
        'Congestive heart failure'
        """
        index = self.get_index(key, -1)
        return self.descriptions.get(self.index_to_key[index], "") if index >= 0 else ""

    def get_index(self, key: Any, default: int | None = None) -> int:
        if isinstance(key, str) and key not in self.key_to_index:
            matches = self._find_matches(key)
            if len(matches) > 1 and default is None:
                raise KeyError(f"{key!r} can mean any of {', '.join(matches)}")
            key = matches[0] if len(matches) == 1 else key
        return int(super().get_index(key, default))

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Any = None,
        *,
        system: str | Iterable[str] | None = None,
    ) -> Any:
        """Find the nearest trained codes by cosine. Unlisted parameters are those of gensim.

        Parameters
        ----------
        system
            The code system, or systems, of the results. The query can belong to any system.

        Returns
        -------
        list
            At most `topn` pairs of a key and its similarity, nearest first, without the queries.

        Raises
        ------
        InputError
            If no trained code belongs to `system`, or `system` is combined with `topn=None`.

        Examples
        --------
        >>> wv = CodeVectors(2)
        >>> wv.add_vectors(["ICD10CM/I50.9", "ICD10CM/I10", "ATC/C03"], [[1, 0], [1, 0], [0, 1]])
        >>> wv.most_similar("I50.9", system="ATC")
        [('ATC/C03', 0.0)]
        """
        clipping = clip_start, clip_end, restrict_vocab
        if system is None:
            return super().most_similar(positive, negative, topn, *clipping, indexer)
        if topn is None:
            raise InputError("topn must be an integer if system is given, got None")
        is_candidate = np.zeros(len(self), bool)
        for name in [system] if isinstance(system, str) else system:
            is_candidate[self._get_system_indices(name)] = True
        for key in (*_list_query_keys(positive), *_list_query_keys(negative)):
            if self.has_index_for(key):
                is_candidate[self.get_index(key)] = False
        similarities = super().most_similar(positive, negative, None, *clipping)
        start = 0 if restrict_vocab else clip_start
        offsets = np.flatnonzero(is_candidate[start:][: len(similarities)])
        nearest = offsets[matutils.argsort(similarities[offsets], topn, reverse=True)]
        return [(self.index_to_key[start + i], float(similarities[i])) for i in nearest]

    def __contains__(self, key: Any) -> bool:
        return self.has_index_for(key) or bool(self._find_sources(key))

    def get_vector(self, key: Any, norm: bool = False) -> NDArray[np.float32]:
        if self.has_index_for(key) or not (sources := self._find_sources(key)):
            return np.asarray(super().get_vector(key, norm))
        vector: NDArray[np.float32] = np.sum(list(map(self._compose_vector, sources)), axis=0)
        return vector / np.float32(np.linalg.norm(vector) or 1) if norm else vector

    def get_mean_vector(
        self, keys: Any, weights: Any = None, pre_normalize: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        keys = [
            self.get_vector(key, pre_normalize)
            if isinstance(key, str) and (key in self or self._find_matches(key))
            else key
            for key in keys
        ]
        return super().get_mean_vector(keys, weights, pre_normalize, *args, **kwargs)

    def add_vectors(
        self, keys: Any, weights: Any, extras: Any = None, replace: bool = False
    ) -> None:
        """As in gensim. With `replace`, as in assignment, a key can be in any notation."""
        if replace:
            keys = self._resolve_key(keys) if np.isscalar(keys) else [*map(self._resolve_key, keys)]
        super().add_vectors(keys, weights, extras, replace)

    def _resolve_key(self, key: Any) -> Any:
        """Return the canonical key of a trained or described code, and anything else unchanged."""
        if not isinstance(key, str) or key in self.key_to_index:
            return key
        if self._find_matches(key):
            return self.index_to_key[self.get_index(key)]
        return key if (index := self._find_unseen(key)) is None else self.unseen[index]

    def _find_matches(self, key: str) -> list[str]:
        """Return the trained codes that `key` can denote."""
        if vars(self).get("_trained_index", (-1,))[0] != len(self):
            self._trained_index = len(self), CodeIndex(self.index_to_key)
        return self._trained_index[1].find_candidates(key)

    def _find_unseen(self, key: Any) -> int | None:
        """Return the index of `key` in `unseen`, unless it can denote a trained code."""
        if not isinstance(key, str) or self._find_matches(key):
            return None
        return self._unseen_index.find_index(key)

    def _find_sources(self, key: Any) -> list[str]:
        """Return the keys whose vectors sum to that of an untrained `key`, as in `get_ids`."""
        if not isinstance(key, str) or self._find_matches(key):
            return []
        own_keys = [] if (index := self._find_unseen(key)) is None else [self.unseen[index]]
        equivalents = self._crosswalk.translate_input(own_keys[0] if own_keys else key)
        if own_keys and not any(map(self.has_index_for, equivalents)):
            return own_keys
        return [x for x in equivalents if self.has_index_for(x) or self._find_unseen(x) is not None]

    def _compose_vector(self, key: str) -> NDArray[np.float32]:
        """Return the vector of a trained code, or of an unseen one from its description."""
        if (index := self._find_unseen(key)) is None:
            return np.asarray(super().get_vector(key))
        vectors = compose_vectors(
            self.unseen_composition[[index]], self.word_vectors, self.is_sparse
        )
        return np.asarray(np.maximum(vectors[0], 0))

    def _get_system_indices(self, system: str) -> NDArray[np.intp]:
        """Return the indices of the keys of one code system."""
        keys, cache = self.index_to_key, vars(self).get("_system_cache")
        if cache is None or cache[0] is not keys or cache[1] != len(keys):
            indices = defaultdict(list)
            for index, key in enumerate(keys):
                indices[split_key(str(key))[0]].append(index)
            arrays = {name: np.array(values) for name, values in indices.items() if name}
            cache = self._system_cache = keys, len(keys), arrays
        if (name := normalize_system(system)) not in cache[2]:
            systems = ", ".join(sorted(cache[2])) or "none: their keys have no system prefix"
            raise InputError(f"system must be a system of these codes ({systems}), got {system!r}")
        return np.asarray(cache[2][name])

    @cached_property
    def _crosswalk(self) -> Crosswalk:
        if not self.use_crosswalk:
            return Crosswalk()
        # Keys that were added after training have no count.
        counts = [*self.expandos["count"].tolist(), *[0] * len(self)][: len(self)]
        return Crosswalk(map(str, self.index_to_key), counts)

    @cached_property
    def _unseen_index(self) -> CodeIndex:
        return CodeIndex(self.unseen)

    def __getstate__(self) -> dict[str, Any]:
        caches = ("_trained_index", "_unseen_index", "_system_cache", "_crosswalk")
        return {name: value for name, value in vars(self).items() if name not in caches}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Formats 1 and 2 have the attribute `unseen_recipes`.
        self.__dict__.update(rename_keys(state, unseen_recipes="unseen_composition"))
