"""The `evaluate` entry point and the `Result` that it returns."""

import inspect
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..formatting import format_html_table, format_text_table, to_json_types
from ..persistence.atomic import write_atomically
from ..persistence.class_names import PickledByName
from ..persistence.formats import check_format_version, translate_read_errors
from ..persistence.input_files import get_input_files, record_input_files
from ..registry import call_implementation, find_implementation

_FORMAT_VERSION = 1
#: The label of the scored model in tables that also list its baselines.
THIS_MODEL = "this model"


@dataclass(frozen=True)
class Result(PickledByName):
    """The scores of one evaluation, with their confidence intervals and baselines.

    Parameters
    ----------
    metrics
        Scores by name, the primary metric first.
    intervals
        95% confidence intervals for some of the `metrics`.
    details
        Counts and settings of the evaluation.
    baselines
        The results of other methods on the same task, by name.
    items
        Columns with one value per scored item, in a form that `pandas.DataFrame` accepts.
    evaluator
        The evaluator's name. `evaluate` sets it.

    Examples
    --------
    >>> print(Result(metrics={"auc": 0.8125}, intervals={"auc": (0.75, 0.875)}))
    auc  0.812  (0.750 to 0.875)
    """

    metrics: Mapping[str, float]
    _: KW_ONLY
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    baselines: Mapping[str, "Result"] = field(default_factory=dict)
    items: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    evaluator: str = field(default="", compare=False)

    def __str__(self) -> str:
        """Return the scores and details, then a comparison with the baselines."""
        scores = [(metric, self._format_score(metric)) for metric in self.metrics]
        details = [(name, str(value)) for name, value in self.details.items()]
        shared_metrics = [
            metric
            for metric in self.metrics
            if any(metric in baseline.metrics for baseline in self.baselines.values())
        ]
        tables = [format_text_table(scores + details)]
        if shared_metrics:
            rows = self._format_model_rows(shared_metrics, with_interval=False)
            tables.append(format_text_table([("", *shared_metrics), *rows]))
        return "\n\n".join(filter(None, tables))

    def _repr_html_(self) -> str:
        rows = self._format_model_rows(list(self.metrics), with_interval=True)
        scores = format_html_table(rows, header=["", *self.metrics], caption=self.evaluator)
        return scores + (format_html_table(self.details.items()) if self.details else "")

    def _format_score(self, metric: str, with_interval: bool = True) -> str:
        if metric not in self.metrics:
            return ""
        bounds = self.intervals.get(metric) if with_interval else None
        text = f"{self.metrics[metric]:.3f}"
        return f"{text}  ({bounds[0]:.3f} to {bounds[1]:.3f})" if bounds else text

    def _format_model_rows(self, metrics: list[str], with_interval: bool) -> list[tuple[str, ...]]:
        """Return one table row for the model and one for each baseline."""
        return [
            (name, *(result._format_score(metric, with_interval) for metric in metrics))
            for name, result in [(THIS_MODEL, self), *self.baselines.items()]
        ]

    def to_dict(self) -> dict[str, Any]:
        """Convert every field except `items` to JSON types.

        Returns
        -------
        dict
            The fields and a `format_version`. A score that is not finite becomes None.

        Examples
        --------
        >>> Result({"auc": 0.75, "f1": float("nan")}).to_dict()["metrics"]
        {'auc': 0.75, 'f1': None}
        """
        fields = {name: getattr(self, name) for name in ("metrics", "intervals", "details")}
        fields["baselines"] = {name: result.to_dict() for name, result in self.baselines.items()}
        header = {"format_version": _FORMAT_VERSION, "evaluator": self.evaluator}
        return {**header, **to_json_types(fields)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict` as JSON, which `load` and the report read.

        Parameters
        ----------
        path
            The output file.

        Raises
        ------
        InputError
            If `path` is a file that the evaluation read, or its directory does not exist.

        Examples
        --------
        >>> Result({"auc": 0.75}).save("result.json")
        """
        with write_atomically(path, get_input_files(self)) as staging_path:
            staging_path.write_text(json.dumps(self.to_dict(), indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Result":
        """Read a result that `save` or `gensim-clinical evaluate --json` wrote.

        Parameters
        ----------
        path
            The JSON file.

        Returns
        -------
        Result
            The saved result, with empty `items`.

        Raises
        ------
        InputError
            If the file is missing, is not a result, or has a newer format version.

        Examples
        --------
        >>> Result({"auc": 0.75}).save("result.json")
        >>> Result.load("result.json").metrics
        {'auc': 0.75}
        """
        with translate_read_errors(path, "result file"):
            return _parse_result(json.loads(Path(path).expanduser().read_bytes()))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `items` as CSV. Text that a spreadsheet would run as a formula is escaped.

        Parameters
        ----------
        path
            The output file.

        Raises
        ------
        InputError
            If `items` is empty, or `path` is a file that the evaluation read.

        Examples
        --------
        >>> Result({"auc": 0.75}, items={"term": ["gout"]}).to_csv("items.csv")
        >>> print(*Path("items.csv").read_text().split())
        "term" "gout"
        """
        from ..vectors.exports import write_csv

        if not len(self.items):
            raise InputError("this result has no items to write as CSV: save it as JSON")
        write_csv(path, self.items, get_input_files(self))


def _parse_result(saved: dict[str, Any]) -> Result:
    def parse_score(value: Any) -> float:
        return math.nan if value is None else float(value)

    check_format_version("result", saved["format_version"], _FORMAT_VERSION)
    return Result(
        {name: parse_score(value) for name, value in saved["metrics"].items()},
        intervals={
            name: (parse_score(lower), parse_score(upper))
            for name, (lower, upper) in saved["intervals"].items()
        },
        details=dict(saved["details"]),
        baselines={name: _parse_result(other) for name, other in saved["baselines"].items()},
        evaluator=str(saved["evaluator"]),
    )


def evaluate(
    name: str, model: Any, /, *, against: Mapping[str, Any] | None = None, **options: Any
) -> Result:
    """Score a model with a built-in or plugin evaluator.

    Parameters
    ----------
    name
        The evaluator: "similarity", "clustering", "neighbours", "linking", "caml", "next-visit",
        "outcome", "relatedness", or the name of a plugin's.
    model
        A `KeyedVectors`, a model with `.wv`, or the name of a baseline.
    against
        Other models by label. Each is scored with the same options and added to the result's
        `baselines`. An evaluator that has an `against` parameter receives them instead.
    **options
        The evaluator's parameters.

    Returns
    -------
    Result
        The scores. Its `save` and `to_csv` refuse to overwrite the evaluation's input files.

    Raises
    ------
    InputError
        If no evaluator has this name, or the model or an option is invalid.

    Examples
    --------
    >>> from gensim_clinical import Vectors
    >>> wv = Vectors(2)
    >>> wv.add_vectors(["fever", "pyrexia", "gout"], [[1, 0], [1, 0.1], [0, 1]])
    >>> pairs = [("Fever", "pyrexia", 9), ("fever", "gout", 1), ("gout", "pyrexia", 2)]
    >>> evaluate("similarity", wv, pairs=pairs).metrics["spearman"]
    1.0
    """
    if not isinstance(against, Mapping | None):
        raise InputError(f"against must map names to models, got a {type(against).__name__}")
    others = against or {}
    sources = list(_find_sources([model, *others.values(), *options.values()]))
    evaluator = find_implementation("clinical_evaluators", name)
    if others and "against" in inspect.signature(evaluator).parameters:
        options["against"], others = others, {}
    result = call_implementation("clinical_evaluators", name, model, **options)
    if not isinstance(result, Result):
        raise InputError(
            f"the evaluator {name!r} must return a Result, got {type(result).__name__}"
        )
    baselines = {label: evaluate(name, other, **options) for label, other in others.items()}
    combined = replace(result, evaluator=name, baselines={**result.baselines, **baselines})
    for recorded in combined, *combined.baselines.values():
        record_input_files(recorded, result, *sources)
    return combined


def _find_sources(arguments: Iterable[Any]) -> Iterator[Any]:
    """Yield the arguments and their list items, except strings that name no file."""
    for argument in arguments:
        for item in argument if isinstance(argument, list | tuple) else [argument]:
            # Path.is_file raises an error for text that is too long to be a path.
            if not isinstance(item, str) or os.path.isfile(os.path.expanduser(item)):  # noqa: PTH111, PTH113
                yield item
