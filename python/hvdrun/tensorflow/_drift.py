"""The drift check of common/drift.py on TensorFlow's variables: eagerly, in graphs, under XLA."""

import uuid
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from hvdrun.common import arrays, drift
from hvdrun.common.process_sets import ProcessSet
from hvdrun.tensorflow import _host_calls, _names
from hvdrun.tensorflow._state import SET_POSITION, SET_SIZE, current_facts
from hvdrun.tensorflow._variables import name_of, unwrapped

_EPSILONS = {tf.float16: 2.0**-10, tf.bfloat16: 2.0**-7}
_FLOAT32_EPSILON = 2.0**-23
_watches: "weakref.WeakValueDictionary[str, DriftWatch]" = weakref.WeakValueDictionary()


class _Step(NamedTuple):
    """A tensor for `drift.is_due`. In a TensorFlow 1 graph, a tensor's own `==` means `is`."""

    tensor: tf.Tensor

    def __mod__(self, other: int) -> "_Step":
        return _Step(self.tensor % other)

    def __eq__(self, other: object) -> Any:
        return tf.equal(self.tensor, other)

    def __gt__(self, other: Any) -> Any:
        return self.tensor > other

    def __le__(self, other: Any) -> Any:
        return self.tensor <= other


class DriftWatch:
    """Compares one optimizer's variables among the ranks. Traced checks end when it is dropped.

    Eagerly it raises ReplicaDriftError. A graph can raise only TensorFlow's own exceptions, so
    there the same text comes in a `tf.errors.FailedPreconditionError`.
    """

    def __init__(self, process_set: ProcessSet, drift_check: bool = True) -> None:
        self._is_enabled = drift.is_enabled(drift_check)
        self._process_set = process_set
        self._checks: dict[str, drift.DriftCheck] = {}
        self._key = uuid.uuid4().hex
        _watches[self._key] = self

    def __call__(
        self, step: Any, variables: Sequence[Any], names: Sequence[str] | None = None
    ) -> list[tf.Tensor]:
        """Call it once in each step, before the update, with the number of steps that are done.

        `step` must be the same on all ranks that have not joined. `variables` are TensorFlow's or
        Keras's. Returns control dependencies, which only a TensorFlow 1 graph needs.
        """
        if not self._is_enabled:
            return []
        return _host_calls.run_first([self.host_call(step, variables, names)])

    def host_call(
        self, step: Any, variables: Sequence[Any], names: Sequence[str] | None = None
    ) -> _host_calls.HostCall:
        """The check, for a caller that has other host calls to make at the same place."""
        step = int(step) if tf.executing_eagerly() else tf.cast(unwrapped(step), tf.int64)
        is_due = drift.is_due(_Step(step) if tf.is_tensor(step) else step)
        if tf.executing_eagerly() and not is_due:
            variables = names = []
        named = zip(names or map(name_of, variables), map(unwrapped, variables), strict=True)
        chosen = [(name, value) for name, value in named if _has_fingerprint(value)]
        parameters = [
            (name, _EPSILONS.get(value.dtype.base_dtype, _FLOAT32_EPSILON))
            for name, value in chosen
        ]

        def values() -> tf.Tensor:
            fingerprints = [_fingerprint(value) for _, value in chosen]
            return tf.concat([[tf.cast(step, tf.float64)], *fingerprints], 0)

        name = _names.unique_in_session("tensorflow.drift", self._process_set.process_set_id)
        return _host_calls.HostCall(
            is_due, _compare_replicas, [self._key, name, parameters], values
        )

    def compare(self, name: str, parameters: list[drift.Parameter], values: arrays.Array) -> None:
        facts = current_facts(self._process_set.process_set_id)
        if parameters and facts[SET_SIZE] > 1 and facts[SET_POSITION] >= 0:
            if name not in self._checks:
                self._checks[name] = drift.DriftCheck(name, self._process_set)
            step = int(values[0])
            self._checks[name].compare(step, parameters, values[1:], drift.is_early(step))


@_host_calls.callable_from_graphs
def _compare_replicas(details: Any, values: arrays.Array) -> None:
    key, name, parameters = details
    if (watch := _watches.get(key)) is not None:
        watch.compare(name, [drift.Parameter(*parameter) for parameter in parameters], values)


def _has_fingerprint(value: Any) -> bool:
    is_number = value.dtype.is_floating or value.dtype.is_complex
    return bool(is_number and value.shape.num_elements())


def _fingerprint(value: Any) -> tf.Tensor:
    flat = tf.reshape(value, [-1])
    if flat.dtype.is_complex:
        flat = tf.concat([tf.math.real(flat), tf.math.imag(flat)], 0)
    flat = tf.cast(flat, tf.float32)
    means = [tf.reduce_mean(flat), tf.reduce_mean(tf.abs(flat))]
    samples = tf.gather(flat, tf.constant(drift.sample_indices(int(flat.shape[0])), tf.int64))
    return tf.cast(tf.concat([means, samples], 0), tf.float64)
