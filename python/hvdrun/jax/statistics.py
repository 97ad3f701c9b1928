"""Statistics of a batch that is spread over the ranks."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from hvdrun.common.operation import Sum
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.jax.collectives import allreduce


def batch_moments(
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    where: Any = None,
    keepdims: bool = False,
    process_set: ProcessSet = global_process_set,
) -> tuple[jax.Array, jax.Array]:
    """The mean and the variance along `axis` of all members' arrays, in at least float32.

    By default `axis` is every axis but the last. Its lengths may differ between ranks. Only the
    elements for which `where` is true count. Gradients are those of the sum of all ranks' losses.
    """
    x = jnp.asarray(x)
    x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    if axis is None:
        if x.ndim < 2:
            raise ValueError(f"an array of shape {x.shape} has no axis of features: give an axis")
        axis = range(x.ndim - 1)
    axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    is_counted = jnp.broadcast_to(True if where is None else jnp.asarray(where, bool), x.shape)

    def totals(*arrays: jax.Array) -> Any:
        own = [array.sum(axes, keepdims=True) for array in arrays]
        is_alone = process_set.included() is False
        return own if is_alone else allreduce(own, op=Sum, process_set=process_set)

    # The squares are taken around a first estimate of the mean, since the mean of plain squares
    # loses the variance to rounding when the mean is large. The results do not depend on the
    # estimate, so it needs no gradient.
    values = jnp.where(is_counted, jax.lax.stop_gradient(x), 0)
    total, count = totals(values, is_counted.astype(x.real.dtype))
    estimate = total / count
    deviations = jnp.where(is_counted, x - estimate, 0)
    error, spread = (each / count for each in totals(deviations, _squared(deviations)))
    mean, variance = estimate + error, spread - _squared(error)
    variance = jnp.where(variance < 0, 0, variance)
    return (mean, variance) if keepdims else (mean.squeeze(axes), variance.squeeze(axes))


def _squared(x: jax.Array) -> jax.Array:
    return (x * x.conj()).real
