"""Shared benchmark utilities: data location, timing and Markdown tables."""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType


def get_data_directory() -> Path:
    """Return the GENSIM_CLINICAL_DATA directory, or exit if it is not set."""
    directory = os.environ.get("GENSIM_CLINICAL_DATA")
    if not directory or not Path(directory).is_dir():
        sys.exit("this benchmark needs real data: set GENSIM_CLINICAL_DATA to its directory")
    return Path(directory)


def measure_best_times(
    jobs: Mapping[str, Callable[[], object]], *, rounds: int = 3
) -> dict[str, float]:
    """Return each job's minimum seconds. Jobs alternate so that load affects them equally."""
    best_seconds = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            best_seconds[name] = min(best_seconds[name], time_call(job)[1])
    return best_seconds


def time_call(function: Callable[[], object]) -> tuple[object, float]:
    """Return the result of `function` and its wall-clock seconds."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def run_in_subprocess(function: Callable[..., object], *arguments: object) -> object:
    """Call `function` in a new process to isolate its start-up time and peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def import_checkout(checkout: str | None) -> ModuleType:
    """Import gensim_clinical, from the directory `checkout` if given. Call it in a new process."""
    if checkout:
        sys.path[:0] = [checkout, str(Path(checkout, "plugins"))]
    package = import_module("gensim_clinical")
    if checkout and not Path(str(package.__file__)).resolve().is_relative_to(
        Path(checkout).resolve()
    ):
        sys.exit(f"gensim_clinical was imported from {package.__file__}, not from {checkout}")
    return package


class StageTimer:
    """Records the wall-clock seconds of consecutive stages."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._stage_start = time.perf_counter()

    def end_stage(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._stage_start = now - self._stage_start, now
        print(
            f"{stage}: {self.seconds[stage]:.1f} s, {get_peak_gigabytes():.2f} GB", file=sys.stderr
        )

    def get_metrics(self) -> dict[str, float]:
        """Return the stage times, total time and peak memory for `print_scaling_table`."""
        return {
            **{f"{stage} (s)": seconds for stage, seconds in self.seconds.items()},
            "Total (s)": sum(self.seconds.values()),
            "Peak memory (GB)": get_peak_gigabytes(),
        }


def print_scaling_table(
    paths: Mapping[int, Path],
    simulate: Callable[[Path, int], None],
    run: Callable[[Path], Mapping[str, float]],
    *,
    max_gigabytes: float,
) -> None:
    """Run a job on a file of each size. The time target is 1.1 times linear growth."""
    for size, path in paths.items():
        if not path.exists():
            run_in_subprocess(simulate, path, size)
    results = {size: run_in_subprocess(run, path) for size, path in paths.items()}
    smallest, largest = results[min(results)], results[max(results)]
    growth = {name: largest[name] / smallest[name] for name in smallest}
    targets = {
        "Total (s)": format_upper_bound(growth["Total (s)"], 1.1 * max(results) / min(results)),
        "Peak memory (GB)": format_upper_bound(
            max(result["Peak memory (GB)"] for result in results.values()), max_gigabytes
        ),
    }
    rows = (
        [name, *(result[name] for result in results.values()), growth[name], targets.get(name, "")]
        for name in smallest
    )
    print_table(["", *map(format_cell, results), "Growth", "Target"], rows)


def get_peak_gigabytes() -> float:
    """Return the peak resident memory of this process."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


def format_lower_bound(value: float, target: float) -> str:
    """Return a table cell that states whether `value >= target`."""
    return f"at least {target:g}: {'met' if value >= target else 'MISSED'}"


def format_upper_bound(value: float, target: float) -> str:
    """Return a table cell that states whether `value <= target`."""
    return f"at most {target:g}: {'met' if value <= target else 'MISSED'}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing after each row."""
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(map(format_cell, row)), "|", flush=True)
    print()


def print_comparison(
    title: str, metrics: Mapping[str, float], reference: Mapping[str, float] | None = None
) -> None:
    """Print `metrics`, and those of another checkout with their ratio to them."""
    if reference is None:
        print_table([title, "This checkout"], metrics.items())
        return
    rows = (
        [name, value, reference[name], reference[name] / value] for name, value in metrics.items()
    )
    print_table([title, "This checkout", "Reference", "Reference / this"], rows)


def format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
