"""Evaluators, which score vectors. They are registered through the plugin hook.

`terms`, `documents` and `visits` contain the evaluators, and `baselines` the methods that a model
is compared with. `result`, `statistics` and `lookup` are shared by all of them.
"""

from collections.abc import Callable, Mapping

from ..hooks import hookimpl
from .result import Result


@hookimpl
def clinical_evaluators() -> Mapping[str, Callable[..., Result]]:
    """Return the built-in evaluators by name."""
    from .documents.caml import evaluate_caml
    from .terms.clustering import evaluate_clustering
    from .terms.linking import evaluate_linking
    from .terms.neighbours import evaluate_neighbours
    from .terms.similarity import evaluate_similarity
    from .visits.next_visit import evaluate_next_visit
    from .visits.outcome import evaluate_outcome
    from .visits.relatedness import evaluate_relatedness

    return {
        "similarity": evaluate_similarity,
        "clustering": evaluate_clustering,
        "neighbours": evaluate_neighbours,
        "linking": evaluate_linking,
        "caml": evaluate_caml,
        "next-visit": evaluate_next_visit,
        "outcome": evaluate_outcome,
        "relatedness": evaluate_relatedness,
    }
