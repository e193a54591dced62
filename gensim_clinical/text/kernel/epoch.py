"""Scheduling the chunks of one epoch on several threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...segments import compute_offsets
from .chunk import ChunkResult, CorpusChunk, KernelSettings, Workspace, train_chunk
from .outputs import OutputLayer
from .shared_table import MergePolicy
from .simd import VectorType
from .window import InputLayer

_MIN_CHUNK_LENGTH = 1000
_MAX_BATCH_SIZE = 13  # the words in three consecutive windows of gensim's default size
# The limit on the learning rate times the batch size, above which shared output rows overshoot.
_MAX_BATCH_UPDATE = 0.33
_TOKENS_PER_LOCAL_ROW = 40  # rarer rows are updated too seldom per chunk to be worth copying
_MAX_MERGE_INTERVAL = 32  # longer intervals save little time, and slow the convergence
_LOCAL_ROWS_PER_MERGE_INTERVAL = 128  # with frequent merges, a copy helps only the busiest rows
# The limit on the learning rate times the pairs that other threads have trained on a row and not
# merged. Threads that correct the same error overshoot together, and diverge at about 3 times this.
_MAX_UNMERGED_UPDATE = 5.5

_Job = tuple[Any, ...]  # the last arguments of `train_chunk`


class EpochData(NamedTuple):
    """The tokens and the weights of one epoch."""

    token_count: int
    split_chunks: Callable[[int], list[CorpusChunk]]  # takes the chunk length
    keep_thresholds: NDArray[np.uint32]
    inputs: InputLayer
    outputs: OutputLayer


def choose_chunk_length(model: Any, token_count: int) -> int:
    """Return a length that gives each thread several chunks, so all finish at about one time."""
    chunk_count = 16 + 4 * _choose_thread_count(model, token_count)
    return max(min(4 * int(model.batch_words), token_count // chunk_count), _MIN_CHUNK_LENGTH)


def _choose_thread_count(model: Any, token_count: int) -> int:
    return int(np.clip(token_count // (4 * _MIN_CHUNK_LENGTH), 1, max(model.workers, 1)))


def _get_max_rate(model: Any) -> float:
    return float(max(model.alpha, model.min_alpha))


def _choose_merge_policy(model: Any, chunk_length: int, thread_count: int) -> MergePolicy:
    """Merge as seldom as is stable. If no interval is stable, scale towards the threads' mean."""
    row_count = chunk_length // _TOKENS_PER_LOCAL_ROW
    if thread_count == 1:
        return MergePolicy(row_count, interval=2**31, update_scale=1.0)
    context_size = model.window + 1 if model.shrink_windows else 2 * model.window
    pairs_per_use = context_size if model.sg else context_size / 3  # CBOW's divisor is empirical
    stable_interval = _MAX_UNMERGED_UPDATE / (
        _get_max_rate(model) * pairs_per_use * (thread_count - 1)
    )
    interval = int(np.clip(stable_interval, 1, _MAX_MERGE_INTERVAL))
    update_scale = float(np.clip(stable_interval, 1 / thread_count, 1))
    row_count = min(row_count, _LOCAL_ROWS_PER_MERGE_INTERVAL * interval)
    return MergePolicy(row_count, interval, update_scale)


def train_chunks(
    model: Any,
    data: EpochData,
    get_learning_rate: Callable[[float], float],
    chunk_length: int,
    first_chunk: int,
    should_pause: Callable[[], bool],
) -> Iterator[list[ChunkResult]]:
    """Train an epoch from `first_chunk` on, and yield the new results at each pause and at the end.

    All threads finish their chunks before a yield, so the caller can save a consistent checkpoint.
    `get_learning_rate` takes the completed fraction of the epoch.
    """
    thread_count = _choose_thread_count(model, data.token_count)
    chunks = data.split_chunks(chunk_length)
    settings = KernelSettings(
        keep_thresholds=data.keep_thresholds,
        skip_gram=bool(model.sg),
        cbow_mean=bool(model.cbow_mean),
        window=int(np.clip(model.window, 1, 2**30)),
        shrink_windows=bool(model.shrink_windows),
        compute_loss=bool(model.compute_loss),
        max_chunk_length=max((chunk.token_count for chunk in chunks), default=0),
        max_batch_size=int(np.clip(_MAX_BATCH_UPDATE / _get_max_rate(model), 1, _MAX_BATCH_SIZE)),
        merge_policy=_choose_merge_policy(model, min(chunk_length, data.token_count), thread_count),
    )
    # Skipped chunks also get seeds, so a resumed run has the same random numbers.
    seeds = model.random.randint(2**62, size=len(chunks), dtype=np.int64).tolist()
    stops = compute_offsets([chunk.token_count for chunk in chunks]).tolist()

    def build_job(index: int) -> _Job:
        ends = stops[index : index + 2]
        rates = tuple(float(get_learning_rate(end / data.token_count)) for end in ends)
        return chunks[index].read_tokens(), chunks[index].token_to_word, rates, seeds[index]

    def build_trainer() -> Callable[..., ChunkResult]:
        workspace = Workspace.allocate(settings, data.inputs, data.outputs)
        return partial(train_chunk, VectorType(int(model.vector_size)), workspace)

    jobs = map(build_job, range(first_chunk, len(chunks)))

    def iter_until_pause(job: _Job | None) -> Iterator[_Job]:
        while job is not None:
            yield job
            job = None if should_pause() else next(jobs, None)

    for first_job in jobs:
        yield _run_jobs(iter_until_pause(first_job), build_trainer, thread_count)


def _run_jobs(
    jobs: Iterator[_Job], build_trainer: Callable[[], Callable[..., ChunkResult]], thread_count: int
) -> list[ChunkResult]:
    """Run `jobs` on several threads. An exception or Ctrl-C stops each after its current job."""
    lock, stop_event = threading.Lock(), threading.Event()
    results: list[ChunkResult] = []

    def run_worker() -> None:
        try:
            train = build_trainer()
            while not stop_event.is_set():
                with lock:
                    job = next(jobs, None)
                if job is None:
                    break
                results.append(train(*job))
        finally:
            stop_event.set()

    with ThreadPoolExecutor(max(thread_count - 1, 1)) as pool:
        try:
            futures = [pool.submit(run_worker) for _ in range(thread_count - 1)]
            run_worker()
        finally:
            stop_event.set()
        for future in futures:
            future.result()
    return results
