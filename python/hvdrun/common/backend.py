"""What an eager framework provides, so that Horovod's functions are written once for all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from hvdrun.common import handles, job
from hvdrun.common.handles import Pending
from hvdrun.common.operation import RECV, SEND, Operation

T = TypeVar("T")


class Backend(ABC, Generic[T]):
    """Runs operations on tensors of type T.

    Where the framework has gradients, `run`, `run_one`, `alltoall` and `sendrecv` record them.
    """

    @abstractmethod
    def start(self, operation: Operation, tensors: Sequence[T], in_place: bool) -> Pending:
        """Submits an operation whose result is a list of tensors."""

    @abstractmethod
    def run(self, operation: Operation, tensors: Sequence[T]) -> list[T]: ...

    @abstractmethod
    def run_in_place(self, operation: Operation, tensors: Sequence[T]) -> list[T]: ...

    @abstractmethod
    def zeros_like(self, tensor: T) -> T: ...

    @abstractmethod
    def read_splits(self, splits: Any) -> Any:
        """The row counts in a tensor, as a list."""

    @abstractmethod
    def make_splits(self, rows: list[int]) -> T: ...

    def run_one(self, operation: Operation, tensor: T) -> T:
        return self.run(operation, (tensor,))[0]

    def alltoall(self, operation: Operation, tensor: T) -> tuple[T, list[int]]:
        request, finish = self.start(operation, (tensor,), False)
        return finish()[0], request.splits()

    def sendrecv(self, operation: Operation, tensor: T, dest: int | None, source: int | None) -> T:
        result = self.zeros_like(tensor)
        operation = operation._replace(exchange=dest is not None and source is not None)
        started = []
        if dest is not None:
            started.append(self.start(operation._replace(kind=SEND, peer=dest), (tensor,), False))
        if source is not None:
            started.append(self.start(operation._replace(kind=RECV, peer=source), (result,), True))
        for pending in started:
            pending.finish()
        return result


class Functions(Generic[T]):
    """The base of a family of functions, whose bound methods a framework's module exports."""

    def __init__(self, backend: Backend[T]) -> None:
        self._backend = backend

    @property
    def backend(self) -> Backend[T]:
        job.require_for_collective()
        return self._backend

    def _start_single(self, operation: Operation, tensor: T, in_place: bool = False) -> int:
        request, finish = self.backend.start(operation, (tensor,), in_place)
        return handles.register(request, lambda: finish()[0])

    def _start_group(
        self, operation: Operation, tensors: Sequence[T], in_place: bool = False
    ) -> int:
        return handles.register(*self.backend.start(operation, tuple(tensors), in_place))
