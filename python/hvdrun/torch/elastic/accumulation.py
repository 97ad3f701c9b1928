"""The gradients that wrapped optimizers hold when a commit falls between two backward passes.

Their batches count as done, so they are a part of the state.
"""

from typing import Any

import torch

from hvdrun.torch.reduction.parameter import TrackedParameter, now
from hvdrun.torch.reduction.replica import Replica


class Accumulation:
    """Its methods take the values of a state, and look at the optimizers among them."""

    def __init__(self) -> None:
        self._saved: dict[TrackedParameter, torch.Tensor] = {}

    def reduce(self, values: list[Any]) -> None:
        """A collective. An unreduced gradient would be lost with its rank, or be divided by the
        wrong number of ranks after a resize."""
        for replica in _replicas(values):
            if replica.settings.passes_per_step > 1:
                replica.send_local().synchronize()

    def save(self, values: list[Any]) -> None:
        self._saved = {
            tracked: tracked.parameter.grad.detach().clone()
            for replica in _replicas(values)
            for tracked in replica.parameters
            if tracked.is_reduced(replica)
        }

    def restore(self) -> None:
        for tracked, grad in self._saved.items():
            tracked.parameter.grad, tracked.reduced_at = grad.clone(), now()

    def sync(self, values: list[Any]) -> None:
        for replica in _replicas(values):
            exchange = replica.send_local()
            exchange.synchronize()
            exchange.copy_gradients(replica, exchange.ranks[0])


def _replicas(values: list[Any]) -> list[Replica]:
    optimizers = [value for value in values if isinstance(value, torch.optim.Optimizer)]
    replicas = [getattr(optimizer, "_replica", None) for optimizer in optimizers]
    return [replica for replica in replicas if replica and replica.reduces_gradients()]
