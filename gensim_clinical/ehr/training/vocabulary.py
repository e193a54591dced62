"""Learning one vocabulary from the visits of all workers."""

from ...persistence.checkpoints import compute_digest
from ..codes.descriptions import CompositionWeights, Definitions
from ..codes.groupers import GrouperLike
from ..data.statistics import validate_visits
from ..data.visits import Visits
from ..data.vocabulary import Vocabulary
from .distribution import Distribution
from .forking import check_not_forked


def learn_vocabulary(
    distribution: Distribution,
    visits: Visits,
    *,
    grouper: GrouperLike | None,
    definitions: Definitions,
    beta: float,
    use_crosswalk: bool = True,
) -> tuple[Vocabulary, CompositionWeights]:
    """Return the vocabulary and the composition of its codes, identical on all workers."""
    check_not_forked()
    statistics = distribution.compute_statistics(validate_visits(visits))
    vocabulary, composition = Vocabulary.from_statistics(
        statistics, grouper=grouper, definitions=definitions, beta=beta, use_crosswalk=use_crosswalk
    )
    sizes = {
        "n_words": composition.word_weights.shape[1],
        "n_parts": composition.row_indices.shape[1],
    }
    distribution.check_consistency(
        "its vocabulary", lambda: describe_vocabulary(vocabulary) | sizes
    )
    return vocabulary, composition


def describe_vocabulary(vocabulary: Vocabulary) -> dict[str, str]:
    """Return digests of `vocabulary`. Checkpoints store the keys, so they cannot change."""
    return {
        "code counts": compute_digest(vocabulary.codes, vocabulary.counts),
        "groups": compute_digest(vocabulary.targets, vocabulary.groups),
        "definitions": compute_digest(vocabulary.descriptions, vocabulary.unseen),
        "demographics": compute_digest(vocabulary.demographics),
    }
