"""Hooks into Keras's trainer on PyTorch, for models that have a distributed optimizer."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from hvdrun.keras import _torch_internals
from hvdrun.keras._distribution import distributions_of


class _NoBatch(Exception):
    """This rank's share of the data is empty."""


def _first_batch(data: Any) -> Iterator[Any]:
    """Reads one batch. Keras would read `steps_per_execution`, and a generator replays only two."""
    width, data.steps_per_execution = data.steps_per_execution, 1
    try:
        first = next(iter(data), None)
    finally:
        data.steps_per_execution = width
    if first is None:
        raise _NoBatch
    yield first


def _hook_build(original: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(original)
    def build(self: Any, iterator: Any = None, data_batch: Any = None) -> None:
        if iterator is None or not distributions_of(self):
            original(self, iterator, data_batch)
            return
        try:
            original(self, _first_batch(iterator), data_batch)
        except _NoBatch:  # The loss and the metrics can wait for a batch.
            if not self.built:
                raise ValueError(
                    "this rank has no batch to build the model from: "
                    "give the model an Input, or call build()"
                ) from None

    return build


def _is_ours_beside_torch_distributed(model: Any) -> bool:
    """Keras would reduce the gradients and metrics too, with equal weights and in lockstep."""
    is_started = torch.distributed.is_available() and torch.distributed.is_initialized()
    return is_started and bool(torch.compiler.disable(distributions_of)(model))


_torch_internals.hook_symbolic_build(_hook_build)
_torch_internals.bypass_ddp(_is_ours_beside_torch_distributed)
