"""The forms in which a gradient travels. All ranks must use the same one for a variable."""

import enum
from typing import Any

import tensorflow as tf

from hvdrun.tensorflow._variables import unwrapped


class Form(enum.IntEnum):
    """A form can represent all earlier ones, so the ranks agree on the maximum of their forms."""

    NONE = 0
    SLICES = 1
    PADDED_SLICES = 2  # Slices whose number XLA can compile, as in _padded_slices.py.
    DENSE = 3


def form_of(grad: Any, sparse_form: Form) -> Form:
    if grad is None:
        return Form.NONE
    return sparse_form if isinstance(grad, tf.IndexedSlices) else Form.DENSE


def in_form(grad: Any, form: Form, source: Any, leading_shape: tf.Tensor | None = None) -> Any:
    """A missing gradient becomes zeros, whose shape is `leading_shape` and then the source's."""
    if form is Form.NONE:
        return grad
    if grad is not None:
        return tf.convert_to_tensor(grad) if form is Form.DENSE else grad
    source = unwrapped(source)
    dtype = source.dtype.base_dtype
    shape = source.shape.as_list() if source.shape.is_fully_defined() else tf.shape(source)
    if form is not Form.DENSE:
        values = tf.zeros(tf.concat([[0], tf.cast(shape, tf.int32)[1:]], 0), dtype)
        return tf.IndexedSlices(values, tf.zeros([0], tf.int64), tf.cast(shape, tf.int32))
    if leading_shape is not None:
        shape = tf.concat([leading_shape, tf.cast(shape, tf.int32)], 0)
    return tf.zeros(shape, dtype)
