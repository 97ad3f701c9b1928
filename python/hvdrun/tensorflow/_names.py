"""The names that match TensorFlow's collectives across ranks.

Unnamed calls, and all eager calls, are named after their kind. They are matched in call order,
whether a rank runs them eagerly, in a function or under XLA.
"""

import tensorflow as tf

from hvdrun.common.operation import (
    ALLGATHER,
    ALLREDUCE,
    ALLTOALL,
    BROADCAST,
    JOIN,
    REDUCESCATTER,
    Operation,
)
from hvdrun.tensorflow._state import State

_KINDS = {
    ALLREDUCE: "HorovodAllreduce",
    ALLGATHER: "HorovodAllgather",
    BROADCAST: "HorovodBroadcast",
    ALLTOALL: "HorovodAlltoall",
    REDUCESCATTER: "HorovodReducescatter",
    JOIN: "HorovodJoin",
}


def scoped(name: str | None, ignore_name_scope: bool = False) -> str | None:
    """The user's name, within the current name scope."""
    if not name or tf.executing_eagerly():
        return None
    scope = "" if ignore_name_scope else tf.get_current_name_scope()
    return f"{scope}/{name}" if scope else name


def for_runtime(operation: Operation, state: State) -> Operation:
    name = operation.name or _KINDS[operation.kind]
    if state.token is None and not tf.executing_eagerly():
        name = _numbered(name, operation.process_set_id)
    return operation._replace(name=name)


def unique_in_session(name: str, process_set_id: int | None) -> str:
    """`name`, with a number if a TensorFlow 1 graph has used it before."""
    is_ordered = tf.compat.v1.executing_eagerly_outside_functions()
    return name if is_ordered else _numbered(name, process_set_id)


def _numbered(name: str, process_set_id: int | None) -> str:
    """A session runs any part of a graph in any order, so each call needs a name of its own."""
    with tf.init_scope():
        graph = tf.compat.v1.get_default_graph()
    uses = graph._hvdrun_name_uses = getattr(graph, "_hvdrun_name_uses", {})
    key = (process_set_id, name)
    uses[key] = uses.get(key, -1) + 1
    return f"{name}#{uses[key]}" if uses[key] else name
