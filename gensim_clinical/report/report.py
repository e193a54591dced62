"""The `Report` class, which collects the data of the page."""

import os
from collections.abc import Iterable, Mapping
from html import escape
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ..ehr.codes.groupers import GrouperLike
from ..ehr.inference.code_vectors import CodeVectors
from ..ehr.inference.keras_file import get_model_name, read_config
from ..errors import check_minimum
from ..evaluation.lookup import get_keyed_vectors
from ..evaluation.result import Result
from ..formatting import to_json_types
from ..loading import is_keras_file, load_model, load_vectors
from ..persistence.atomic import write_atomically
from ..persistence.class_names import PickledByName
from ..persistence.input_files import get_input_files, record_input_files
from ..vectors.keyed_vectors import MIN_PATIENTS
from . import layout
from .entries import create_labels, select_entries
from .groups import assign_groups, build_legend, summarize_coordinates
from .page import render_page
from .scores import serialize_results

_NEIGHBOUR_COUNT = 10


class Report(PickledByName):
    """An HTML page with scores, calibration, losses, a searchable map, neighbours and coordinates.

    The page needs no network and no other file. In a notebook, a report displays itself.

    Parameters
    ----------
    model
        A model of any kind, any `KeyedVectors`, or the path of one.
    results
        Results of `evaluate`: one, an iterable, or a mapping from headings to results.
    title
        The page's heading; by default, derived from the model's class.
    grouper
        The grouper that colours the map; by default, the model's groups.
    min_patients
        Keys seen in fewer patients appear nowhere in the page. Nor do calibration bins with fewer
        patients, or with fewer than 11.
    max_keys
        The maximum number of keys to show. The most frequent are selected.

    Attributes
    ----------
    html : str
        The page.
    shown : int
        The number of keys in the page.
    left_out : dict
        The number of excluded keys, by reason.

    Raises
    ------
    InputError
        If `model` has no vectors, a result is not a `Result`, `grouper` has no group for any key,
        or `min_patients` or `max_keys` is out of range.

    Examples
    --------
    >>> from gensim_clinical import Report, Vectors
    >>> wv = Vectors(2)
    >>> wv.add_vectors(["fever", "pyrexia", "unused"], [[1, 0], [1, 0.1], [0, 0]])
    >>> report = Report(wv, min_patients=0)
    >>> report.shown, report.left_out
    (2, {'with a vector that is all zeros or not finite': 1})
    """

    def __init__(
        self,
        model: Any,
        results: Result | Iterable[Result] | Mapping[str, Result] = (),
        *,
        title: str | None = None,
        grouper: GrouperLike | None = None,
        min_patients: int = MIN_PATIENTS,
        max_keys: int = 50_000,
    ) -> None:
        check_minimum(1, max_keys=max_keys)
        check_minimum(0, min_patients=min_patients)
        record_input_files(self, model)
        scores = serialize_results(results, min_patients)
        model_type, wv, losses = _unpack_model(model)
        entries = select_entries(wv, min_patients, max_keys)
        labels = create_labels(wv, entries.keys)
        groups, is_clustered = assign_groups(wv, entries, labels, grouper)
        neighbours, cosines = layout.find_nearest_neighbours(entries.unit_vectors, _NEIGHBOUR_COUNT)
        points = layout.compute_layout(entries.unit_vectors, neighbours)
        has_coordinates = isinstance(wv, CodeVectors)

        self.shown, self.left_out = len(entries.keys), entries.excluded_counts
        self.html = render_page(
            {
                "title": str(title or f"{model_type} report"),
                "modelType": model_type,
                "keyType": entries.key_type,
                "vectorSize": int(wv.vector_size),
                "version": metadata.version("gensim-clinical"),
                "excludedCounts": entries.excluded_counts,
                "privacyWarning": entries.privacy_warning,
                "scores": scores,
                "losses": to_json_types(losses),
                **labels,
                "points": _quantize_values(points, 100_000),
                "neighbours": neighbours.tolist(),
                "cosines": _quantize_values(cosines, 1000),
                "groups": build_legend(groups, points) | {"clustered": is_clustered},
                "coordinates": summarize_coordinates(entries.vectors) if has_coordinates else [],
            }
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page atomically, so that a failure leaves an existing file intact.

        Parameters
        ----------
        path
            The HTML file to write.

        Raises
        ------
        InputError
            If `path` is not writable, or is a file that the model was read from.

        Examples
        --------
        >>> from gensim_clinical import Report, Vectors
        >>> wv = Vectors(2)
        >>> wv.add_vectors(["fever"], [[1, 0]])
        >>> Report(wv, min_patients=0).save("report.html")
        """
        with write_atomically(path, get_input_files(self)) as temporary_path:
            temporary_path.write_bytes(self.html.encode())

    def __repr__(self) -> str:
        return f"<Report of {self.shown:,} keys, {sum(self.left_out.values()):,} left out>"

    def _repr_html_(self) -> str:
        style = "width:100%;height:56rem;border:0"
        attributes = f"title='Report' sandbox='allow-scripts' style='{style}'"
        return f'<iframe {attributes} srcdoc="{escape(self.html)}"></iframe>'


def _unpack_model(model: Any) -> tuple[str, Any, dict[str, Any]]:
    """Return a model's class name, vectors and losses by epoch. A file is read without Keras."""
    if isinstance(model, str | os.PathLike):
        if is_keras_file(model):
            config = read_config(model)
            return get_model_name(config), load_vectors(model), config.get("epoch_losses", {})
        model = load_model(Path(model))
    wv = get_keyed_vectors(model)
    losses = getattr(model, "epoch_losses", {})
    losses = losses if isinstance(losses, Mapping) else {"loss": losses}
    return type(model).__name__, wv, {name: list(values) for name, values in losses.items()}


def _quantize_values(values: Any, scale: int) -> Any:
    """Scale and round to integers, whose JSON is a third of the size of floats."""
    return np.rint(values * scale).astype(int).tolist()
