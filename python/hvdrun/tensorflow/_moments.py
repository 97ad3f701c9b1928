"""The statistics of the whole job's batch, for batch normalisation in either Keras."""

import tensorflow as tf

from hvdrun.common.operation import Sum
from hvdrun.tensorflow import _row_weights
from hvdrun.tensorflow.mpi_ops import plain
from hvdrun.tensorflow.reductions import grouped_allreduce


def refuse_fused(fused: bool | None) -> None:
    if fused:
        raise ValueError("SyncBatchNormalization has no fused form: pass fused=False")


@plain
def moments_of_all_ranks(
    inputs: tf.Tensor, weights: tf.Tensor, axes: list[int], keep_dims: bool = False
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
    if not keep_dims:
        mean, variance = tf.squeeze(mean, axes), tf.squeeze(variance, axes)
    return tf.cast(mean, inputs.dtype), tf.cast(variance, inputs.dtype)


def _sums(parts: list[tf.Tensor]) -> list[tf.Tensor]:
    """The backward pass sums the ranks' gradients here, so each is scaled by its rank's weight."""
    if (weight := _row_weights.own_weight()) is None:
        return grouped_allreduce(parts, op=Sum)
    parts = _row_weights.with_gradient_times(parts, tf.math.reciprocal_no_nan(weight))
    return _row_weights.with_gradient_times(grouped_allreduce(parts, op=Sum), weight)
