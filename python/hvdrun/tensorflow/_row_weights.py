"""What the tape and the layers must do inside a Keras step that weights each rank by its rows."""

from typing import Any

import tensorflow as tf

from hvdrun.common import train_step
from hvdrun.common.operation import Average
from hvdrun.common.process_sets import ProcessSet
from hvdrun.tensorflow._variables import unwrapped
from hvdrun.tensorflow.reductions import allreduce


def own_weight() -> tf.Tensor | None:
    """This rank's rows over the members' mean, or None where ranks weigh alike. A collective."""
    batch = train_step.current()
    if batch is None or (members := batch.averaged_over()) is None:
        return None
    return weight_among(members, batch.rows())


def weight_among(members: ProcessSet, rows: tf.Tensor) -> tf.Tensor:
    """`rows` over the members' mean of them. A collective."""
    mean = allreduce(rows, process_set=members)
    return tf.where(mean > 0, rows / mean, 1.0)


def for_tape(grads: list[Any], sources: list[Any], op: int, is_scaled: list[bool]) -> list[Any]:
    """Weights the gradients that `is_scaled` picks, and keeps the optimizer from doing it again."""
    if (batch := train_step.current()) is None:
        return grads
    batch.weighted.update(id(unwrapped(source)) for source in sources)
    if op != Average or (weight := own_weight()) is None:
        return grads
    return [times(g, weight) if picked else g for g, picked in zip(grads, is_scaled, strict=True)]


def with_gradient_times(tensors: list[tf.Tensor], factor: tf.Tensor) -> list[tf.Tensor]:
    """The same values, whose gradients the backward pass multiplies by `factor`."""
    return [tf.stop_gradient(t) + times(t - tf.stop_gradient(t), factor) for t in tensors]


def times(grad: Any, weight: tf.Tensor) -> Any:
    if isinstance(grad, tf.IndexedSlices):
        return tf.IndexedSlices(times(grad.values, weight), grad.indices, grad.dense_shape)
    return None if grad is None else grad * tf.cast(weight, grad.dtype)
