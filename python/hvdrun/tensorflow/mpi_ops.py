"""The collectives that move tensors without reducing them, and the job's shape as tensors."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common import basics as _basics
from hvdrun.common import job as _job
from hvdrun.common.basics import *
from hvdrun.common.operation import ALLGATHER, ALLTOALL, BROADCAST, JOIN, Operation
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.tensorflow import _names, _state
from hvdrun.tensorflow._call import Call
from hvdrun.tensorflow._gradients import collective

# AutoGraph would otherwise rewrite this package's Python along with the function that calls it.
plain = tf.autograph.experimental.do_not_convert


@plain
def allgather(
    tensor: Any,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
    *,
    max_rows: int | None = None,
) -> tf.Tensor:
    """Concatenates the members' tensors along the first dimension, whose length may differ.

    If the lengths differ, XLA needs `max_rows`, an upper bound on the rows of the result.
    """
    return grouped_allgather([tensor], name, ignore_name_scope, process_set, max_rows=max_rows)[0]


@plain
def grouped_allgather(
    tensors: Sequence[Any],
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
    *,
    max_rows: int | Sequence[int] | None = None,
) -> list[tf.Tensor]:
    """Gathers several tensors as one operation. `max_rows` is one bound, or one for each."""
    name = _names.scoped(name, ignore_name_scope)
    call = Call(Operation(ALLGATHER, name, process_set.process_set_id))
    return collective(call.bounded(max_rows, len(tensors)), tensors).results


@plain
def broadcast(
    tensor: Any,
    root_rank: int,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
) -> tf.Tensor:
    """Returns the root's tensor. `root_rank` is a rank of the whole job, even in a subset."""
    name = _names.scoped(name, ignore_name_scope)
    operation = Operation(BROADCAST, name, process_set.process_set_id, peer=root_rank)
    return collective(Call(operation), [tensor]).results[0]


@plain
def broadcast_(
    variables: Sequence[Any],
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> list[tf.Tensor]:
    """Gives the variables the root's values, as one operation, and returns those values."""
    variables = list(variables)
    operation = Operation(
        BROADCAST, _names.scoped(name), process_set.process_set_id, peer=root_rank
    )
    values = collective(Call(operation), [tf.stop_gradient(v) for v in variables]).results
    return [
        tf.convert_to_tensor(variable.assign(value))
        for variable, value in zip(variables, values, strict=True)
    ]


@plain
def alltoall(
    tensor: Any,
    splits: Any = None,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
    *,
    max_rows: int | None = None,
) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
    """Sends `splits[i]` rows to member i, or equal shares, and concatenates the rows received.

    With `splits`, it also returns how many rows came from each member. Unless as many rows arrive
    as `tensor` has, XLA needs `max_rows`, an upper bound on the rows received.
    """
    if splits is not None:
        splits = tf.convert_to_tensor(splits, dtype_hint=tf.int32)
        if splits.dtype != tf.int32:
            message = f"hvdrun: splits must be int32, not {splits.dtype.name}"
            raise tf.errors.InvalidArgumentError(None, None, message)
    name = _names.scoped(name, ignore_name_scope)
    call = Call(Operation(ALLTOALL, name, process_set.process_set_id), splits)
    received, (result,) = collective(call.bounded(max_rows, 1), [tensor])
    return result if splits is None else (result, received)


@plain
def join() -> tf.Tensor:
    """Waits until every rank has joined, and returns the last to do so.

    Meanwhile this rank adds zeros to the others' allreduces.
    """
    return collective(Call(Operation(JOIN)), [0]).results[0]


@plain
def size_op(process_set_id: int = 0, name: str | None = None) -> tf.Tensor:
    """The size of a process set when the graph runs, not when it was traced."""
    return _fact(process_set_id, _state.SET_SIZE, name)


@plain
def process_set_included_op(process_set_id: int = 0, name: str | None = None) -> tf.Tensor:
    """1 if this rank is a member of the process set, else 0."""
    return tf.cast(_fact(process_set_id, _state.SET_POSITION, None) >= 0, tf.int32, name=name)


@plain
def rank_op(name: str | None = None) -> tf.Tensor:
    return _fact(0, _state.RANK, name)


@plain
def local_rank_op(name: str | None = None) -> tf.Tensor:
    return _fact(0, _state.LOCAL_RANK, name)


@plain
def local_size_op(name: str | None = None) -> tf.Tensor:
    return _fact(0, _state.LOCAL_SIZE, name)


def _fact(process_set_id: int, index: int, name: str | None) -> tf.Tensor:
    if tf.compat.v1.executing_eagerly_outside_functions():
        if not _basics.is_initialized():
            raise tf.errors.FailedPreconditionError(None, None, _job.NOT_INITIALIZED)
        if _state.current_facts(process_set_id)[_state.SET_SIZE] == 0:
            message = f"hvdrun: there is no process set {process_set_id}"
            raise tf.errors.InvalidArgumentError(None, None, message)
    return tf.identity(_state.State(process_set_id).fact(index), name=name)
