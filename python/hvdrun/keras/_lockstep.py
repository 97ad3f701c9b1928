"""Keeps the ranks of a `fit` together when their data, or their callbacks' decisions, differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hvdrun import numpy as hvd_numpy
from hvdrun.common import basics, control, job
from hvdrun.common.objects import allgather_object
from hvdrun.common.process_sets import ProcessSet
from hvdrun.keras import _backend, _replicas
from hvdrun.keras._distribution import Distribution, distributions_of, optimizers_of
from hvdrun.keras._epoch import Epoch

_UNEVEN_SUBSET = (
    "the members of {} have different numbers of batches. Only all ranks of the job together can "
    "train on uneven data: give fit the same steps_per_epoch on every member"
)


class _Progress(NamedTuple):
    """What a rank reports when its data has ended."""

    steps: int
    checks: list[tuple[int, bool]]


class Lockstep:
    """A rank that runs out of data calls `join`, then copies weights from a rank that had more."""

    def __init__(self, model: Any, distributions: Sequence[Distribution]) -> None:
        self._model = model
        self._distributions = distributions
        self._checks = [each.check for each in distributions if each.check is not None]
        sets = [each.settings.process_set for each in distributions]
        self._members: ProcessSet = max(sets, key=lambda members: members.size() or 0)
        # Whether all members take part. One may be in a `join` that the program called itself.
        self._is_complete = False
        self._may_be_uneven = True
        self._compare_at: int | None = None
        self._executions = 0

    @staticmethod
    def of(model: Any) -> "Lockstep | None":
        """None if no other rank trains this model with this one."""
        shared = [each for each in distributions_of(model) if each.has_peers()]
        return Lockstep(model, shared) if shared else None

    def begin_epoch(self, epoch: Epoch) -> None:
        for check in self._checks:
            check.align_after_join()
        reports = self._gather([epoch.data.steps], "begin")
        self._is_complete = None not in reports
        lengths = [report[0] for report in reports if report is not None]
        is_known = None not in lengths
        is_uneven = is_known and len(set(lengths)) > 1
        is_whole_job = self._members.size() == basics.size()
        if is_uneven and not is_whole_job:
            raise ValueError(f"{_UNEVEN_SUBSET.format(self._members)}. They have {lengths}")
        epoch.uses_join = self._is_complete and is_whole_job
        epoch.longest = max(lengths) if is_known else None
        # Copying the weights after an uneven epoch would hide that they had come apart, so they
        # are compared at the last moment at which all ranks are known to be training.
        self._compare_at = None
        if is_uneven:
            shortest = min((length for length in lengths if length), default=0)
            self._compare_at = shortest - shortest % epoch.width
        elif not is_known and self._may_be_uneven:
            self._compare_at = 0

    def after_execution(self, epoch: Epoch) -> None:
        if not epoch.is_in_step:
            return
        is_last_chance = self._compare_at is not None and epoch.position >= self._compare_at
        if is_last_chance:
            self._compare_at = None
        for check in self._checks:
            if is_last_chance or check.is_due:
                _backend.sync_state(self._model)
                check.compare(is_final=is_last_chance)

    def end_epoch(self, epoch: Epoch) -> None:
        if not self._is_complete:
            return
        if not epoch.steps:
            self._sit_out()
        if epoch.uses_join:
            (_backend.hvd if _backend.NAME == "jax" else control).join()
        else:
            self._refuse_uneven_subset()
        own = _Progress(epoch.steps, [(check.steps, check.is_due) for check in self._checks])
        reports = self._gather(own, "end")
        steps = dict(zip(self._members.ranks or (), (r.steps for r in reports), strict=True))
        self._may_be_uneven = len(set(steps.values())) > 1
        self._executions += -(-max(steps.values()) // epoch.width)
        for i, check in enumerate(self._checks):
            counts, are_due = zip(*(report.checks[i] for report in reports), strict=True)
            check.steps, check.is_due = max(counts), all(are_due) and not self._may_be_uneven
            check.compare_if_due()
            if self._may_be_uneven:
                check.forget_suspicion()
        if self._may_be_uneven:
            _replicas.catch_up(self._model, self._members, steps)
        elif epoch.steps:
            _replicas.average_moving_statistics(self._model, self._members)

    def agree_on_stopping(self) -> None:
        """One rank's `stop_training` stops them all."""
        if self._is_complete:
            self._model.stop_training = any(self._gather(bool(self._model.stop_training), "stop"))

    def finish(self) -> None:
        """A `fit` of one execution may be there only to create the variables for a broadcast."""
        if self._is_complete and self._executions > 1:
            for check in self._checks:
                check.compare(is_final=True)

    def _sit_out(self) -> None:
        is_only = len(optimizers_of(self._model)) == len(self._distributions) == 1
        expected = self._model.trainable_variables if is_only else []
        for distribution in self._distributions:
            distribution.step.sit_out(distribution.shared_variables() or expected)

    def _gather(self, value: Any, name: str) -> list[Any]:
        return allgather_object(value, f"keras.epoch.{name}", self._members)

    def _refuse_uneven_subset(self) -> None:
        """Raises on all members if any is still training: its allreduce has another shape."""
        hvd = hvd_numpy if _backend.NAME == "torch" else _backend.hvd
        try:
            np.asarray(hvd.allreduce(np.zeros((0, 0, 0), "f"), process_set=self._members))
        except Exception as error:
            if job.call_aborted():
                raise
            raise ValueError(_UNEVEN_SUBSET.format(self._members)) from error
