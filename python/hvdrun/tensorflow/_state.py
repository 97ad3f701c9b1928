"""The variables that traced collectives share: an ordering token, and the job's shape."""

import contextlib
import functools
import threading
import weakref
from typing import Any

import numpy as np
import tensorflow as tf

from hvdrun.common import job, process_sets
from hvdrun.tensorflow import _internals
from hvdrun.tensorflow._donation import Guard

# Positions in the vector of facts. The position in the set is -1 for a rank outside it.
SET_SIZE, SET_POSITION, RANK, LOCAL_RANK, LOCAL_SIZE = range(5)

_TOKEN = "token"
_lock = threading.Lock()
# The token, and the facts by process set id. They are int64 because TensorFlow has no int32
# variables on a GPU.
_variables: dict[Any, tf.Variable] = {}
_other_variables: "weakref.WeakValueDictionary[int, tf.Variable]" = weakref.WeakValueDictionary()


def current_facts(process_set_id: int | None) -> list[int]:
    """Before init, or for an unknown set, the size is 0."""
    if not job.is_loaded():
        return [0, -1, -1, -1, 0]
    own = job.current()
    ranks = process_sets.ranks_of(-1 if process_set_id is None else process_set_id) or ()
    position = ranks.index(own.rank) if own.rank in ranks else -1
    return [len(ranks), position, own.rank, own.local_rank, own.local_size]


def _value(key: Any) -> tf.Tensor:
    """The facts are the shape of an empty tensor, each plus 1.

    XLA knows a variable's shape within loops and branches, where its value is not a constant.
    """
    return tf.zeros([] if key == _TOKEN else [*(f + 1 for f in current_facts(key)), 0], tf.int64)


def _variable(key: Any) -> tf.Variable:
    with _lock, tf.init_scope(), tf.device(None):
        if key not in _variables:
            shape = tf.TensorShape([] if key == _TOKEN else None)
            _variables[key] = _internals.plain_variable(_value(key), shape)
        return _variables[key]


@tf.function(
    autograph=False, input_signature=[tf.TensorSpec([], tf.resource), tf.TensorSpec(None, tf.int64)]
)
def _reshape(handle: tf.Tensor, value: tf.Tensor) -> None:
    """Auto-clustering may compile even an eager assignment, and XLA cannot change the shape."""
    _internals.keep_out_of_clusters(tf.raw_ops.AssignVariableOp(resource=handle, value=value))


def _refresh(changed_set: int | None) -> None:
    # The variables are eager ones, even if `init` is called while a TensorFlow 1 graph is built.
    with _lock, _internals.eager_mode() if _variables else contextlib.nullcontext():
        for key in _variables if changed_set is None else [changed_set]:
            if key != _TOKEN and key in _variables:
                _reshape.get_concrete_function()(_variables[key].handle, _value(key))


job.on_membership_change(_refresh)


def traced_variables() -> list[tf.Variable]:
    """The variables that traced collectives use. A SavedModel with such functions must own them."""
    with _lock:
        return list({**{id(v): v for v in _variables.values()}, **_other_variables}.values())


def guarded(variable: tf.Variable) -> Guard:
    """For a variable that traces write. `traced_variables` lists it for as long as it lives."""
    guard = Guard(variable)
    if tf.compat.v1.executing_eagerly_outside_functions():
        with _lock:
            _other_variables.update({id(v): v for v in (variable, guard.holder)})
    return guard


@functools.cache
def _token_guard() -> Guard:
    return guarded(_variable(_TOKEN))


class State:
    """The variables as one graph sees them. Eager calls and TensorFlow 1 graphs have none.

    Reading the job's shape from a variable keeps a traced function right after a resize, and XLA
    can still use it in a shape: it compiles again when the variable changes.
    """

    def __init__(self, process_set_id: int | None) -> None:
        self._process_set_id = process_set_id
        self.token: tf.Tensor | None = None
        self._facts: tf.Tensor | None = None
        if tf.executing_eagerly() or not tf.compat.v1.executing_eagerly_outside_functions():
            return
        if not _internals.is_function(tf.compat.v1.get_default_graph()):
            return
        self.token = _internals.shared_handle(_variable(_TOKEN))
        _token_guard().protect()
        self._facts = _internals.shared_handle(_variable(process_set_id))

    def fact(self, index: int) -> tf.Tensor:
        """An int32 scalar, evaluated when the graph runs."""
        if self._facts is not None:
            return tf.ensure_shape(tf.raw_ops.VariableShape(input=self._facts)[index] - 1, [])

        def read() -> np.int32:
            return np.int32(current_facts(self._process_set_id)[index])

        if tf.executing_eagerly() or _internals.is_always_compiled(
            tf.compat.v1.get_default_graph()
        ):
            return tf.constant(read())
        return tf.ensure_shape(tf.numpy_function(read, [], tf.int32), [])
