"""Assigns the groups that colour the map, and finds the top codes of each coordinate."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ehr.codes.groupers import GrouperLike, as_grouper
from ..errors import InputError
from ..text.vectors.term_vectors import TermVectors
from .entries import Entries

_COLOUR_COUNT = 12  # --c0 to --c11 in page.css
_TOP_CODE_COUNT = 8
_MAX_CLUSTER_COUNT = 60
_MAX_KMEANS_SAMPLES = 5000


def assign_groups(
    wv: Any, entries: Entries, labels: dict[str, list[str]], grouper: GrouperLike | None
) -> tuple[list[str], bool]:
    """Return each key's first group (or ""), and whether the groups are k-means clusters.

    Clusters are used only if no key has a group.
    """
    if grouper is not None:
        groups = list(map(as_grouper(grouper), entries.keys))
        if groups and not any(groups):
            raise InputError(f"grouper has no group for any of {len(groups):,} {entries.key_type}s")
    elif isinstance(wv, TermVectors):
        groups = [
            [name for concept in wv.tokenizer.concepts(key) for name in concept.semantic_types]
            for key in entries.keys
        ]
    else:
        groups = [getattr(wv, "groups", {}).get(key, ()) for key in entries.keys]
    if groups and not any(groups):
        return _assign_clusters(entries.unit_vectors, labels), True
    return [names[0] if names else "" for names in groups], False


def _assign_clusters(vectors: NDArray[np.float32], labels: dict[str, list[str]]) -> list[str]:
    """Return each key's k-means cluster, named after frequent keys near its centroid."""
    from sklearn.cluster import KMeans

    cluster_count = int(min(1.3 * len(vectors) ** 0.5, _MAX_CLUSTER_COUNT))
    sample = vectors[:: len(vectors) // _MAX_KMEANS_SAMPLES + 1]
    with warnings.catch_warnings(action="ignore"):  # duplicate vectors yield fewer clusters
        kmeans = KMeans(cluster_count, n_init=3, random_state=0).fit(sample)
    distances = kmeans.transform(vectors)
    clusters, distances = distances.argmin(axis=1), distances.min(axis=1)
    names = {}
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        central_rows = members[distances[members] <= np.median(distances[members])]
        rows = sorted(central_rows, key=lambda row: not labels["definitions"][row])
        names[cluster] = ", ".join(labels["names"][row] for row in rows[:3])
    return [names[cluster] for cluster in clusters]


def build_legend(groups: Sequence[str], points: NDArray[np.float32]) -> dict[str, Any]:
    """Return the group names by descending size, their colours, and each key's group index or -1.

    Colours repeat, so each group takes the colour whose nearest existing use is farthest away.
    """
    names = [name for name, _ in Counter(filter(None, groups)).most_common()]
    name_to_index = {name: index for index, name in enumerate(names)}
    indices = np.array([name_to_index.get(name, -1) for name in groups], int)
    centres = np.zeros((len(names), 2))
    colours = np.zeros(len(names), int)
    for index in range(len(names)):
        centres[index] = np.median(points[indices == index], axis=0)
        distances = np.hypot(*(centres[:index] - centres[index]).T)
        min_distances = np.full(_COLOUR_COUNT, np.inf)
        np.minimum.at(min_distances, colours[:index], distances)
        colours[index] = min_distances.argmax()
    return {"names": names, "colours": colours.tolist(), "indices": indices.tolist()}


def summarize_coordinates(vectors: NDArray[np.float32]) -> list[dict[str, Any]]:
    """Return each coordinate's largest positive values, their rows, and its positive count."""
    summaries = []
    for column in vectors.T:
        rows = np.argsort(-column, kind="stable")[:_TOP_CODE_COUNT]
        rows = rows[column[rows] > 0]
        values = [float(f"{value:.3g}") for value in column[rows]]
        count = int((column > 0).sum())
        summaries.append({"rows": rows.tolist(), "values": values, "positiveCount": count})
    return summaries
