"""Keeps TensorFlow from freeing the memory of the binding's own variables twice.

When a compiled function writes a variable, TensorFlow donates the variable's memory to XLA for the
new value. If TensorFlow then refuses one of the function's results, as it does a TensorList, both
XLA and the variable free that memory. Memory that a second tensor shares is never donated.
"""

import tensorflow as tf

from hvdrun.tensorflow import _internals


class Guard:
    """Shares a scalar variable's memory during each call of a compiled function that writes it."""

    def __init__(self, variable: tf.Variable) -> None:
        self._variable = variable
        self._eager_value: tf.Tensor | None = None
        with tf.init_scope(), tf.device(None):
            # A graph has no other way to keep a tensor until a later op has ended.
            self.holder = _internals.plain_variable(tf.zeros([], variable.dtype), variable.shape)

    def protect(self) -> None:
        """Covers the function being traced, and all that call it."""
        if tf.executing_eagerly() or not tf.compat.v1.executing_eagerly_outside_functions():
            return
        is_compiled = _internals.is_always_compiled(tf.compat.v1.get_default_graph())
        _internals.before_each_call(self, self._share if is_compiled else self.protect)

    def _share(self) -> None:
        if tf.executing_eagerly():
            self._eager_value = self._read()
            return
        self.protect()
        graph = tf.compat.v1.get_default_graph()
        if _internals.is_function(graph) and not _internals.is_always_compiled(graph):
            holder = _internals.shared_handle(self.holder)
            assignment = tf.raw_ops.AssignVariableOp(resource=holder, value=self._read())
            _internals.keep_out_of_clusters(assignment)

    def _read(self) -> tf.Tensor:
        handle = _internals.shared_handle(self._variable)
        value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=self._variable.dtype)
        if not tf.executing_eagerly():
            _internals.keep_out_of_clusters(value.op)
        return value
