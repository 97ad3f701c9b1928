"""What a distributed optimizer does on TensorFlow before it applies gradients."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from hvdrun.common import rounds
from hvdrun.common.operation import Average
from hvdrun.common.optimizer_options import chosen_groups
from hvdrun.keras._settings import Settings
from hvdrun.tensorflow import _reduced_before
from hvdrun.tensorflow._accumulator import Accumulator
from hvdrun.tensorflow._agreement import Agreement
from hvdrun.tensorflow._reducer import Reducer
from hvdrun.tensorflow._row_weights import times, weight_among
from hvdrun.tensorflow._state import SET_POSITION, State
from hvdrun.tensorflow._variables import HiddenVariable


class _Passes(Accumulator):
    def made(self) -> tf.Tensor:
        return tf.zeros([], tf.int64) if self._counts is None else self._counts.read()[0]

    def skip(self, count: int) -> None:
        """Counts passes that other ranks made alone. This rank's sums wait for the next update."""
        self._counts = self._counts or HiddenVariable([2], tf.int64)
        passes, parts = tf.unstack(self._counts.read())
        self._counts.write(tf.stack([(passes + count) % self._passes, parts]))


class Step:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        groups = chosen_groups(settings.groups, settings.num_groups, stacklevel=5)
        self._reducers = {
            checks_drift: Reducer(
                settings.compression,
                settings.sparse_as_dense,
                settings.op,
                settings.gradient_predivide_factor,
                0,
                groups,
                settings.process_set,
                settings.scale_local_gradients,
                checks_drift,
            )
            for checks_drift in (False, True)
        }
        self._is_computing = False
        self._passes = None
        if settings.passes > 1:
            self._passes = _Passes(settings.passes, settings.average_passes)

    def add_local(self, variables: Iterable[Any]) -> None:
        variables = list(variables)
        for reducer in self._reducers.values():
            reducer.add_local(variables)

    def sit_out(self, variables: list[Any]) -> None:
        """For a rank without a batch. The others wait for it to announce its first gradients."""
        shared = [
            variable for variable in variables if not self._reducers[False].is_local(variable)
        ]
        if shared:
            none = np.zeros((len(shared), 2), np.int64)
            Agreement.of(shared, self._settings.process_set).announce(none)

    def skip(self, count: int) -> None:
        """Notes that other ranks have made `count` steps without this one."""
        if self._passes is not None:
            self._passes.skip(count)

    def passes_made(self) -> tf.Tensor:
        """The backward passes since the last update."""
        return tf.zeros([], tf.int64) if self._passes is None else self._passes.made()

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """Within this block, gradients are reduced at once and do not count as a backward pass."""
        self._is_computing = True
        try:
            yield
        finally:
            self._is_computing = False

    def kept_local(self, grads: list[Any], variables: list[Any]) -> list[Any]:
        """The variables that a distributed tape treats as local, but this step does not yet."""
        pairs = zip(grads, variables, strict=True)
        marked = [variable for grad, variable in pairs if _reduced_before.is_marked_local(grad)]
        return [variable for variable in marked if not self._reducers[False].is_local(variable)]

    def __call__(
        self,
        grads: list[Any],
        variables: list[Any],
        *,
        apply: Callable[[list[Any]], None],
        skip: Callable[[], None],
        rows: Any,
        checks_drift: bool,
        is_stateless: bool,
    ) -> None:
        reducer = self._reducers[checks_drift]
        is_marked = [_reduced_before.is_marked(grad) for grad in grads if grad is not None]
        is_reduced = any(is_marked) and all(is_marked)
        if rows is not None and not is_reduced:
            grads = self._weighted(grads, variables, rows)

        def finish(sums: list[Any]) -> None:
            # There are no rows if a tape has reduced these gradients in the same step.
            are_fresh = self._is_computing or rows is not None
            apply(sums if is_reduced else reducer(sums, variables, are_fresh))

        if self._passes is None or self._is_computing:
            finish(grads)
            return
        self._passes.prepare(variables)
        is_last, sums = self._passes.add(grads)
        tf.cond(is_last, lambda: finish(sums), skip)

    def _weighted(self, grads: list[Any], variables: list[Any], rows: tf.Tensor) -> list[Any]:
        """Scales by this rank's samples over the members' mean, so that all count alike."""
        settings, members = self._settings, self._settings.process_set
        if settings.op != Average:
            return grads
        if members.process_set_id and rounds.is_elastic() and not tf.executing_eagerly():
            # The same trace must serve after this rank has moved into or out of the set.
            is_member = State(members.process_set_id).fact(SET_POSITION) >= 0
            weight = tf.cond(
                is_member, lambda: weight_among(members, rows), lambda: tf.ones_like(rows)
            )
        elif members.included() is False:
            return grads
        else:
            weight = weight_among(members, rows)
        is_local = self._reducers[False].is_local
        return [
            grad
            if is_local(variable) and not settings.scale_local_gradients
            else times(grad, weight)
            for grad, variable in zip(grads, variables, strict=True)
        ]
