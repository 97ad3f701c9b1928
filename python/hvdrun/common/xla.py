"""What the TensorFlow and JAX bindings share: their native libraries, and how they talk to them."""

import operator
from collections.abc import Mapping
from pathlib import Path

from hvdrun import _core
from hvdrun.common.operation import Operation

START_TARGET, DONE_TARGET = "hvdrun_start", "hvdrun_done"

# A kind of call that is no collective: see python/xla/host_function.h.
HOST_CALL = _core.HOST_CALL

# The kinds whose results need not have as many rows as their inputs.
MOVES_ROWS = tuple(_core.MOVES_ROWS)

# Stands for a process set that is not registered, so that the runtime refuses the call.
NO_PROCESS_SET = -1

_BUCKET_BYTES = 25 << 20


def library_path(name: str) -> str:
    return str(Path(_core.__file__).with_name(f"libhvdrun_{name}.so"))


def checked_bound(max_rows: int) -> int:
    if operator.index(max_rows) < 0:
        raise ValueError(f"max_rows must not be negative, and is {max_rows}")
    return operator.index(max_rows)


def buckets(sizes: Mapping[int, int]) -> list[list[int]]:
    """Splits gradients, given as bytes by position, into operations. The last come first, so that
    those of the last layers can travel while those of the first are being computed."""
    found: dict[int, list[int]] = {}
    total = 0
    for position in sorted(sizes, reverse=True):
        found.setdefault(total // _BUCKET_BYTES, []).append(position)
        total += sizes[position]
    return list(found.values())


def encode(operation: Operation, **fields: int) -> str:
    """The text that `CallSpec` parses. The name is used as it is. The other fields:

    queue_repeats: the name may be in flight already.
    has_splits: an alltoall comes with splits.
    compilable: TensorFlow's graph also holds the custom calls.
    tensors: how many inputs the custom calls have.
    has_counts: they also take and give row counts and splits.
    bounded: a result may have fewer rows than its buffer.
    wave: shared by calls that are all started before any is awaited.
    """
    process_set = operation.process_set_id
    numbers = {
        "kind": operation.kind,
        "reduction": operation.reduction,
        "process_set": NO_PROCESS_SET if process_set is None else process_set,
        "peer": operation.peer,
        **fields,
    }
    words = " ".join(f"{key}={operator.index(value)}" for key, value in numbers.items())
    scales = f"prescale={float(operation.prescale)!r} postscale={float(operation.postscale)!r}"
    return f"{words} {scales} name={operation.name or ''}"
