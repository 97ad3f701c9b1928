"""Sums each variable's gradients over several backward passes."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from hvdrun.common import arrays
from hvdrun.tensorflow import _host_calls
from hvdrun.tensorflow._variables import HiddenVariable, key_of

_accumulators: "weakref.WeakSet[Accumulator]" = weakref.WeakSet()


class _Sum(NamedTuple):
    total: HiddenVariable
    parts: HiddenVariable  # How many of this step's passes have added to it.


class Accumulator:
    def __init__(self, passes: int, average: bool) -> None:
        self._passes = passes
        self._average = average
        self._counts: HiddenVariable | None = None  # This step's passes, and its gradients.
        self._sums: dict[Any, _Sum] = {}
        self._variables: list[Any] = []
        _accumulators.add(self)

    @staticmethod
    def clear_all() -> None:
        """Forgets every step in progress."""
        for accumulator in _accumulators if tf.executing_eagerly() else ():
            sums = [hidden for pair in accumulator._sums.values() for hidden in pair]
            for hidden in filter(None, [accumulator._counts, *sums]):
                hidden.write(tf.zeros_like(hidden.variable))

    def prepare(self, variables: Sequence[Any]) -> None:
        """Names the variables whose gradients the next `add` takes."""
        self._variables = list(variables)

    def add(self, grads: Sequence[Any]) -> tuple[tf.Tensor, list[tf.Tensor | None]]:
        """Returns whether this pass is the last of its step, and the sums so far.

        A sum is None if no pass of this step has reached the variable. A graph cannot know that,
        so there it is None only if no pass traced so far has.
        """
        self._counts = self._counts or HiddenVariable([2], tf.int64)
        passes, all_parts = tf.unstack(self._counts.read())
        passes, all_parts = passes + 1, all_parts + sum(grad is not None for grad in grads)
        is_last = tf.equal(passes, self._passes)
        updates = [(self._counts, tf.stack([passes, all_parts]))]

        sums: list[Any] = []
        for grad, variable in zip(grads, self._variables, strict=True):
            if grad is not None and key_of(variable) not in self._sums:
                total = HiddenVariable(variable.shape, variable.dtype)
                self._sums[key_of(variable)] = _Sum(total, HiddenVariable([], tf.int64))
            kept = self._sums.get(key_of(variable))
            if kept is None or (grad is None and tf.executing_eagerly() and not kept.parts.read()):
                sums.append(None)
                continue
            total, parts = kept.total.read(), kept.parts.read()
            if grad is not None:
                total, parts = total + tf.convert_to_tensor(grad), parts + 1
            updates += zip(kept, (total, parts), strict=True)
            all_parts -= parts
            sums.append(total)

        left_out = tf.cast([all_parts], tf.float64)
        refusal = _host_calls.HostCall(
            is_last & (all_parts > 0), _refuse_loss, None, lambda: left_out
        )
        with tf.control_dependencies(_host_calls.run_first([refusal])):
            writes = [to.write(tf.where(is_last, tf.zeros_like(v), v)) for to, v in updates]
        with tf.control_dependencies(writes):
            finish = (lambda total: total / self._passes) if self._average else tf.identity
            return tf.identity(is_last), [None if s is None else finish(s) for s in sums]


@_host_calls.callable_from_graphs
def _refuse_loss(_: Any, left_out: arrays.Array) -> None:
    raise ValueError(
        f"the last backward pass of this step would drop {int(left_out[0])} gradients of the "
        "earlier ones, since it does not list their variables or was traced without them\n"
        "  List the same variables in every pass, and in a tf.function pass "
        "unconnected_gradients=tf.UnconnectedGradients.ZERO to tape.gradient."
    )
