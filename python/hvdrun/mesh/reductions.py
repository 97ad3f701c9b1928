"""An allreduce whose gradient is that of the sum of all ranks' losses, for every reduction."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

from hvdrun.common.operation import Max, Min, Product, Sum
from hvdrun.common.process_sets import ProcessSet
from hvdrun.mesh.adapter import Adapter


def allreduce(adapter: Adapter, tensor: Any, op: int, name: str | None, members: ProcessSet) -> Any:
    # The bare allreduce's gradient is the same allreduce, which is right only if that is linear.
    if op in (Max, Min, Product) and members.size() != 1:
        return adapter.differentiable(_Nonlinear(adapter, op, name, members), tensor)
    return adapter.collectives.allreduce(tensor, op=op, name=name, process_set=members)


@dataclass(frozen=True)
class _Nonlinear:
    """Max, Min or Product, as an `adapter.Reduction`."""

    adapter: Adapter
    op: int
    name: str | None
    members: ProcessSet

    def result(self, tensor: Any) -> Any:
        return self._allreduce(tensor, self.op, "")

    def total(self, tensor: Any) -> Any:
        return self._allreduce(tensor, Sum, ".grad")

    def slope(self, tensor: Any, result: Any) -> Any:
        if self.op == Product:
            return self._product_of_the_others(tensor)
        # Ranks that tie share the gradient evenly, as elements do in each framework's own maximum.
        is_chosen = self.adapter.matches(tensor, result)
        ties = self._allreduce(is_chosen, Sum, ".ties")
        return self.adapter.cast_like(is_chosen, tensor) / self.adapter.cast_like(ties, tensor)

    def _product_of_the_others(self, tensor: Any) -> Any:
        """Dividing the result by `tensor` would be wrong at zeros, and after an underflow."""
        count = len(self.members.ranks or ())
        factors = self.adapter.collectives.allgather(
            self.adapter.scale_gradient(tensor[None], count),
            name=self.name and f"{self.name}.factors",
            process_set=self.members,
        )
        others = (factors[i] for i in range(count) if i != self.members.rank())
        return functools.reduce(operator.mul, others)

    def _allreduce(self, tensor: Any, op: int, suffix: str) -> Any:
        name = self.name and self.name + suffix
        return self.adapter.collectives.allreduce(
            tensor, op=op, name=name, process_set=self.members
        )
