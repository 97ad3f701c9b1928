"""Collectives on Python objects, which travel as signed pickles."""

from typing import Any

import numpy as np

from hvdrun.common import arrays, job, signed_pickles
from hvdrun.common.handles import Pending
from hvdrun.common.operation import ALLGATHER, BROADCAST, Operation
from hvdrun.common.process_sets import ProcessSet, global_process_set


def broadcast_object(
    obj: Any,
    root_rank: int = 0,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Returns the root's `obj` on every member of the set."""

    def broadcast(array: arrays.Array, part: str) -> arrays.Array:
        part_name = None if name is None else f"{name}.{part}"
        operation = Operation(BROADCAST, part_name, process_set.process_set_id, peer=root_rank)
        return arrays.run(operation, [array], in_place=True)[0]

    is_root = job.current().rank == root_rank
    payload = np.frombuffer(signed_pickles.dumps(obj) if is_root else b"", np.uint8)
    length = broadcast(np.array([payload.size], np.int64), "size")[0]
    payload = broadcast(payload if is_root else np.empty(length, np.uint8), "data")
    return obj if is_root else signed_pickles.loads(payload.data, root_rank)


def allgather_object(
    obj: Any, name: str | None = None, process_set: ProcessSet = global_process_set
) -> list[Any]:
    """Returns every member's `obj`, in rank order, with None for a member that has joined."""
    pending = start_object_allgather(obj, name, process_set)
    ends = np.cumsum(pending.request.splits())
    parts = np.split(pending.finish()[0], ends[:-1])
    senders = process_set.ranks or range(len(parts))
    return [
        signed_pickles.loads(part.data, sender) if part.size else None
        for sender, part in zip(senders, parts, strict=True)
    ]


def start_object_allgather(obj: Any, name: str | None, process_set: ProcessSet) -> Pending:
    """Submits this member's part of `allgather_object`."""
    job.require_for_collective()
    payload = np.frombuffer(signed_pickles.dumps(obj), np.uint8)
    return arrays.start(Operation(ALLGATHER, name, process_set.process_set_id), [payload], False)
