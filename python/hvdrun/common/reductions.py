"""Horovod's allreduce and reducescatter functions, for any eager framework."""

from collections.abc import Sequence
from typing import Any

from hvdrun.common.backend import Functions, T
from hvdrun.common.compression import NoneCompressor
from hvdrun.common.operation import (
    ALLREDUCE,
    REDUCESCATTER,
    Adasum,
    Average,
    Operation,
    Sum,
    choose_reduction,
)
from hvdrun.common.process_sets import ProcessSet, global_process_set


class Reductions(Functions[T]):
    """A trailing `_` works in place, and `_async` returns a handle for `synchronize`."""

    def allreduce(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        compression: Any = NoneCompressor,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        """Returns postscale * reduce(prescale * tensor) over the set; by default the average."""
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        if compression is NoneCompressor:
            return self.backend.run_one(operation, tensor)
        return self._run_compressed(operation, (tensor,), compression)[0]

    def allreduce_(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        return self.backend.run_in_place(operation, (tensor,))[0]

    def allreduce_async(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        return self._start_single(operation, tensor)

    def allreduce_async_(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        return self._start_single(operation, tensor, in_place=True)

    def grouped_allreduce(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        compression: Any = NoneCompressor,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> list[T]:
        """Reduces several tensors as one operation."""
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        return self._run_compressed(operation, tensors, compression)

    def grouped_allreduce_(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> list[T]:
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        return self.backend.run_in_place(operation, tensors)

    def grouped_allreduce_async(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        return self._start_group(operation, tensors)

    def grouped_allreduce_async_(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        op = choose_reduction(average, op)
        operation = _allreduce(name, process_set, op, prescale_factor, postscale_factor)
        return self._start_group(operation, tensors, in_place=True)

    def reducescatter(
        self,
        tensor: T,
        name: str | None = None,
        compression: Any = NoneCompressor,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> T:
        """Returns this rank's rows of the sum or average. The first ranks get any leftover rows."""
        operation = _reducescatter(name, process_set, op, prescale_factor, postscale_factor)
        return self._run_compressed(operation, (tensor,), compression)[0]

    def reducescatter_async(
        self,
        tensor: T,
        name: str | None = None,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> int:
        operation = _reducescatter(name, process_set, op, prescale_factor, postscale_factor)
        return self._start_single(operation, tensor)

    def grouped_reducescatter(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        compression: Any = NoneCompressor,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> list[T]:
        operation = _reducescatter(name, process_set, op, prescale_factor, postscale_factor)
        return self._run_compressed(operation, tensors, compression)

    def grouped_reducescatter_async(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> int:
        operation = _reducescatter(name, process_set, op, prescale_factor, postscale_factor)
        return self._start_group(operation, tensors)

    def _run_compressed(
        self, operation: Operation, tensors: Sequence[T], compression: Any
    ) -> list[T]:
        pairs = [compression.compress(tensor) for tensor in tensors]
        results = self.backend.run(operation, [small for small, _ in pairs])
        return [compression.decompress(result, pairs[i][1]) for i, result in enumerate(results)]


def _allreduce(
    name: str | None, members: ProcessSet, op: int, pre: float, post: float
) -> Operation:
    if op == Adasum and members.process_set_id != 0:
        raise NotImplementedError("Adasum works only on the global process set")
    return Operation(ALLREDUCE, name, members.process_set_id, op, pre, post)


def _reducescatter(
    name: str | None, members: ProcessSet, op: int, pre: float, post: float
) -> Operation:
    if op not in (Average, Sum):
        raise NotImplementedError("reducescatter supports only Sum and Average")
    return Operation(REDUCESCATTER, name, members.process_set_id, op, pre, post)
