"""What ranks tell each other when they are not in step, and the differences that have no remedy."""

import enum
from typing import NamedTuple

from hvdrun.torch.reduction.buckets import Singles
from hvdrun.torch.reduction.drift import DriftHints
from hvdrun.torch.reduction.messages import Outline


class Point(enum.Enum):
    """Where in the training loop a rank is."""

    BACKWARD = "backward"
    USE = "use"  # of a gradient that was still being accumulated
    SYNCHRONIZE = "synchronize"
    STEP = "step"
    JOIN = "join"  # with gradients that were still being accumulated

    @property
    def waits(self) -> bool:
        """Whether a rank stays here for as long as others bring more gradients."""
        return self in (Point.SYNCHRONIZE, Point.STEP, Point.JOIN)


class NextStep(NamedTuple):
    optimizer: str
    number: int
    missed: int  # the last meeting that brought gradients too late for this rank's script, or 0
    drift: DriftHints


class Report(NamedTuple):
    rank: int
    point: Point
    step: NextStep | None
    outlines: list[Outline]
    held: set[str]  # the parameters that have a reduced gradient from an earlier meeting
    singles: Singles

    def sent(self) -> set[str]:
        return {key for outline in self.outlines for key in outline.keys}


def check_same_optimizer(steps: dict[int, NextStep]) -> None:
    (first, expected), *others = steps.items()
    for rank, step in others:
        if step.optimizer != expected.optimizer:
            raise RuntimeError(
                f"rank {first} is stepping the optimizer of {expected.optimizer}, and rank {rank} "
                f"that of {step.optimizer}: all ranks must wrap and step the same optimizers, in "
                "the same order"
            )


def check_reports(reports: list[Report]) -> None:
    _check_nothing_discarded(reports)
    _check_some_rank_is_complete(reports)


def _check_nothing_discarded(reports: list[Report]) -> None:
    """A rank that has cleared a gradient has lost the others' parts of it too."""
    holders = {key: report.rank for report in reports for key in report.held}
    for report in reports:
        if not report.point.waits and (lost := (report.sent() - report.held) & holders.keys()):
            raise RuntimeError(
                f"rank {report.rank} has cleared the gradient of {min(lost)} and run another "
                f"backward pass, while rank {holders[min(lost)]} has kept it. backward() reduces "
                "gradients among all ranks: let all drop a batch together, and use "
                "torch.autograd.grad() or a copy of the model for gradients that one rank needs"
            )


def ranks_that_lacked_gradients(reports: list[Report]) -> dict[int, set[str]]:
    """Those whose script may have passed over parameters which only now get a gradient."""
    everything = set().union(*(report.sent() for report in reports))
    lacked = {r.rank: everything - r.sent() - r.held for r in reports if r.point is Point.USE}
    return {rank: keys for rank, keys in lacked.items() if keys}


def _check_some_rank_is_complete(reports: list[Report]) -> None:
    """Ranks that lacked gradients copy those of another before the step, so there must be one."""
    lacked = ranks_that_lacked_gradients(reports)
    if lacked and all(report.point.waits or report.rank in lacked for report in reports):
        rank, keys = next(iter(lacked.items()))
        raise RuntimeError(
            f"gradients are used after fewer than backward_passes_per_step passes, and rank {rank} "
            f"had none yet for {min(keys)}: call optimizer.synchronize() before using them"
        )
