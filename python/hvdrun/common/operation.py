"""The description of an operation, with the numbers of the C API."""

import warnings
from typing import NamedTuple

from hvdrun import _core

Average = _core.REDUCTIONS["Average"]
Sum = _core.REDUCTIONS["Sum"]
Adasum = _core.REDUCTIONS["Adasum"]
Min = _core.REDUCTIONS["Min"]
Max = _core.REDUCTIONS["Max"]
Product = _core.REDUCTIONS["Product"]

ALLREDUCE = _core.KINDS["allreduce"]
ALLGATHER = _core.KINDS["allgather"]
BROADCAST = _core.KINDS["broadcast"]
ALLTOALL = _core.KINDS["alltoall"]
REDUCESCATTER = _core.KINDS["reducescatter"]
BARRIER = _core.KINDS["barrier"]
JOIN = _core.KINDS["join"]
SEND = _core.KINDS["send"]
RECV = _core.KINDS["recv"]
ADD_PROCESS_SET = _core.KINDS["add_process_set"]
REMOVE_PROCESS_SET = _core.KINDS["remove_process_set"]
FIND_PROCESS_SET = _core.KINDS["find_process_set"]

# The kinds whose result is shaped like their input. The runtime allocates the results of the rest.
KEEPS_SHAPE = tuple(_core.KEEPS_SHAPE)


class Operation(NamedTuple):
    """All of an operation but its tensors. The extension module reads the fields by position."""

    kind: int
    name: str | None = None  # without the "allreduce." that the extension module puts in front
    process_set_id: int | None = 0
    reduction: int = Average
    prescale: float = 1.0
    postscale: float = 1.0
    peer: int = 0  # the root of a broadcast, or the other end of a send or receive
    numbers: tuple[int, ...] | None = None  # the splits of an alltoall, or a new set's ranks
    staged: bool = False  # The tensors may be host copies, and may match others' GPU tensors.
    exchange: bool = False  # It is one of a send and a receive that are submitted together.


def choose_reduction(average: bool | None, op: int | None) -> int:
    """The reduction meant by `op`, or by the deprecated `average`."""
    if average is None:
        return Average if op is None else op
    if op is not None:
        raise ValueError("both op and the deprecated average were given: pass only op")
    warnings.warn(
        "average is deprecated: pass op=Average or op=Sum", DeprecationWarning, stacklevel=3
    )
    return Average if average else Sum
