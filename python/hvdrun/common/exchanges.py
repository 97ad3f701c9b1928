"""The functions that move tensors without reducing them, for any eager framework."""

import operator
from collections.abc import Sequence
from typing import Any

from hvdrun.common import handles
from hvdrun.common.backend import Functions, T
from hvdrun.common.operation import ALLGATHER, ALLTOALL, BROADCAST, RECV, SEND, Operation
from hvdrun.common.process_sets import ProcessSet, global_process_set


class Exchanges(Functions[T]):
    """A trailing `_` works in place, and `_async` returns a handle for `synchronize`."""

    def allgather(
        self, tensor: T, name: str | None = None, process_set: ProcessSet = global_process_set
    ) -> T:
        """Concatenates the members' tensors along the first dimension, whose length may differ."""
        return self.backend.run_one(Operation(ALLGATHER, name, process_set.process_set_id), tensor)

    def allgather_async(
        self, tensor: T, name: str | None = None, process_set: ProcessSet = global_process_set
    ) -> int:
        return self._start_single(Operation(ALLGATHER, name, process_set.process_set_id), tensor)

    def grouped_allgather(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> list[T]:
        return self.backend.run(Operation(ALLGATHER, name, process_set.process_set_id), tensors)

    def grouped_allgather_async(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        return self._start_group(Operation(ALLGATHER, name, process_set.process_set_id), tensors)

    def broadcast(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        """Returns the root's tensor. `root_rank` is a rank of the whole job, even in a subset."""
        operation = Operation(BROADCAST, name, process_set.process_set_id, peer=root_rank)
        return self.backend.run_one(operation, tensor)

    def broadcast_(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        operation = Operation(BROADCAST, name, process_set.process_set_id, peer=root_rank)
        return self.backend.run_in_place(operation, (tensor,))[0]

    def broadcast_async(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        operation = Operation(BROADCAST, name, process_set.process_set_id, peer=root_rank)
        return self._start_single(operation, tensor)

    def broadcast_async_(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        operation = Operation(BROADCAST, name, process_set.process_set_id, peer=root_rank)
        return self._start_single(operation, tensor, in_place=True)

    def alltoall(
        self,
        tensor: T,
        splits: Any = None,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> T | tuple[T, T]:
        """Sends `splits[i]` rows to member i, or equal shares, and concatenates the rows received.

        With `splits`, it also returns how many rows came from each member.
        """
        operation = Operation(
            ALLTOALL, name, process_set.process_set_id, numbers=self._rows(splits)
        )
        result, received = self.backend.alltoall(operation, tensor)
        return result if splits is None else (result, self.backend.make_splits(received))

    def alltoall_async(
        self,
        tensor: T,
        splits: Any = None,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        """`synchronize` always returns a pair: the rows, and how many came from each member."""
        operation = Operation(
            ALLTOALL, name, process_set.process_set_id, numbers=self._rows(splits)
        )
        request, finish = self.backend.start(operation, (tensor,), False)
        return handles.register(
            request, lambda: (finish()[0], self.backend.make_splits(request.splits()))
        )

    def send(
        self,
        tensor: T,
        dest: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> None:
        """Waits until `dest` has taken the tensor, with a `recv` of the same name."""
        handles.synchronize(self.send_async(tensor, dest, name, process_set))

    def send_async(
        self,
        tensor: T,
        dest: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        operation = Operation(SEND, name, process_set.process_set_id, peer=dest)
        return self._start_single(operation, tensor)

    def recv(
        self,
        tensor: T,
        source: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        """Fills and returns `tensor`, which must have the shape and type of what `source` sends."""
        operation = Operation(RECV, name, process_set.process_set_id, peer=source)
        return self.backend.run_in_place(operation, (tensor,))[0]

    def recv_async(
        self,
        tensor: T,
        source: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> int:
        operation = Operation(RECV, name, process_set.process_set_id, peer=source)
        return self._start_single(operation, tensor, in_place=True)

    def sendrecv(
        self,
        tensor: T,
        dest: int | None,
        source: int | None,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        """Sends to `dest` while receiving from `source`, so a ring cannot deadlock.

        The tensor received has the shape and type of `tensor`. Without a `dest` nothing is sent.
        Without a `source` the result is zeros.
        """
        return self.backend.sendrecv(
            Operation(SEND, name, process_set.process_set_id), tensor, dest, source
        )

    def _rows(self, splits: Any) -> tuple[int, ...] | None:
        if splits is None:
            return None
        rows = splits if isinstance(splits, list | tuple) else self.backend.read_splits(splits)
        try:
            return tuple([operator.index(count) for count in rows])
        except TypeError:
            raise ValueError(f"splits must be one row count per rank, not {splits!r}") from None
