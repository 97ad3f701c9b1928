"""Calls Python from a graph, compiled or not, in order with the graph's collectives.

`tf.py_function` would not do: XLA cannot compile it, and XLA drops assertions.
"""

import ctypes
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from hvdrun.common import arrays, xla
from hvdrun.common.operation import Operation
from hvdrun.tensorflow import _internals, _library, _routes
from hvdrun.tensorflow._call import Call
from hvdrun.tensorflow._state import State

_Function = Callable[[Any, arrays.Array], None]
_functions: dict[str, _Function] = {}


def callable_from_graphs(function: _Function) -> _Function:
    """A graph refers to the function by its name, so a saved graph finds it too."""
    _functions[function.__name__] = function
    return function


class HostCall(NamedTuple):
    """`function(details, values())`, to be called if `condition` holds."""

    condition: Any
    function: _Function
    details: Any  # Anything that JSON can hold.
    values: Callable[[], tf.Tensor]  # Makes a float64 vector. It runs only if `condition` holds.


def run_first(calls: Sequence[HostCall]) -> list[tf.Tensor]:
    """Makes the first call whose condition holds. Returns control dependencies on it.

    In a graph, the function's exception becomes a `tf.errors.FailedPreconditionError`.
    """
    with _internals.stop_recording():
        if tf.executing_eagerly():
            if call := next((call for call in calls if call.condition), None):
                call.function(call.details, call.values().numpy())
            return []
        index = tf.constant(0)
        for number, call in reversed(list(enumerate(calls, 1))):
            index = tf.where(call.condition, number, index)
        branches = [lambda: tf.constant(0), *(lambda call=call: _traced(call) for call in calls)]
        if tf.compat.v1.executing_eagerly_outside_functions():
            return [_internals.opaque_switch(index, branches)]
        return [tf.switch_case(index, branches)]


def _traced(call: HostCall) -> tf.Tensor:
    operation = Operation(xla.HOST_CALL, json.dumps([call.function.__name__, call.details]))
    results = _routes.run(Call(operation), [call.values()], State(0)).results
    with tf.control_dependencies(results):
        return tf.identity(tf.constant(0))


@ctypes.CFUNCTYPE(
    ctypes.c_bool,
    ctypes.c_char_p,
    ctypes.POINTER(ctypes.c_double),
    ctypes.c_size_t,
    ctypes.c_void_p,
    ctypes.c_size_t,
)
def _dispatch(text: bytes, values: Any, count: int, error: int, error_bytes: int) -> bool:
    """The `hvdrun_xla_host_function` of python/xla/host_function.h."""
    try:
        name, details = json.loads(text)
        _functions[name](details, np.array(values[:count]))
    except BaseException as exception:
        message = f"{type(exception).__name__}: {exception}".encode()[: error_bytes - 1]
        ctypes.memmove(error, message, len(message))
        return False
    return True


_library.set_host_function(_dispatch)
