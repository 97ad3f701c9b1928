"""Keeps an optimizer from reducing gradients that a distributed tape has reduced.

The tape marks the tensors that it returns, but clipping or scaling makes new ones. So it also notes
their variables. Unmarked gradients of those are reduced, and then compared: if every rank had the
same one, it had been reduced before.
"""

import contextlib
import weakref
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common.operation import Max
from hvdrun.common.process_sets import ProcessSet
from hvdrun.tensorflow._variables import unwrapped
from hvdrun.tensorflow.reductions import allreduce

# Relative to the largest element. They allow for a sum's rounding, and for different CPUs.
_TOLERANCES = {tf.float16: 2.0**-8, tf.bfloat16: 2.0**-6}
_TOLERANCE = 1e-4

_noted: "weakref.WeakValueDictionary[int, tf.Variable]" = weakref.WeakValueDictionary()


def mark(grads: Sequence[Any], sources: Sequence[Any]) -> None:
    for grad, source in zip(grads, map(unwrapped, sources), strict=True):
        with contextlib.suppress(AttributeError):
            grad._hvdrun_is_reduced = True
        if isinstance(source, tf.Variable):
            _noted[id(source)] = source


def is_marked(grad: Any) -> bool:
    return getattr(grad, "_hvdrun_is_reduced", False)


def mark_local(grad: Any) -> None:
    """For the gradient of a source that is local to the tape."""
    with contextlib.suppress(AttributeError):
        grad._hvdrun_is_local = True


def is_marked_local(grad: Any) -> bool:
    return getattr(grad, "_hvdrun_is_local", False)


def copy_mark(grad: Any, scaled: Any) -> None:
    """For a gradient that all ranks have scaled alike."""
    if is_marked(grad):
        scaled._hvdrun_is_reduced = True
        scaled._hvdrun_is_local = is_marked_local(grad)


def may_be(variable: Any) -> bool:
    """Whether a distributed tape has ever reduced a gradient of `variable`."""
    return id(unwrapped(variable)) in _noted


def undo_second_reduction(
    own: Sequence[Any], reduced: list[Any], doubted: list[int], op: int, process_set: ProcessSet
) -> Any:
    """A collective that corrects `reduced`. Returns whether any gradient in doubt was local."""
    if not doubted:
        return False
    # What the reduction makes of equal gradients. It also counts the ranks that have joined.
    factor = allreduce(tf.ones([], tf.float64), op=op, process_set=process_set)
    common = [tf.convert_to_tensor(reduced[i]) / tf.cast(factor, own[i].dtype) for i in doubted]
    votes = [
        _differs(tf.convert_to_tensor(own[i]), c) for i, c in zip(doubted, common, strict=True)
    ]
    were_local = allreduce(tf.cast(votes, tf.int64), op=Max, process_set=process_set) > 0
    for i, value, was_local in zip(doubted, common, tf.unstack(were_local), strict=True):
        if isinstance(own[i], tf.IndexedSlices):
            reduced[i] = _chosen_slices(was_local, reduced[i], own[i])
        else:
            reduced[i] = tf.where(was_local, reduced[i], value)
    return tf.reduce_any(were_local)


def _differs(own: tf.Tensor, common: tf.Tensor) -> tf.Tensor:
    allowed = _TOLERANCES.get(own.dtype, _TOLERANCE) * tf.reduce_max(tf.abs(common))
    return ~tf.reduce_all(tf.abs(own - common) <= allowed)


def _chosen_slices(
    is_first: tf.Tensor, first: tf.IndexedSlices, second: tf.IndexedSlices
) -> tf.IndexedSlices:
    """XLA needs one shape for both outcomes, so the slices that lose stay in it as zeros."""
    zero = tf.zeros([], first.values.dtype)
    values = [tf.where(is_first, first.values, zero), tf.where(is_first, zero, second.values)]
    indices = [first.indices, second.indices]
    return tf.IndexedSlices(tf.concat(values, 0), tf.concat(indices, 0), first.dense_shape)
