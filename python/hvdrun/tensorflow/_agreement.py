"""How the ranks agree, in each step, on the form of every variable's gradient.

A step begins with one small allreduce, which takes the maximum of the ranks' choices. An eager rank
adopts the result. A graph's choices were fixed when it was traced, so it can only verify them. To
fix the right ones, the ranks also announce their choices when they first meet a list of variables.
"""

import collections
import contextlib
import time
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from hvdrun.common import arrays, rounds
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.common.handles import Pending
from hvdrun.common.operation import ALLREDUCE, Max, Operation
from hvdrun.common.process_sets import ProcessSet
from hvdrun.tensorflow import _host_calls, _identity, _state
from hvdrun.tensorflow._call import Call
from hvdrun.tensorflow._drift import DriftWatch
from hvdrun.tensorflow._gradients import collective
from hvdrun.tensorflow._variables import HiddenVariable, name_of, unwrapped

# A number is also sent as its distance from this one. The maximum then gives the ranks' minimum
# too, and the zeros of a rank that has joined change neither.
_CEILING = 1 << 40
# A rank may trace a function that no other rank runs. The verification makes it safe to go on.
_ANNOUNCEMENT_SECONDS = 60
_DIGESTS = len(_identity.Digests._fields)
_OTHER_VARIABLES = (
    "the ranks listed different variables, or the same ones in another order\n"
    "  List the same variables on every rank, with None for the gradients that a rank lacks."
)

_agreements: dict[Any, "Agreement"] = {}
_last_announcements: dict[int | None, Pending] = {}  # By process set id.


class Agreement:
    """The state for one list of sources. It persists across steps, unlike a tape.

    Choices are a matrix of small numbers, with a row for each source. `watched` gives, by row,
    the values that the drift check compares.
    """

    def __init__(self, sources: Sequence[Any], process_set: ProcessSet, by_position: bool) -> None:
        self._set_id = process_set.process_set_id
        names = [name_of(source) for source in sources]
        uses = collections.Counter(names)
        self._names = [f"{n} (number {i})" if uses[n] > 1 else n for i, n in enumerate(names)]
        self._digests = np.array(_identity.digests_of(sources, by_position))
        self._announcement: Pending | None = None
        self._first_choices: arrays.Array | None = None
        self._watch = DriftWatch(process_set)
        self._eager_steps = 0
        self._traced_steps: HiddenVariable | None = None

    @staticmethod
    def of(
        sources: Sequence[Any], process_set: ProcessSet, by_position: bool = False
    ) -> "Agreement":
        """It lasts as long as the variables among `sources` do."""
        sources = [unwrapped(source) for source in sources]
        identities = (id(s) if isinstance(s, tf.Variable) else None for s in sources)
        key = (process_set.process_set_id, by_position, *identities)
        if key not in _agreements:
            _agreements[key] = Agreement(sources, process_set, by_position)
            for source in sources:
                if isinstance(source, tf.Variable):
                    weakref.finalize(source, _agreements.pop, key, None)
        return _agreements[key]

    def announce(self, own: arrays.Array) -> None:
        """Only the first call sends anything, and it does not wait.

        An elastic job announces nothing, since a new worker traces when the others do not.
        """
        size, position = _state.current_facts(self._set_id)[:2]
        if self._announcement is not None or size < 2 or position < 0 or rounds.is_elastic():
            return
        # Reuse an unanswered announcement: it matches the others' next one, keeping ranks in step.
        last = _last_announcements.get(self._set_id)
        if last is None or last.request.poll():
            numbers = np.append(own, self._digests[0])
            operation = Operation(ALLREDUCE, "first_gradients", self._set_id, Max)
            last = arrays.start(operation, [np.stack([numbers, _CEILING - numbers])], True)
        self._announcement = _last_announcements[self._set_id] = last

    def predict(self, own: arrays.Array) -> arrays.Array:
        """The choices for a trace. If all ranks announced the same, they are assumed to agree."""
        if self._first_choices is None and self._announcement is not None:
            self._first_choices = np.zeros_like(own)
            found = _result_in_time(self._announcement)
            if found is not None and found.shape[1] == own.size + 1:
                greatest, least = found[0], _CEILING - found[1]
                if greatest[-1] == least[-1] == self._digests[0] and (greatest > least).any():
                    self._first_choices = greatest[:-1].reshape(own.shape)
        return own if self._first_choices is None else np.maximum(own, self._first_choices)

    def adopt(self, own: arrays.Array, watched: Mapping[int, Any]) -> arrays.Array:
        """The eager step's exchange, and the drift check. Returns the choices."""
        distances = np.append(np.zeros_like(own), _CEILING - self._digests)
        numbers = np.concatenate([own.ravel(), self._digests, distances, [self._eager_steps]])
        try:
            found = self._maximum(numbers).numpy()
        except tf.errors.FailedPreconditionError as error:  # The lists differ in length.
            raise _mismatch(_OTHER_VARIABLES) from error
        _refuse_disagreement(self._names, found)
        if watched:
            self._eager_steps = int(found[-1]) + 1
            self._watch(found[-1], list(watched.values()), self._names_at(watched))
        return np.reshape(found[: own.size], own.shape)

    def verify(self, choices: arrays.Array, watched: Mapping[int, Any]) -> list[Any]:
        """The traced step's exchange, and the drift check. Returns control dependencies."""
        numbers = np.append(choices, self._digests)
        steps = self._step_counter() if watched else None
        step = steps.read() if steps else tf.zeros([], tf.int64)
        found = self._maximum(tf.concat([numbers, _CEILING - numbers, [step]], 0))
        differs = found[: numbers.size] + found[numbers.size : -1] > _CEILING
        is_refused = tf.reduce_any(differs[:-_DIGESTS])
        is_refused |= _identity.are_other_variables(tf.unstack(differs[-_DIGESTS:]))
        refusal = _host_calls.HostCall(
            is_refused, _refuse_disagreement, self._names, lambda: tf.cast(found, tf.float64)
        )
        if steps is None:
            return _host_calls.run_first([refusal])
        # Every rank takes the greatest count, so a new worker or one that had joined keeps in step.
        step = found[-1]
        check = self._watch.host_call(step, list(watched.values()), self._names_at(watched))
        return [steps.write(step + 1), *_host_calls.run_first([refusal, check])]

    def _names_at(self, rows: Iterable[int]) -> list[str]:
        return [self._names[row] for row in rows]

    def _maximum(self, numbers: Any) -> tf.Tensor:
        # The name is what the runtime's error shows if the lists differ in length.
        operation = Operation(ALLREDUCE, "list_of_variables", self._set_id, Max)
        return collective(Call(operation), [numbers]).results[0]

    def _step_counter(self) -> HiddenVariable:
        if self._traced_steps is None:
            with tf.init_scope(), tf.device(None):
                self._traced_steps = HiddenVariable([], tf.int64)
            self._guard = _state.guarded(self._traced_steps.variable)
        self._guard.protect()
        return self._traced_steps


def _result_in_time(announcement: Pending) -> arrays.Array | None:
    deadline = time.monotonic() + _ANNOUNCEMENT_SECONDS
    while not announcement.request.poll() and time.monotonic() < deadline:
        time.sleep(0.002)
    # If the lists differ in length or the job has failed, the step's own collectives will say so.
    with contextlib.suppress(HorovodInternalError, ValueError):
        if announcement.request.poll():
            return np.asarray(announcement.finish()[0])
    return None


def _mismatch(message: str) -> Exception:
    """Not a HorovodInternalError, after which an elastic job would only try again."""
    error: Exception = tf.errors.FailedPreconditionError(None, None, message)
    return error


@_host_calls.callable_from_graphs
def _refuse_disagreement(names: list[str], found: arrays.Array) -> None:
    greatest, distances = np.reshape(found[:-1], (2, -1))
    differs = greatest + distances > _CEILING
    if _identity.are_other_variables(differs[-_DIGESTS:]):
        listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        raise _mismatch(f"{_OTHER_VARIABLES} This rank listed: {listed}")
    if (rows := np.flatnonzero(differs[:-_DIGESTS].reshape(len(names), -1).any(axis=1))).size:
        raise _mismatch(
            f"the ranks need different forms of the gradient of {names[rows[0]]} (none, sparse or "
            "dense), and a traced function cannot change its form\n"
            "  Pass unconnected_gradients=tf.UnconnectedGradients.ZERO to tape.gradient and "
            "sparse_as_dense=True to the wrapper, or choose between the paths with tf.cond."
        )
