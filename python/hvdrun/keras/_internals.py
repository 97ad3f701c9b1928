"""Every name outside Keras's public API that the binding uses."""

from collections.abc import Callable
from typing import Any

import keras


def _require(is_present: bool, what: str) -> None:
    if not is_present:
        raise ImportError(
            f"hvdrun needs {what}, which Keras {keras.__version__} lacks\n"
            "  Upgrade hvdrun, or use a Keras from 3.9 to 3.16."
        )


_require(hasattr(keras, "ops"), "the API of Keras 3")
_require(hasattr(keras.layers.BatchNormalization, "_moments"), "BatchNormalization._moments")
_require(
    hasattr(keras.optimizers.LossScaleOptimizer, "check_finite"), "LossScaleOptimizer.check_finite"
)


class BatchNormalization(keras.layers.BatchNormalization):
    """Takes the statistics of a batch from `batch_moments`."""

    def batch_moments(self, inputs: Any, weights: Any, axes: list[int]) -> tuple[Any, Any]:
        raise NotImplementedError

    def _moments(self, inputs: Any, mask: Any) -> tuple[Any, Any]:
        weights = keras.ops.ones_like(inputs)
        if mask is not None:
            weights *= keras.ops.cast(keras.ops.expand_dims(mask, -1), inputs.dtype)
        return self.batch_moments(inputs, weights, list(self._reduction_axes))


def filter_finite_checks(agree: Callable[[Any, Any], Any]) -> None:
    """Has every LossScaleOptimizer decide by `agree(itself, its own finding)`."""
    check_finite = keras.optimizers.LossScaleOptimizer.check_finite

    def agreed(self: Any, grads: Any) -> Any:
        return agree(self, check_finite(self, grads))

    keras.optimizers.LossScaleOptimizer.check_finite = agreed


def copy_settings_outside_config(source: Any, target: Any) -> None:
    for name in ("_exclude_from_weight_decay", "_exclude_from_weight_decay_pattern"):
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))
    if hasattr(source, "inner_optimizer"):
        copy_settings_outside_config(source.inner_optimizer, target.inner_optimizer)
