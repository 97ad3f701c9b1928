"""Batch normalisation over the batches of all ranks."""

from typing import Any

import keras
import tensorflow as tf

from hvdrun.keras import _internals
from hvdrun.tensorflow._moments import moments_of_all_ranks, refuse_fused


@keras.saving.register_keras_serializable("hvdrun")
class SyncBatchNormalization(_internals.BatchNormalization):
    """`keras.layers.BatchNormalization`, with the mean and variance of the whole job's batch."""

    def __init__(self, fused: bool | None = False, **kwargs: Any) -> None:
        refuse_fused(fused)
        super().__init__(**kwargs)

    def batch_moments(
        self, inputs: tf.Tensor, weights: tf.Tensor, axes: list[int]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return moments_of_all_ranks(inputs, weights, axes)
