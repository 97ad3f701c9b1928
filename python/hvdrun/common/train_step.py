"""Tells optimizers, tapes and layers about the batch of the Keras `train_step` that calls them."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hvdrun.common import rounds
from hvdrun.common.operation import Average
from hvdrun.common.process_sets import ProcessSet


@dataclasses.dataclass
class Batch:
    #: Gives the number of samples on this rank.
    rows: Callable[[], Any]
    #: The model's distributions. Their replicas are compared between steps, and so not within one.
    distributions: Sequence[Any]
    #: The identities of the variables whose gradients a distributed tape has weighted already.
    weighted: set[int] = dataclasses.field(default_factory=set)

    def averaged_over(self) -> ProcessSet | None:
        """The process set over which all the model's optimizers average gradients, or None."""
        settings = [each.settings for each in self.distributions]
        if not settings or any(each.op != Average for each in settings):
            return None
        members: ProcessSet = settings[0].process_set
        if any(each.process_set.process_set_id != members.process_set_id for each in settings):
            return None
        # In an elastic job, a trace must serve after this rank has moved into or out of a set.
        may_move = bool(members.process_set_id) and rounds.is_elastic()
        return None if may_move or members.included() is False else members


_local = threading.local()


def current() -> Batch | None:
    """None outside a model's `train_step`."""
    return getattr(_local, "batch", None)


def own_weight() -> int:
    """This rank's relative weight in the optimizer's average of gradients, in an eager step.

    A layer whose backward pass mixes the ranks' gradients must weight them in the same way.
    """
    batch = current()
    return 1 if batch is None or batch.averaged_over() is None else max(int(batch.rows()), 1)


@contextlib.contextmanager
def training_on(batch: Batch) -> Iterator[None]:
    outer, _local.batch = current(), batch
    try:
        yield
    finally:
        _local.batch = outer
