"""`backward_passes_per_step` on PyTorch."""

import weakref
from typing import Any

from hvdrun.common.elastic import loop
from hvdrun.keras._backend import identity


class Passes:
    """Sums each variable's gradients over the backward passes of one update."""

    def __init__(self, passes: int, average: bool) -> None:
        self._passes = passes
        self._average = average
        self.clear()
        _all_passes.add(self)

    def clear(self) -> None:
        self._count = 0
        self._sums: dict[int, Any] = {}  # By the identity of the variable.

    def skip(self, count: int) -> None:
        """Counts passes that other ranks made alone. This rank's sums wait for the next update."""
        self._count = (self._count + count) % self._passes

    def add(self, grads: dict[int, Any], variables: list[Any]) -> dict[int, Any] | None:
        """Takes gradients by the position of their variable. Returns the sums in the same form
        after the last pass, and None after the others."""
        if self._passes == 1:
            return grads
        keys = list(map(identity, variables))
        for i, grad in grads.items():
            self._sums[keys[i]] = self._sums.get(keys[i], 0) + grad
        self._count += 1
        if self._count < self._passes:
            return None
        sums = {i: self._sums[key] for i, key in enumerate(keys) if key in self._sums}
        self.clear()
        return {i: total / self._passes for i, total in sums.items()} if self._average else sums


_all_passes: weakref.WeakSet[Passes] = weakref.WeakSet()


def _drop_passes_that_a_new_worker_lacks() -> None:
    for passes in list(_all_passes):
        passes.clear()


loop.forget_with(_drop_passes_that_a_new_worker_lacks)
