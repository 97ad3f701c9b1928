"""Gives a loss the divisor of the whole job's batch, where Keras does not divide by its rows.

With a mask, Keras divides by the valid elements, and with `mean_with_sample_weight` by the sum of
the weights. The optimizer weights each rank by its rows, so the loss is scaled to make up for that.
"""

from typing import Any

import keras

from hvdrun.common import train_step
from hvdrun.common.operation import Sum
from hvdrun.keras import _backend, _internals


@_backend.plain
def _rescaled(loss: Any, divisor: Any) -> Any:
    return loss if train_step.current() is None else _rescaled_in_step(loss, divisor)


@_backend.plain
@_backend.outside_graphs
def _rescaled_in_step(loss: Any, divisor: Any) -> Any:
    batch, ops = train_step.current(), keras.ops
    if batch is None or (members := batch.averaged_over()) is None:
        return loss
    own = ops.stop_gradient(ops.stack([ops.cast(n, "float32") for n in (divisor, batch.rows())]))
    shares = ops.divide_no_nan(own, _backend.hvd.allreduce(own, op=Sum, process_set=members))
    return loss * ops.cast(ops.divide_no_nan(shares[0], shares[1]), loss.dtype)


_internals.filter_weighted_losses(_rescaled)
