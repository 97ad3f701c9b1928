"""The drift check between the executions of a model's train function.

There it costs the compiled step nothing, and raises ReplicaDriftError on any back end.
"""

import weakref
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from hvdrun import _core
from hvdrun.common import drift, job
from hvdrun.common.elastic import loop
from hvdrun.common.objects import allgather_object
from hvdrun.common.process_sets import ProcessSet
from hvdrun.keras import _backend

_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-23}
# Up to here, copying a variable to the host takes less time than eager operations on its device.
_SMALL = 1 << 20


class StepCheck:
    """Counts one optimizer's steps, and compares the variables that `variables()` gives."""

    def __init__(self, process_set: ProcessSet, variables: Callable[[], list[Any]]) -> None:
        self.steps = 0
        self.is_due = False
        self._joins = 0
        self._process_set = process_set
        self._variables = variables
        self._check = drift.DriftCheck("keras.drift", process_set)
        _checks.add(self)

    def count(self, steps: int) -> None:
        self.is_due |= any(drift.is_regular(self.steps + 1 + i) for i in range(steps))
        self.steps += steps

    def align_after_join(self) -> None:
        """A rank that has joined has missed steps, but all must compare after the same ones."""
        joins, self._joins = self._joins, _core.join_count()
        if joins != self._joins and self._has_peers():
            own = (self.steps, self.is_due)
            reports = allgather_object(own, "keras.drift.steps", self._process_set)
            self.steps, self.is_due = max(report for report in reports if report is not None)

    def forget_joins(self) -> None:
        self._joins = 0

    def compare_if_due(self) -> None:
        if self.is_due:
            self.compare()

    def compare(self, is_final: bool = False) -> None:
        """A difference raises the second time that it is seen, or at once if `is_final`."""
        self.is_due = False
        if not self._has_peers():
            return
        variables = [v for v in self._variables() if _type_of(v) in _EPSILONS and all(v.shape)]
        if not variables:
            return
        parameters = [
            drift.Parameter(_backend.name_of(v), _EPSILONS[_type_of(v)]) for v in variables
        ]
        fingerprints = [_fingerprint(variable) for variable in variables]
        for _ in range(1 + is_final):
            self._check.compare(self.steps, parameters, fingerprints)

    def forget_suspicion(self) -> None:
        self._check.forget_suspicion()

    def _has_peers(self) -> bool:
        return bool(self._process_set.included()) and self._process_set.size() != 1


def _type_of(variable: Any) -> str:
    return str(keras.backend.standardize_dtype(variable.dtype))


def _fingerprint(variable: Any) -> Any:
    size = int(np.prod(variable.shape))
    indices = np.array(drift.sample_indices(size))
    if size <= _SMALL:
        flat = np.asarray(variable.numpy(), np.float32).ravel()
        with np.errstate(all="ignore"):
            return [flat.mean(), np.abs(flat).mean(), *flat[indices]]
    ops = keras.ops
    flat = ops.cast(ops.reshape(variable, [-1]), "float32")
    parts = ops.mean(flat), ops.mean(ops.abs(flat)), ops.take(flat, indices)
    return np.hstack([ops.convert_to_numpy(part) for part in parts])


_checks: weakref.WeakSet[StepCheck] = weakref.WeakSet()


def _count_as_a_new_worker_does() -> None:
    for check in list(_checks):
        check.steps, check.is_due = 0, False


def _forget_joins() -> None:
    """The runtime counts them anew after the next init."""
    for check in list(_checks):
        check.forget_joins()


loop.forget_with(_count_as_a_new_worker_does)
job.on_shutdown(_forget_joins)
