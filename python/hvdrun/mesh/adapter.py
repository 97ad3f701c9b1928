"""What a mesh needs from a framework."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from hvdrun.common.arrays import Array
from hvdrun.common.process_sets import ProcessSet


class Reduction(Protocol):
    """An elementwise reduction over ranks, and what its derivatives are made of."""

    def result(self, tensor: Any) -> Any: ...

    def slope(self, tensor: Any, result: Any) -> Any:
        """The derivative of the result by this rank's tensor. It is a collective."""

    def total(self, tensor: Any) -> Any:
        """The sum over the same ranks."""


class Adapter(ABC):
    """Tensors must also have a `shape`, and take slices."""

    #: The framework's module. The mesh calls its allreduce, allgather and alltoall.
    collectives: Any

    def sendrecv(
        self, tensor: Any, dest: int | None, source: int | None, name: str | None, line: ProcessSet
    ) -> Any:
        """Every member of `line` calls it, and gets zeros if it has no `source`."""
        return self.collectives.sendrecv(tensor, dest, source, name, line)

    @abstractmethod
    def move_axis(self, tensor: Any, source: int, destination: int) -> Any: ...

    @abstractmethod
    def concat(self, tensors: list[Any], axis: int) -> Any: ...

    @abstractmethod
    def reshape(self, tensor: Any, shape: list[int]) -> Any: ...

    @abstractmethod
    def scale_gradient(self, tensor: Any, factor: int) -> Any:
        """The same values, with a gradient that is `factor` times as large."""

    @abstractmethod
    def differentiable(self, reduction: Reduction, tensor: Any) -> Any:
        """The result, whose gradient is the slope times the total of the upstream gradients."""

    @abstractmethod
    def matches(self, tensor: Any, other: Any) -> Any:
        """int32 ones where the two are equal, and zeros elsewhere."""

    @abstractmethod
    def cast_like(self, tensor: Any, other: Any) -> Any: ...

    @abstractmethod
    def from_numpy(self, array: Array) -> Any: ...

    @abstractmethod
    def to_numpy(self, tensor: Any) -> Array: ...

    @abstractmethod
    def make_variable(self, tensor: Any) -> Any:
        """A trainable copy."""

    @abstractmethod
    def assign(self, variable: Any, array: Array) -> Any:
        """Overwrites the variable and returns it, or returns a new one where they are immutable."""

    @abstractmethod
    def make_generator(self, seed: int) -> Any:
        """The framework's source of random numbers."""


def one_row_to(dest: int | None, line: ProcessSet) -> list[int]:
    """The splits with which an alltoall moves data between neighbours only. Compiled frameworks
    shift this way, since all their calls must be collective."""
    return [int(rank == dest) for rank in line.ranks or ()]
