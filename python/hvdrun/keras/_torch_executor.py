"""Runs the function that Keras makes of `train_step` on PyTorch, which takes a list of batches."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hvdrun.common import train_step
from hvdrun.keras import _backend
from hvdrun.keras import _torch_trainer as _torch_trainer  # It hooks into Keras's trainer.


class Executor:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._distributions: Sequence[Any] = ()

    def watch(self, step: Callable[..., Any], distributions: Sequence[Any]) -> Callable[..., Any]:
        """Leaves the step as it is. `run` describes each batch, outside torch.compile."""
        self._distributions = distributions
        return step

    def run(self, function: Any, state: None, iterator: Iterator[Any]) -> tuple[Any, None, int]:
        """Returns the logs, the state and the number of steps, one for each batch of `iterator`."""
        logs, steps = {}, 0
        for data in iterator:
            logs, steps = self._step(function, data), steps + 1
        return logs, None, steps

    def take(self, iterator: Iterator[Any]) -> list[Any]:
        """The batches of the next execution, each of which `run` can take on its own."""
        return list(itertools.islice(iterator, self._model.steps_per_execution))

    def change_optimizer(self, state: None, change: Callable[[], None]) -> None:
        change()

    @staticmethod
    def unpack(arguments: Sequence[Any]) -> tuple[None, Iterator[Any]]:
        """In `fit`, the list holds the epoch's iterator in place of the batches: see `Epoch`."""
        batches = list(arguments[0])
        return None, batches[0] if batches and isinstance(batches[0], Iterator) else iter(batches)

    @staticmethod
    def pack(logs: Any, state: None) -> Any:
        return logs

    def _step(self, function: Any, data: Any) -> Any:
        rows = _backend.count_rows(data)
        with train_step.training_on(train_step.Batch(lambda: rows, self._distributions)):
            return function([data])


def may_lack_weights(model: Any) -> bool:
    """`fit` builds the model before the first step. A loop of the user's need not."""
    return not model.built


def create_weights(model: Any, batch: Any, distributions: Sequence[Any]) -> None:
    """There is nothing left to build in `fit`."""
