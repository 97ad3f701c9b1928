"""Batch normalisation over the batches of all ranks."""

from typing import Any

import keras
import tensorflow as tf

from hvdrun.common.operation import Sum
from hvdrun.keras import _internals
from hvdrun.tensorflow import _row_weights
from hvdrun.tensorflow.reductions import grouped_allreduce


@keras.saving.register_keras_serializable("hvdrun")
class SyncBatchNormalization(_internals.BatchNormalization):
    """`keras.layers.BatchNormalization`, with the mean and variance of the whole job's batch."""

    def __init__(self, fused: bool | None = False, **kwargs: Any) -> None:
        if fused:
            raise ValueError("SyncBatchNormalization has no fused form: pass fused=False")
        super().__init__(**kwargs)

    def batch_moments(
        self, inputs: tf.Tensor, weights: tf.Tensor, axes: list[int]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        count = tf.reduce_sum(weights, axes, keepdims=True)
        # Dividing first keeps the sums from overflowing where the mean and the variance fit.
        shares = tf.math.divide_no_nan(weights, count)
        mean = tf.reduce_sum(inputs * shares, axes, keepdims=True)
        variance = tf.reduce_sum((inputs - mean) * shares * (inputs - mean), axes, keepdims=True)
        # In float32, the mean of squares less the squared mean would cancel for a large mean.
        count, mean, variance = (tf.cast(t, tf.float64) for t in (count, mean, variance))
        count, total, squares = _sums([count, count * mean, count * (variance + tf.square(mean))])
        mean = tf.math.divide_no_nan(total, count)
        variance = tf.maximum(tf.math.divide_no_nan(squares, count) - tf.square(mean), 0)
        return tuple(tf.cast(tf.squeeze(t, axes), inputs.dtype) for t in (mean, variance))


def _sums(parts: list[tf.Tensor]) -> list[tf.Tensor]:
    """The backward pass mixes the ranks' gradients here, so each must bring its weight along."""
    if (weight := _row_weights.own_weight()) is None:
        return grouped_allreduce(parts, op=Sum)
    parts = _row_weights.with_gradient_times(parts, tf.math.reciprocal_no_nan(weight))
    return _row_weights.with_gradient_times(grouped_allreduce(parts, op=Sum), weight)
