"""Med2Vec on two worker processes over loopback, compared with one process.

Usage: python benchmarks/med2vec_distributed.py [agreement] [kill] [scaling] [--patients N]

`--patients` limits each data set, for a quick check. `scaling` needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import signal
import socket
import tempfile
import time
import warnings
from contextlib import ExitStack, nullcontext
from pathlib import Path

import med2vec_data
import numpy as np
from harness import format_upper_bound, print_table

from gensim_clinical import FrozenMed2Vec, evaluate
from gensim_clinical.persistence.checkpoints import Checkpoint, compute_digest

SPAWN = multiprocessing.get_context("spawn")
FIRST_SHARD_FRACTION = 0.75
BATCH_SIZES = 1000, 8000
WARMUP_STEPS, TIMED_STEPS = 4, 16


def run_workers(job, shards, *arguments, cores=None):
    """Run `job` in one process per shard and return the results. `cores` sets CPU affinities."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in shards]
        cluster = {"worker": [f"127.0.0.1:{listener.getsockname()[1]}" for listener in sockets]}
    with ExitStack() as stack:
        pipes, processes = [], []
        for index, shard in enumerate(shards):
            receiver, sender = SPAWN.Pipe(duplex=False)
            worker_config = cluster, index, cores and cores[index]
            process = SPAWN.Process(
                target=run_worker, args=(*worker_config, job, sender, shard, *arguments)
            )
            process.start()
            sender.close()
            stack.callback(process.kill)
            pipes.append(receiver)
            processes.append(process)
        results = [pipe.recv() for pipe in pipes]
        for process in processes:
            process.join()
    return results


def run_worker(cluster, index, cores, job, sender, *arguments):
    if cores:
        os.sched_setaffinity(0, cores)
    import tensorflow as tf

    scope = nullcontext()
    if len(cluster["worker"]) > 1:
        task = {"type": "worker", "index": index}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
        scope = tf.distribute.MultiWorkerMirroredStrategy().scope()
    with scope:
        job(sender.send, *arguments)


def compute_state_digest(model):
    return compute_digest(
        *(variable.numpy() for variable in (*model.weights, *model.optimizer.variables))
    )


def train_default(send, visits, path):
    """Train with default settings."""
    from gensim_clinical import Med2Vec

    model = Med2Vec.from_visits(visits)
    history = model.fit(visits, verbose=0).history
    if model.is_chief:
        model.save(path)
    send({"state": compute_state_digest(model), "loss": history["loss"][-1]})


def train_checkpointed_epoch(send, visits, path, kill):
    """Train one epoch with checkpoints. With `kill`, the second worker is killed midway."""
    import keras

    from gensim_clinical import Med2Vec

    class StepMonitor(keras.callbacks.Callback):
        initial_step = None

        def on_train_batch_begin(self, batch, logs=None):
            if self.initial_step is None:
                self.initial_step = int(model.optimizer.iterations.numpy())
            if kill and not model.is_chief and batch == self.params["steps"] // 2:
                send({"time": time.time(), "step": batch})
                os.kill(os.getpid(), signal.SIGKILL)

    model, monitor = Med2Vec.from_visits(visits), StepMonitor()
    options = {"callbacks": [monitor], "checkpoint": Checkpoint(path, seconds=2)}
    try:
        model.fit(visits, epochs=1, verbose=0, **options)
    except ConnectionError:
        send({"time": time.time()})
    else:
        send({"state": compute_state_digest(model), "step": monitor.initial_step})


def split_into_shards(visits):
    """Split the patients at FIRST_SHARD_FRACTION."""
    first_shard_mask = np.arange(visits.n_patients) < FIRST_SHARD_FRACTION * visits.n_patients
    return [visits.select(first_shard_mask), visits.select(~first_shard_mask)]


def format_equality(results):
    return "yes" if len({result["state"] for result in results}) == 1 else "NO"


def benchmark_agreement(training, held_out, directory):
    task = {"visits": training, "held_out": held_out, "targets": "dx_group", "k": 30, "folds": 2}
    recalls = []
    for name, shards in ("one process", [training]), ("two workers", split_into_shards(training)):
        results = run_workers(train_default, shards, directory / "model.keras")
        with warnings.catch_warnings(action="ignore"):  # unknown-code warnings
            result = evaluate("next-visit", FrozenMed2Vec.load(directory / "model.keras"), **task)
        recalls.append(result.metrics["recall@30"])
        row = [name, " + ".join(f"{len(shard):,}" for shard in shards)]
        row += [f"{results[0]['loss']:.4f}", f"{recalls[-1]:.4f}"]
        target_cell = format_upper_bound(abs(recalls[-1] - recalls[0]), 0.005)
        yield row + ([target_cell, format_equality(results)] if len(shards) > 1 else ["", ""])


def benchmark_kill_and_resume(training, directory):
    shards = split_into_shards(training)
    uninterrupted = run_workers(
        train_checkpointed_epoch, shards, directory / "uninterrupted.keras", False
    )
    yield "Uninterrupted, both workers end with identical weights", format_equality(uninterrupted)
    survivor, killed = run_workers(train_checkpointed_epoch, shards, directory / "run.keras", True)
    yield "Step at which a worker was killed", killed["step"]
    yield "Seconds until the other raised", survivor["time"] - killed["time"]
    resumed = run_workers(train_checkpointed_epoch, shards, directory / "run.keras", False)
    yield "Step from which the job resumed", resumed[0]["step"]
    yield "Resumed weights equal the uninterrupted ones", format_equality(uninterrupted + resumed)


def time_steps(send, visits, grouper):
    """Send the visits per second, over all workers, for each batch size."""
    import keras

    from gensim_clinical import Med2Vec

    class StepTimer(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            end_times.append(time.perf_counter())

    model, rates = Med2Vec.from_visits(visits, grouper=grouper), []
    for size in BATCH_SIZES:
        end_times = []
        fit_options = {
            "batch_size": size,
            "steps_per_epoch": WARMUP_STEPS + TIMED_STEPS,
            "epochs": 1,
        }
        model.fit(visits, verbose=0, callbacks=[StepTimer()], **fit_options)
        rates.append(size / float(np.median(np.diff(end_times[WARMUP_STEPS:]))))
    send(rates)


def benchmark_scaling(name, visits, grouper):
    first_core, second_core = sorted(os.sched_getaffinity(0))[:2]
    halves = [visits.shard(index, 2) for index in range(2)]
    for job, shards, cores in [
        ("one process on one core", [visits], [{first_core}]),
        ("two workers on a core each", halves, [{first_core}, {second_core}]),
        ("one process on both cores", [visits], [{first_core, second_core}]),
    ]:
        yield name, job, *run_workers(time_steps, shards, grouper, cores=cores)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["agreement", "kill", "scaling"])
    parser.add_argument("--patients", type=int)
    args = parser.parse_args()
    meps = med2vec_data.load_meps().select(slice(args.patients))
    training, held_out = meps.split(0.2, seed=0)
    with tempfile.TemporaryDirectory() as directory:
        if "agreement" in args.parts:
            header = ["Job", "Visits", "Last epoch's loss", "Recall@30", "Gap", "Identical weights"]
            print_table(header, benchmark_agreement(training, held_out, Path(directory)))
        if "kill" in args.parts:
            print_table(["Check", "Result"], benchmark_kill_and_resume(training, Path(directory)))
    if "scaling" in args.parts:
        choa, groups = med2vec_data.simulate_visits("CHOA", 500_000)
        datasets = [("MEPS", meps, "auto"), ("CHOA", choa.select(slice(args.patients)), groups)]
        header = [
            "Data",
            "Job",
            *(f"Visits per second, batches of {size:,}" for size in BATCH_SIZES),
        ]
        print_table(header, (row for dataset in datasets for row in benchmark_scaling(*dataset)))


if __name__ == "__main__":
    main()
