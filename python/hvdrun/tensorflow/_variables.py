"""Treats TensorFlow's and Keras's variables alike, and makes variables for the binding's use."""

from typing import Any

import tensorflow as tf

from hvdrun.tensorflow import _internals


def unwrapped(source: Any) -> Any:
    """The TensorFlow variable inside a Keras one. Anything else is returned as it is."""
    inner = getattr(source, "_value", None)
    return inner if isinstance(inner, tf.Variable) else source


def key_of(source: Any) -> Any:
    return unwrapped(source).ref()


def name_of(source: Any) -> str:
    """A tensor that is not in a graph has no name."""
    name = getattr(source, "path", None) or getattr(source, "name", "a tensor")
    return str(name).removesuffix(":0")


class HiddenVariable:
    """A variable that starts at zero, and that no initializer, saver or optimizer knows of."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        with tf.init_scope():
            zeros = tf.zeros(shape, tf.as_dtype(dtype).base_dtype)
            self.variable = _internals.plain_variable(zeros, zeros.shape)

    def read(self) -> tf.Tensor:
        variable = self.variable
        if tf.compat.v1.executing_eagerly_outside_functions():
            return variable.read_value()
        return tf.cond(
            variable.is_initialized(),
            variable.read_value,
            lambda: tf.zeros(variable.shape, variable.dtype),
        )

    def write(self, value: tf.Tensor) -> tf.Operation | None:
        return self.variable.assign(value, read_value=False)
