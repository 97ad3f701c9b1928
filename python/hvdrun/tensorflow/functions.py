"""Broadcasts of variables, and collectives on Python objects."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from hvdrun.common import objects
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.tensorflow.mpi_ops import broadcast_, plain


@plain
def broadcast_variables(
    variables: Iterable[Any],
    root_rank: int,
    process_set: ProcessSet = global_process_set,
    inplace: bool = False,
) -> tf.Operation | None:
    """Assigns the root's values to the variables. `inplace` is ignored."""
    return tf.group(broadcast_(variables, root_rank, process_set=process_set))


def broadcast_global_variables(root_rank: int) -> tf.Operation:
    """An op that broadcasts all global variables of a TensorFlow 1 graph."""
    if tf.executing_eagerly():
        raise RuntimeError(
            "eager TensorFlow has no global variables: call broadcast_variables(variables, "
            "root_rank) with those of the model and the optimizer"
        )
    return broadcast_variables(tf.compat.v1.global_variables(), root_rank)


class BroadcastGlobalVariablesHook(tf.compat.v1.train.SessionRunHook):
    """Broadcasts the global variables whenever a monitored session is created."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        self.root_rank = root_rank
        self.device = device
        self.bcast_op: tf.Operation | None = None

    def begin(self) -> None:
        if self.bcast_op is None or self.bcast_op.graph is not tf.compat.v1.get_default_graph():
            with tf.device(self.device):
                self.bcast_op = broadcast_global_variables(self.root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self.bcast_op)


def broadcast_object(
    obj: Any,
    root_rank: int = 0,
    session: Any = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Returns the root's `obj`. It runs immediately, even in graph mode, and ignores `session`."""
    return objects.broadcast_object(obj, root_rank, name, process_set)


def broadcast_object_fn(
    root_rank: int = 0,
    session: Any = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Callable[[Any], Any]:
    """`broadcast_object` as a function of the object alone."""
    return functools.partial(
        objects.broadcast_object, root_rank=root_rank, name=name, process_set=process_set
    )


def allgather_object(
    obj: Any,
    session: Any = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> list[Any]:
    """Returns every member's `obj`, in rank order."""
    return objects.allgather_object(obj, name, process_set)
