"""Allreduce and reducescatter. The `device_*` parameters are ignored."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common import basics
from hvdrun.common.operation import (
    ALLGATHER,
    ALLREDUCE,
    REDUCESCATTER,
    Adasum,
    Average,
    Operation,
    Sum,
    choose_reduction,
)
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.tensorflow import _names
from hvdrun.tensorflow._call import Call, Fit
from hvdrun.tensorflow._gradients import collective
from hvdrun.tensorflow._state import SET_SIZE, State
from hvdrun.tensorflow.compression import Compression
from hvdrun.tensorflow.mpi_ops import plain


@plain
def allreduce(
    tensor: Any,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
    *,
    max_rows: int | None = None,
) -> Any:
    """Returns postscale * reduce(prescale * tensor) over the set; by default the average.

    `IndexedSlices` are gathered instead, which sums or averages them without making them dense.
    If the ranks have different numbers of slices, XLA needs `max_rows`, a bound on their total.
    """
    operation = Operation(
        ALLREDUCE,
        _names.scoped(name, ignore_name_scope),
        process_set.process_set_id,
        choose_reduction(average, op),
        prescale_factor,
        postscale_factor,
    )
    return _allreduce(operation, [tensor], compression, max_rows)[0]


@plain
def grouped_allreduce(
    tensors: Sequence[Any],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
    name: str | None = None,
    *,
    max_rows: int | None = None,
) -> list[Any]:
    """Reduces several tensors, of any types, as one operation."""
    operation = Operation(
        ALLREDUCE,
        _names.scoped(name, ignore_name_scope),
        process_set.process_set_id,
        choose_reduction(average, op),
        prescale_factor,
        postscale_factor,
    )
    return _allreduce(operation, list(tensors), compression, max_rows)


@plain
def reducescatter(
    tensor: Any,
    device_dense: str = "",
    compression: Any = Compression.none,
    op: int = Average,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> tf.Tensor:
    """Sums or averages, and returns this member's share of the rows."""
    name = _names.scoped(name, ignore_name_scope)
    operation = Operation(
        REDUCESCATTER, name, process_set.process_set_id, op, prescale_factor, postscale_factor
    )
    return _reducescatter(operation, [tensor], compression)[0]


@plain
def grouped_reducescatter(
    tensors: Sequence[Any],
    device_dense: str = "",
    compression: Any = Compression.none,
    op: int = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[tf.Tensor]:
    operation = Operation(
        REDUCESCATTER, None, process_set.process_set_id, op, prescale_factor, postscale_factor
    )
    return _reducescatter(operation, tensors, compression)


def _reducescatter(operation: Operation, tensors: Sequence[Any], compression: Any) -> list[Any]:
    if operation.reduction not in (Average, Sum):
        raise NotImplementedError("reducescatter takes op=Average or op=Sum")
    return _compressed(operation, tensors, compression)


def _allreduce(
    operation: Operation, tensors: list[Any], compression: Any, max_rows: int | None
) -> list[Any]:
    basics.size()  # It raises if init() has not been called.
    if operation.reduction == Adasum and operation.process_set_id != 0:
        raise NotImplementedError("Adasum needs the global process set")
    sparse = [t for t in tensors if isinstance(t, tf.IndexedSlices)]
    dense = [t for t in tensors if not isinstance(t, tf.IndexedSlices)]
    gathered = iter(_gather_slices(operation, sparse, max_rows) if sparse else ())
    reduced = iter(_compressed(operation, dense, compression))
    return [next(gathered if isinstance(t, tf.IndexedSlices) else reduced) for t in tensors]


def _compressed(operation: Operation, tensors: Sequence[Any], compression: Any) -> list[tf.Tensor]:
    pairs = [compression.compress(tf.convert_to_tensor(tensor)) for tensor in tensors]
    results = collective(Call(operation), [tensor for tensor, _ in pairs]).results
    return [compression.decompress(r, ctx) for r, (_, ctx) in zip(results, pairs, strict=True)]


def _gather_slices(
    operation: Operation, slices: list[tf.IndexedSlices], max_rows: int | None
) -> list[tf.IndexedSlices]:
    if operation.reduction not in (Average, Sum):
        raise NotImplementedError("IndexedSlices can only be summed or averaged")
    if operation.prescale != 1 or operation.postscale != 1:
        raise NotImplementedError("IndexedSlices take no scale factors")
    name = operation.name and f"{operation.name}.slices"
    # Under XLA, zeros stand in for the slices of a rank that has joined.
    call = Call(Operation(ALLGATHER, name, operation.process_set_id), fit=Fit.PADDED)
    call = call.bounded(max_rows, 2 * len(slices))
    gathered = collective(call, [s.values for s in slices] + [s.indices for s in slices]).results
    values, indices = gathered[: len(slices)], gathered[len(slices) :]
    if operation.reduction == Average:
        size = State(operation.process_set_id).fact(SET_SIZE)
        values = [divided(value, size) for value in values]
    return [
        tf.IndexedSlices(value, index, original.dense_shape)
        for value, index, original in zip(values, indices, slices, strict=True)
    ]


def divided(grad: Any, size: tf.Tensor) -> Any:
    """Divides a tensor or slices by a number of ranks, which a narrow type may not hold."""
    if isinstance(grad, tf.IndexedSlices):
        return tf.IndexedSlices(divided(grad.values, size), grad.indices, grad.dense_shape)
    if grad.dtype.is_integer:
        wide = tf.float32 if grad.dtype.size < 4 else tf.float64  # As in TensorFlow's own `/`.
        return tf.cast(grad, wide) / tf.cast(size, wide)
    wide = tf.float32 if grad.dtype.size < 4 else grad.dtype
    return tf.cast(tf.cast(grad, wide) / tf.cast(size, wide), grad.dtype)
