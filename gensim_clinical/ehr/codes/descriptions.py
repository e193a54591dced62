"""Lookup of code descriptions, and composition of code vectors from their words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...errors import InputError
from ...glossary.glossary import Concept, Glossary
from ...glossary.loading import read_source
from ...glossary.normalization import split_content_words
from ...vectors.composition import (
    compute_own_weights,
    count_words,
    get_row_indices,
    keep_largest_weights,
    weigh_word_counts,
)
from .code_concepts import CodeConcepts, DescriptionTable
from .crosswalk import Crosswalk
from .description_words import extract_stems
from .keys import CodeIndex, code_key, get_icd10cm_code, split_key
from .stem_counts import count_stems

Definitions = Glossary | str | Mapping[str, str] | None

_ICD_SYSTEMS = {"ICD9CM", "ICD9PROC", "ICD10CM", "ICD10PCS"}
_MAX_WORDS_PER_CODE = 8
#: The limits for a code that shares rows with its equivalents. They bound the cost of a step.
_MAX_SHARED_WORDS, _MAX_SHARED_ROWS = 10, 4
_MAX_DESCRIPTION_LENGTH = 200


@dataclass(frozen=True)
class CompositionWeights:
    """Code `i` is the sum over `k` of `weights[i, k]` times table row `row_indices[i, k]`.

    Code 0 is padding. The table has a row for each trained code, then one for each word.
    """

    row_indices: NDArray[np.int32]
    weights: NDArray[np.float32]
    #: Trained codes x words: each word's weight in the code's description.
    word_weights: sparse.csr_array


def find_concepts(codes: Sequence[str], definitions: Definitions) -> CodeConcepts:
    """Return the concepts of `codes`, and of other codes of their systems in `definitions`."""
    systems = {split_key(code)[0] for code in codes}
    if hasattr(definitions, "to_dict") and hasattr(definitions, "dtype"):  # a pandas series
        definitions = cast(Any, definitions).to_dict()
    # WHO's edition is not bundled, and shares most of its codes with ICD-10-CM.
    icd_systems = _ICD_SYSTEMS & {"ICD10CM" if name == "ICD10WHO" else name for name in systems}
    if definitions is None or (definitions == "auto" and not icd_systems):
        return CodeConcepts()
    named_systems = set(filter(None, systems))
    if definitions in ("auto", "icd"):
        # Load only the systems in use. An empty list, as for unprefixed codes, loads them all.
        table = read_source("icd", None, {"system": sorted(icd_systems)})
        concepts = _match_table(codes, named_systems, cast(DescriptionTable, table))
    else:
        concepts = _match_glossary(codes, named_systems, definitions)
    if definitions != "auto" and not any(concepts.constructed.get(code) for code in codes):
        raise InputError(
            f"definitions describes none of the {len(codes):,} codes: "
            "check that both use the same code system"
        )
    return concepts


def _match_table(codes: Sequence[str], systems: set[str], table: DescriptionTable) -> CodeConcepts:
    indices = dict(zip(table.keys, range(len(table.keys)), strict=True))
    concepts, matched_keys = {}, set(codes)
    unprefixed_index = CodeIndex(() if all(split_key(code)[0] for code in codes) else table.keys)
    for code in codes:
        key = code_key(code)
        if (index := None if split_key(key)[0] else unprefixed_index.find_index(code)) is not None:
            key = table.keys[index]
        if match := next(filter(indices.__contains__, [key, *_iterate_icd10_lineage(key)]), None):
            concepts[code] = [table.get_concept(indices[match])]
        matched_keys.add(key)
    prefixes = tuple(f"{system}/" for system in systems)
    for key in matched_keys.union([key for key in table.keys if not key.startswith(prefixes)]):
        indices.pop(key, None)
    return CodeConcepts(concepts, table, indices)


def _match_glossary(
    codes: Sequence[str], systems: set[str], definitions: Glossary | str | Mapping[str, str]
) -> CodeConcepts:
    glossary = Glossary.of(definitions)
    concepts_by_key: dict[str, list[Concept]] = {}
    for concept in glossary:
        for key in concept.codes or [concept.id]:
            concepts_by_key.setdefault(key, []).append(concept)
    keys, code_index = list(concepts_by_key), CodeIndex(concepts_by_key)
    concepts, matched_keys = {}, set()
    for code in codes:
        if (key_index := code_index.find_index(code)) is not None:
            concepts[code] = concepts_by_key[keys[key_index]]
            matched_keys.add(keys[key_index])
        elif not split_key(code)[0] and not isinstance(definitions, str):
            concepts[code] = list(glossary.concepts_for(code))
    # Every key of a mapping is a code, whereas a glossary also has concepts that are not.
    for key in keys:
        if key not in matched_keys and (
            isinstance(definitions, Mapping) or split_key(key)[0] in systems
        ):
            concepts.setdefault(key, concepts_by_key[key])
    return CodeConcepts(concepts)


def merge_names(
    codes: Sequence[str],
    names: Mapping[str, str],
    concepts: Mapping[str, Sequence[Concept]],
    definitions: Definitions,
) -> dict[str, list[Concept]]:
    """Return new concepts for the `codes` that have a name in the source files.

    A name precedes the bundled description, and never replaces one that the caller passed.
    """
    merged = {}
    for code in codes if definitions is not None else ():
        name, existing = " ".join(names.get(code, "").split()), concepts.get(code, ())
        is_replaceable = not existing or definitions == "auto"
        if name and is_replaceable and name != format_description(code, existing):
            merged[code] = [Concept(code, [name]), *existing]
    return merged


def _iterate_icd10_lineage(key: str) -> Iterator[str]:
    """Yield the keys that can describe an ICD-10 code: its own, then its ancestors'.

    ICD-10 gains codes every year, so a valid code may be missing from the bundled release.
    """
    system, code = split_key(code_key(key))
    if system == "ICD10WHO":
        system, code = "ICD10CM", get_icd10cm_code(code_key(key))
    if system in ("ICD10CM", "ICD10PCS"):
        yield from (code_key(code[:end], system) for end in range(len(code), 2, -1))


def format_description(code: str, concepts: Sequence[Concept]) -> str:
    """Return the code's name, or else its definitions, truncated for display."""
    names = [term for concept in concepts for term in concept.terms if term != code]
    definitions = [text for concept in concepts for text in concept.definitions]
    text = names[0] if names and names[0] != concepts[0].id else "; ".join(definitions)
    is_category = not names and len(definitions) > 1 and concepts[0].id in concepts[0].codes
    if is_category:  # its definitions are those of its descendants
        text = f"{_find_common_words(definitions)} Includes: {text}".lstrip()
    return (
        text
        if len(text) <= _MAX_DESCRIPTION_LENGTH
        else text[: _MAX_DESCRIPTION_LENGTH - 3] + "..."
    )


def _find_common_words(texts: Sequence[str]) -> str:
    """Return the words that all `texts` share as a sentence, or "" if they are stop words."""
    word_lists = [re.findall(r"[\w'-]+", text) for text in texts]
    common = set.intersection(*({word.lower() for word in words} for words in word_lists))
    words = list(dict.fromkeys(word for word in min(word_lists, key=len) if word.lower() in common))
    content_indices = [index for index, word in enumerate(words) if split_content_words(word)]
    if not content_indices:
        return ""
    end = max(content_indices[-1:] + [i for i, word in enumerate(words) if word.isdigit()])
    text = " ".join(words[content_indices[0] : end + 1])
    return f"{text[0].upper()}{text[1:]}."


def build_composition(
    codes: Sequence[str],
    counts: NDArray[np.int64],
    concepts: CodeConcepts,
    beta: float,
    crosswalk: Crosswalk | None = None,
) -> tuple[CompositionWeights, list[str]]:
    """Return weights for `codes` and for unseen codes with words in common, and the latter.

    If `crosswalk` has both ICD revisions, equivalent codes share their rows and their words.
    """
    unseen, weights = _weigh_words(codes, concepts if beta else CodeConcepts())
    code_count, id_count = len(codes), len(codes) + len(unseen)
    code_weights = sparse.eye_array(id_count, code_count, dtype=np.float32, format="csr")
    counts = np.pad(counts, (0, len(unseen)))
    if mixtures := crosswalk.compute_mixtures(codes) if crosswalk else {}:
        mixing = _build_mixing_matrix([*codes, *unseen], mixtures)
        weights = _scale_rows(keep_largest_weights(mixing @ weights, _MAX_SHARED_WORDS), 2)
        # A code always keeps its own row, which distinguishes it from others of one equivalent.
        own_rows = mixing[:, :code_count] * code_weights
        other_rows = keep_largest_weights(mixing[:, :code_count] - own_rows, _MAX_SHARED_ROWS - 1)
        code_weights = _scale_rows(own_rows + other_rows, 1)
        counts = code_weights @ counts[:code_count]
    own_weights = compute_own_weights(counts, weights, beta)[:, None]
    matrix = sparse.hstack([code_weights * own_weights, weights * (1 - own_weights)], format="csr")
    matrix.eliminate_zeros()

    rows = get_row_indices(matrix)
    columns = np.arange(matrix.nnz) - matrix.indptr[rows]
    parts = np.zeros((id_count + 1, columns.max() + 1), np.int32)
    shares = np.zeros(parts.shape, np.float32)
    parts[rows + 1, columns], shares[rows + 1, columns] = matrix.indices, matrix.data
    return CompositionWeights(parts, shares, weights[:code_count]), unseen


def _weigh_words(
    codes: Sequence[str], concepts: CodeConcepts
) -> tuple[list[str], sparse.csr_array]:
    """Return the unseen codes that have words of `codes`, and the word weights of both."""
    keys = list(dict.fromkeys([*codes, *concepts.constructed]))
    # A category repeats the descriptions of its descendants, so tokenize each text once.
    texts, text_counts = count_words(_get_texts(concepts.get(key, ())) for key in keys)
    stems, word_counts = count_words(map(extract_stems, texts))
    trained_counts = text_counts[: len(codes)] @ word_counts
    columns, weights = weigh_word_counts(trained_counts, top=_MAX_WORDS_PER_CODE)
    word_counts = text_counts @ word_counts[:, columns]
    if (table := concepts.table) is not None:
        keys += concepts.table_indices
        table_counts = count_stems(table.texts, [stems[column] for column in columns])
        definitions = table.definitions[np.fromiter(concepts.table_indices.values(), np.intp)]
        word_counts = sparse.vstack([word_counts, definitions @ table_counts], format="csr")
    unseen_rows = len(codes) + np.flatnonzero(np.diff(word_counts.indptr)[len(codes) :])
    if len(unseen_rows):
        word_counts = word_counts[np.append(np.arange(len(codes)), unseen_rows)]
        weights = weigh_word_counts(word_counts, top=_MAX_WORDS_PER_CODE)[1]
    # Rows are L2-normalized, so that description length has no effect.
    return [keys[row] for row in unseen_rows.tolist()], _scale_rows(weights, 2)


def _build_mixing_matrix(
    keys: Sequence[str], mixtures: Mapping[str, Mapping[str, float]]
) -> sparse.csr_array:
    """Return the keys x keys matrix of `mixtures`, with an identity row for any other key."""
    indices = {key: index for index, key in enumerate(keys)}
    entries = [
        (weight, row, indices[member])
        for row, key in enumerate(keys)
        for member, weight in mixtures.get(key, {key: 1}).items()
        if member in indices
    ]
    weights, *coordinates = zip(*entries, strict=True)
    return sparse.csr_array((weights, coordinates), shape=(len(keys), len(keys)), dtype=np.float32)


def _scale_rows(matrix: sparse.csr_array, order: int) -> sparse.csr_array:
    """Scale each non-empty row of `matrix` in place to an L1 or L2 norm of 1."""
    matrix.data /= ((matrix**order).sum(axis=1) ** (1 / order))[get_row_indices(matrix)]
    return matrix


def _get_texts(concepts: Sequence[Concept]) -> list[str]:
    return [text for concept in concepts for text in concept.definitions or concept.terms[:1]]
