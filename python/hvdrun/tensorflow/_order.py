"""Orders the collectives of a graph, which neither TensorFlow nor XLA would do.

A token passes through every call, and through a variable between calls, so that the order also
holds across nested functions, loops and branches. Starts are therefore in program order on every
rank, and no placement of the dones can deadlock.
"""

import itertools
from collections.abc import Sequence

import tensorflow as tf

from hvdrun.tensorflow import _internals
from hvdrun.tensorflow._state import State

_wave_numbers = itertools.count(1)


class Order:
    """Tracks the ordering token within one graph."""

    def __init__(self) -> None:
        self.wave: Wave | None = None
        self._last_store: tf.Tensor | None = None

    @staticmethod
    def of_default_graph() -> "Order":
        graph = tf.compat.v1.get_default_graph()
        order: Order = getattr(graph, "_hvdrun_order", None) or Order()
        graph._hvdrun_order = order
        return order

    def load(self, state: State) -> tf.Tensor:
        if state.token is None:
            return tf.zeros([], tf.int64) if self._last_store is None else self._last_store
        token = tf.raw_ops.ReadVariableOp(resource=state.token, dtype=tf.int64)
        token.set_shape([])
        return token

    def store(self, state: State, token: tf.Tensor) -> tf.Tensor | tf.Operation:
        """Returns what the call's results must depend on, so that the store is not pruned."""
        if state.token is not None:
            return tf.raw_ops.AssignVariableOp(resource=state.token, value=token)
        self._last_store = token
        return token


class Wave:
    """Successive compiled collectives, none of which needs another's result.

    All are started before the first is awaited. So the runtime can fuse them, ranks may list named
    ones in any order, and when one fails every rank has started the same ones.
    """

    def __init__(self, token: tf.Tensor) -> None:
        self.number = next(_wave_numbers)
        self.start_token = token
        self._done_token: tf.Tensor | None = None
        self._gate: tf.Operation | None = None
        self._dependents: set[tf.Operation] = set()
        self._scanned = 0

    def started(self, token: tf.Tensor) -> tf.Tensor:
        """Takes the token of a new start, and returns the token for its done."""
        self.start_token = token
        if self._gate is None:
            self._done_token = tf.identity(token)
            self._gate = self._done_token.op
        else:
            _internals.replace_input(self._gate, 0, token)
        return self._done_token

    def awaited(self, token: tf.Tensor, results: Sequence[tf.Tensor]) -> None:
        self._done_token = token
        self._dependents.update(tensor.op for tensor in [token, *results])
        self._scanned = len(token.graph.get_operations())

    def admits(self, inputs: Sequence[tf.Tensor], state: State) -> bool:
        for op in self.start_token.graph.get_operations()[self._scanned :]:
            if any(tensor is state.token for tensor in op.inputs):
                return False  # A function, loop or branch with collectives of its own.
            sources = itertools.chain((tensor.op for tensor in op.inputs), op.control_inputs)
            if not self._dependents.isdisjoint(sources):
                if op.op_def is None or op.op_def.is_stateful:
                    return False  # The inputs may depend on this op, such as through a variable.
                self._dependents.add(op)
        return self._dependents.isdisjoint(tensor.op for tensor in inputs)
