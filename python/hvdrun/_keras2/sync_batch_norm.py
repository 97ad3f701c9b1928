"""Batch normalisation over the batches of all ranks, as a layer of Keras 2."""

from typing import Any

import tensorflow as tf
import tf_keras

from hvdrun.tensorflow._internals import in_save_context
from hvdrun.tensorflow._moments import moments_of_all_ranks, refuse_fused


@tf_keras.saving.register_keras_serializable("hvdrun")
class SyncBatchNormalization(tf_keras.layers.BatchNormalization):
    """`BatchNormalization`, with the mean and variance of the whole job's batch."""

    def __init__(self, fused: bool | None = False, **kwargs: Any) -> None:
        refuse_fused(fused)
        super().__init__(fused=False, **kwargs)

    def _moments(self, inputs: Any, reduction_axes: Any, keep_dims: bool, mask: Any = None) -> Any:
        # A SavedModel's graphs must run without hvdrun. With hvdrun, Keras loads this class.
        if in_save_context():
            return super()._moments(inputs, reduction_axes, keep_dims, mask=mask)
        weights = tf.ones_like(inputs)
        if mask is not None:
            weights *= tf.cast(tf.expand_dims(mask, -1), inputs.dtype)
        return moments_of_all_ranks(inputs, weights, list(reduction_axes), keep_dims)
