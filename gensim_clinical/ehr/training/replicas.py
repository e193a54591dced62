"""The training and evaluation step under a `tf.distribute` strategy.

Keras runs the loop and the callbacks, but its step is unsuitable: it splits every array of a batch
along the first axis, averages the replicas' losses although their counts differ, and fails with
several workers (Keras issue 20585).
"""

from collections.abc import Callable
from typing import Any


def create_step_function(model: Any, *, training: bool, jit_compile: bool) -> Callable[[Any], Any]:
    """Return a Keras `train_function` or `test_function` for a `ReplicaStepDataset`."""
    import tensorflow as tf

    strategy = model.distribution.strategy
    run_replica = tf.autograph.experimental.do_not_convert(
        lambda batch: _run_replica_step(model, batch, training, jit_compile)
    )

    def run_step(batches: Any) -> Any:
        replica_batches = strategy.experimental_distribute_values_from_function(
            lambda context: batches[str(context.replica_id_in_sync_group % len(batches))]
        )
        strategy.run(run_replica, (replica_batches,))
        return model.get_metrics_result()

    step_function = run_step if model.run_eagerly else None

    def run_steps(iterator: Any) -> Any:
        nonlocal step_function
        if step_function is None:
            # One trace serves all shapes, since workers match collectives by their tracing order.
            signature = tf.nest.map_structure(
                lambda spec: tf.TensorSpec((None, *spec.shape[1:]), spec.dtype),
                iterator.element_spec,
            )
            step_function = tf.function(run_step, input_signature=[signature], autograph=False)
        logs = step_function(next(iterator))
        for _, batches in zip(range(model.steps_per_execution - 1), iterator, strict=False):
            logs = step_function(batches)
        return logs

    return run_steps


def _run_replica_step(model: Any, batch: Any, training: bool, jit_compile: bool) -> None:
    """Run one replica's step. The replicas' gradients sum to the gradient of the global batch."""
    import tensorflow as tf

    context, weights = tf.distribute.get_replica_context(), model.trainable_weights

    def compute_gradients(batch: Any, totals: Any) -> tuple[Any, list[Any]]:
        with tf.GradientTape() as tape:
            terms = model._compute_loss_terms(batch, training, totals)
            sums = tf.stack([terms[name][0] for name in model.loss_names])
            means = sums / tf.maximum(totals["counts"], 1)
            loss = tf.reduce_sum(means) + model._compute_penalty() / context.num_replicas_in_sync
            scaled_loss = model.optimizer.scale_loss(loss)
        losses = tf.concat([[loss], means], 0)
        return losses, tape.gradient(scaled_loss, weights) if training else []

    if jit_compile and not model.run_eagerly:  # XLA compiles everything but the collectives
        compute_gradients = tf.function(compute_gradients, jit_compile=True, autograph=False)
    totals = context.all_reduce("SUM", model._compute_batch_totals(batch, training))
    losses, gradients = compute_gradients(batch, totals)
    loss, *means = tf.unstack(context.all_reduce("SUM", losses))
    metrics = {metric.name: metric for metric in model.metrics}
    metrics["loss"].update_state(loss)
    for index, name in enumerate(model.loss_names):
        metrics[name].update_state(means[index], sample_weight=totals["counts"][index])
    if gradients:
        model.optimizer.apply(gradients, weights)
