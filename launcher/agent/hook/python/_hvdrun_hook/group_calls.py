"""Condenses one group's entries of the Flight Recorder to a protocol::GroupCalls."""

from __future__ import annotations

from . import groups, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_POSITIONS = 20_000

# For each operation, the side whose tensor must have one size and type on all ranks. The names are
# those of Gloo and of both NCCL back ends. Any operation that is not listed may differ.
_AGREED_SIDE = {
    "broadcast": "input",
    "reduce": "input",
    "all_reduce": "input",
    "all_gather": "input",
    "_all_gather_base": "input",
    "reduce_scatter": "output",
    "_reduce_scatter_base": "output",
}
# NCCL makes these of sends and receives, which may differ in size from rank to rank.
_AGREED_SIDE_IN_GLOO = {**_AGREED_SIDE, "gather": "input", "scatter": "output"}
# The inputs of these must agree in sum.
_COALESCED = (
    "allreduce_coalesced",
    "allgather_coalesced",
    "allgather_into_tensor_coalesced",
    "all_gather_into_tensor_coalesced",
    "reduce_scatter_tensor_coalesced",
)


def _agreed_side(backend: str, operation: str, entry: dict[str, Any]) -> str | None:
    if operation in _COALESCED:
        return "input"
    side = (_AGREED_SIDE_IN_GLOO if backend == "gloo" else _AGREED_SIDE).get(operation)
    # Older versions record a coalesced call under the plain name, with several tensors.
    if side is None or len(entry[f"{side}_sizes"]) != 1:
        return None
    # In an uneven all_gather or reduce_scatter, the other side lists the size of each rank.
    pieces = entry["output_sizes" if side == "input" else "input_sizes"]
    return side if all(piece == pieces[0] for piece in pieces) else None


def _call(backend: str, entry: dict[str, Any]) -> bytes:
    operation = groups.operation_of(entry)
    side = _agreed_side(backend, operation, entry)
    shapes, types = (entry[f"{side}_sizes"], entry[f"{side}_dtypes"]) if side else ([], [])
    return groups.encode_collective(entry, 0, shapes, types)


class GroupCalls:
    """The collectives of one back end of one group."""

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._finished_through = 0  # Every collective up to this one was seen to have finished.

    def encode(self, entries: list[dict[str, Any]], has_ended: bool) -> bytes:
        """The fields from `has_ended` on. `entries` must be one or more collectives."""
        # A coalesced call may have several entries with one number. The last stands for the call.
        by_number = {entry["collective_seq_id"]: entry for entry in entries}
        last = max(by_number)
        first = max(min(by_number), last - _MOST_POSITIONS)
        is_unbroken = advances = first <= self._finished_through + 1

        calls: dict[bytes, int] = {}
        indices: dict[str, bytes] = {}  # Most calls recur, and encoding each is slow.
        order = []
        for number in range(first, last + 1):
            entry = by_number.get(number)
            if entry is None:
                order.append(wire.int32(-1))
                continue
            finished = groups.is_finished(entry)
            advances = advances and finished
            if advances:
                self._finished_through = max(self._finished_through, number)
            key = (
                f"{entry['profiling_name']}{entry['input_sizes']}{entry['input_dtypes']}"
                f"{entry['output_sizes']}{entry['output_dtypes']}{finished}"
                # The recorder's dump has one object for each distinct frame.
                f"{list(map(id, entry.get('frames', ())))}"
            )
            if key not in indices:
                indices[key] = wire.int32(calls.setdefault(_call(self._backend, entry), len(calls)))
            order.append(indices[key])
        flags = wire.flag(has_ended) + wire.flag(is_unbroken)
        return flags + wire.vector(list(calls)) + wire.int64(first) + wire.vector(order)
