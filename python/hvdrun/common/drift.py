"""Notices replicas of a model that have come apart, whatever the framework.

Now and then a framework's optimizer takes a fingerprint of each parameter that it reduces, and
hands them to `DriftCheck.compare`. A fingerprint is WIDTH float32 numbers: the mean of the
elements, the mean of their magnitudes, and the elements at `sample_indices`. The samples show a
small difference that is spread over a tensor, and the means a large difference in a few elements.
"""

import hashlib
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hvdrun.common import arrays, final_drift, job, settings
from hvdrun.common.exceptions import ReplicaDriftError
from hvdrun.common.objects import allgather_object
from hvdrun.common.operation import ALLGATHER, Operation
from hvdrun.common.process_sets import ProcessSet

_SAMPLES = 14
WIDTH = 2 + _SAMPLES
_FLOAT32_EPSILON = 2.0**-23
_SWITCH = "HVDRUN_DRIFT_CHECK"


def is_enabled(drift_check: bool) -> bool:
    """Whether to check, given the optimizer's argument of that name and the environment."""
    return settings.switch(_SWITCH, True) and drift_check


def is_due(step: Any) -> Any:
    """Whether to compare once `step` steps are done. `step` may be an integer tensor of a graph."""
    return is_regular(step) | (step == 2) | (step == 4) | (step == 8)


def is_regular(step: Any) -> Any:
    """Whether the comparison after `step` steps may raise. The earlier ones are for a short run."""
    return (step > 0) & (step % 16 == 0) & ((step <= 64) | (step % 128 == 0))


def is_early(step: int) -> bool:
    return step < 16


def sample_indices(size: int) -> list[int]:
    """Which elements of a flattened parameter of `size` > 0 elements go into its fingerprint."""
    if size <= _SAMPLES:
        return [i % size for i in range(_SAMPLES)]
    # Steps of the golden ratio do not fall into one row or column, as even steps may.
    return [int(size * (i * 0.6180339887498949 % 1)) for i in range(_SAMPLES)]


class Parameter(NamedTuple):
    name: str
    epsilon: float  # the distance from 1 to the next number of the parameter's type


class _Onset(NamedTuple):
    """The last step at which the replicas agreed, and the first after it at which they did not."""

    agreed_at: int | None = None
    apart_at: int | None = None


class _Report(NamedTuple):
    """What one rank sends when the ranks' fingerprints are not the same bit for bit."""

    rank: int
    step: int
    fingerprints: arrays.Array
    magnitudes: arrays.Array
    regular: _Onset
    is_extra: bool


class DriftCheck:
    """The comparisons of one optimizer. Call it from one thread at a time.

    `name` must be the same on all members, and differ from that of any check that can run at the
    same time.
    """

    def __init__(self, name: str, process_set: ProcessSet) -> None:
        self._name = name
        self._process_set = process_set
        self._regular = _Onset()
        self._latest = _Onset()  # The extra comparisons count here too.
        self._has_raised = False
        self._key = object()
        # A script may try some steps with one optimizer, reload its weights and make another.
        self._findings_of_predecessors = final_drift.current()
        self._largest: dict[str, float] = {}
        _checks.add(self)

    def compare(
        self, step: int, parameters: Sequence[Parameter], fingerprints: Any, is_extra: bool = False
    ) -> None:
        """A collective of the members that have not joined. `fingerprints` has a row for each of
        `parameters`. Raises ReplicaDriftError if they are apart for the second time in a row.

        An extra comparison does not count towards that. It only decides how the job may end.
        """
        own = np.array(fingerprints, np.float32).reshape(len(parameters), WIDTH)
        magnitudes = self._track_magnitudes(parameters, own)
        if self._is_same_everywhere(own):
            if parameters:
                self._note_agreement(step, is_extra)
            return
        report = _Report(job.current().rank, step, own, magnitudes, self._regular, is_extra)
        gathered = allgather_object(report, f"{self._name}.reports", self._process_set)
        reports = [each for each in gathered if each is not None]
        if (apart := _first_apart(parameters, reports)) is None:
            self._note_agreement(step, is_extra)
            return
        reference = reports[0].rank
        if not any(each.is_extra for each in reports):
            if earlier := [each.regular for each in reports if each.regular.apart_at is not None]:
                self._has_raised = True
                final_drift.drop(self._key)
                raise ReplicaDriftError(_explain(*apart, reference, earlier[0]))
            self._regular = self._regular._replace(apart_at=step)
        self._latest = self._latest._replace(apart_at=self._latest.apart_at or step)
        if self.suspects() and reference == job.current().rank:
            final_drift.note(self._key, _explain(*apart, reference, self._latest))

    def suspects(self) -> bool:
        """Whether the last comparison found a difference that the script has not been told of."""
        return self._latest.apart_at is not None and not self._has_raised

    def forget_suspicion(self) -> None:
        """For when the ranks' parameters have been made equal."""
        self._regular = self._regular._replace(apart_at=None)

    def _note_agreement(self, step: int, is_extra: bool) -> None:
        self._latest, self._has_raised = _Onset(step), False
        final_drift.drop(self._key)
        final_drift.drop_unchanged(self._findings_of_predecessors)
        if not is_extra:
            self._regular = self._latest

    def _track_magnitudes(self, parameters: Sequence[Parameter], own: arrays.Array) -> arrays.Array:
        """The largest mean magnitude that each parameter has had. Rounding errors that it gathered
        then stay with it when it shrinks."""
        for parameter, magnitude in zip(parameters, own[:, 1].tolist(), strict=True):
            if math.isfinite(magnitude):
                self._largest[parameter.name] = max(self._largest.get(parameter.name, 0), magnitude)
        return np.array([self._largest.get(parameter.name, 0) for parameter in parameters])

    def _is_same_everywhere(self, own: arrays.Array) -> bool:
        digest = np.frombuffer(hashlib.blake2b(own.tobytes(), digest_size=8).digest(), np.int64)
        operation = Operation(ALLGATHER, f"{self._name}.digest", self._process_set.process_set_id)
        return bool((arrays.run(operation, [digest])[0] == digest).all())


def _first_apart(
    parameters: Sequence[Parameter], reports: list[_Report]
) -> tuple[str, list[int]] | None:
    """The first parameter in which some ranks differ from the first rank, and those ranks."""
    first = reports[0]
    if unlike := [each.rank for each in reports if len(each.magnitudes) != len(first.magnitudes)]:
        return "the number of parameters", unlike
    magnitudes = np.max([each.magnitudes for each in reports], axis=0)
    # Unlike CPUs round each update differently, and the errors add up as a random walk.
    walk = _FLOAT32_EPSILON * (32 + 8 * math.sqrt(max(each.step for each in reports)))
    relative = np.array([[max(walk, 4 * parameter.epsilon)] for parameter in parameters])
    # A bias near zero is rounded like the larger numbers that its updates were computed from.
    absolute = relative * magnitudes[:, None] + walk * np.median(magnitudes)
    is_close = np.array(
        [
            np.isclose(each.fingerprints, first.fingerprints, relative, absolute, equal_nan=True)
            for each in reports
        ]
    )
    for index, parameter in enumerate(parameters):
        if apart := np.flatnonzero(~is_close[:, index].all(axis=1)).tolist():
            return parameter.name, [reports[i].rank for i in apart]
    return None


def _explain(name: str, ranks: list[int], reference: int, earlier: _Onset) -> str:
    listed = ", ".join(map(str, ranks[:8])) + (f" and {len(ranks) - 8} more" if ranks[8:] else "")
    causes = [
        "a learning rate, a skipped step or a change to the weights that depends on this rank's "
        "own loss or data",
        "different code, options or checkpoints on the hosts",
    ]
    if earlier.agreed_at is None:
        causes.insert(0, "initial weights or optimizer state that were not broadcast")
    return (
        f"the ranks are training different models: {name} on rank{'s' * (len(ranks) > 1)} {listed} "
        f"differs from rank {reference}. It began between steps {earlier.agreed_at or 0} and "
        f"{earlier.apart_at}. Likely causes: {'; '.join(causes)}. If the replicas differ on "
        f"purpose, pass drift_check=False to the optimizer, or set {_SWITCH}=0"
    )


_checks: weakref.WeakSet[DriftCheck] = weakref.WeakSet()


def _forget_suspicions(_changed_set: int | None) -> None:
    for check in list(_checks):
        check.forget_suspicion()


job.on_membership_change(_forget_suspicions)
