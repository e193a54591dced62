"""The subprocesses of test_workers.py: TensorFlow configures its devices once per process."""

import json
import os
import signal
import sys
from pathlib import Path

SIZES = {"code_size": 8, "visit_size": 6}
FIT_OPTIONS = {"batch_size": 40, "epochs": 3, "verbose": 0}


def read_shard(name):
    from gensim_clinical import read_visits

    return read_visits(name, patient="person", time="day", codes="dx", demographics="age")


def get_error_message(call, *args, **options):
    try:
        call(*args, **options)
    except (ValueError, ConnectionError) as error:
        return str(error)
    return "no error"


def get_weights(model):
    return [variable.numpy().tolist() for variable in model.trainable_weights]


def run_mirrored(results):
    """Three replicas on one host."""
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
    strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))
    from gensim_clinical import Med2Vec

    visits = read_shard("all.csv")
    unscoped_model = Med2Vec.from_visits(visits, **SIZES)
    unscoped_model.save("start.keras")
    with strategy.scope():
        results["unscoped_model"] = get_error_message(unscoped_model.fit, visits)
        model = Med2Vec.load("start.keras")
    results["batches"] = get_error_message(model.fit, model.batches(visits))
    results["history"] = model.fit(visits, batch_size=len(visits), epochs=3, verbose=0).history
    results["copies"] = [part.numpy().tolist() for part in model.encoder.table.value.values]
    results["weights"] = get_weights(model)


def train_history_model(strategy, shard_name):
    """Return the weights of a History2Vec, including those that `fit` computes at its end."""
    import pandas as pd

    from gensim_clinical import History2Vec, read_visits
    from gensim_clinical.persistence.checkpoints import compute_digest

    frame = pd.read_csv(shard_name)
    frame["day"] = pd.to_datetime(frame["day"], unit="D")
    columns = {"patient": "person", "time": "day", "codes": "dx"}
    shard = read_visits(frame, **columns, observation_end="1970-01-20")
    with strategy.scope():
        model = History2Vec.from_visits(shard, code_size=4, vector_size=3)
    return {
        "losses": model.fit(shard, **FIT_OPTIONS).history["hazard_loss"],
        "patient_count": model.targets.patient_count,
        "weights": compute_digest(*(variable.numpy() for variable in model.weights)),
    }


def run_worker(results, index):
    """Run one of two workers. Worker 1 is killed during its last `fit`."""
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    import keras

    from gensim_clinical import Med2Vec
    from gensim_clinical.persistence.checkpoints import Checkpoint

    class Kill(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if index and self.model.optimizer.iterations.numpy() == 7:
                Path("1.json").write_text(json.dumps(results))
                os.kill(os.getpid(), signal.SIGKILL)

    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if index:
                self.model.stop_training = True

    shard = read_shard(f"{index}.csv")
    with strategy.scope():
        results["settings"] = get_error_message(Med2Vec.from_visits, shard, window=1 + index)
        results["replicated_vocabulary"] = Med2Vec.from_visits(
            read_shard("all.csv"), **SIZES
        ).vocabulary.to_json()
        model, killed = (Med2Vec.from_visits(shard, **SIZES) for _ in range(2))
    results["vocabulary"], results["is_chief"] = model.vocabulary.to_json(), model.is_chief
    results["epochs"] = get_error_message(model.fit, shard, epochs=1 + index)
    results["evaluated"] = model.evaluate(shard, batch_size=1000, verbose=0, return_dict=True)
    results["history"], results["weights"] = (
        model.fit(shard, **FIT_OPTIONS).history,
        get_weights(model),
    )
    results["trained"] = model.evaluate(shard, batch_size=1000, verbose=0, return_dict=True)
    results["history_model"] = train_history_model(strategy, f"{index}.csv")
    results["fitted"] = model.vocabulary.fitted
    model.fit(shard, callbacks=[Stop()], **FIT_OPTIONS)
    results["stopped"] = int(model.optimizer.iterations.numpy())
    checkpoint = Checkpoint(f"run{index}.keras", seconds=0)
    results["lost"] = get_error_message(
        killed.fit, shard, callbacks=[Kill()], checkpoint=checkpoint, **FIT_OPTIONS
    )


if __name__ == "__main__":
    results, name = {}, sys.argv[1]
    run_mirrored(results) if name == "mirrored" else run_worker(results, int(name))
    Path(f"{name}.json").write_text(json.dumps(results))
