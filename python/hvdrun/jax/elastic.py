"""Elastic training with JAX: `hvd.elastic`."""

import copy
from typing import Any

import jax

from hvdrun.common.elastic import ElasticSampler, ObjectState, State, loop, run
from hvdrun.jax import _internals

__all__ = ["ElasticSampler", "JaxState", "ObjectState", "State", "run"]

loop.settle_with(_internals.finish_dispatched)


class JaxState(ObjectState):
    """Keeps pytrees and any other values: `JaxState(params=params, opt_state=opt_state, step=0)`.

    A commit copies the arrays on their device, so a step may donate the originals.
    """

    def _snapshot(self, value: Any) -> Any:
        # An array that is still being computed may turn out to hold a failure.
        return jax.block_until_ready(copy.deepcopy(value))

    def _synced(self, value: Any) -> Any:
        received = super()._synced(value)
        if jax.tree.structure(received) != jax.tree.structure(value):
            return received
        return jax.tree.map(_placed_like, received, value)


def _placed_like(received: Any, own: Any) -> Any:
    is_placed = isinstance(own, jax.Array) and getattr(own, "committed", False)
    return jax.device_put(received, own.sharding) if is_placed else received
