"""Runs the function that Keras makes of `train_step` on JAX, where the state is an argument."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from hvdrun.common import train_step
from hvdrun.keras import _backend
from hvdrun.keras._internals import PartialBatchList


class Executor:
    def __init__(self, model: Any) -> None:
        self._model = model

    def watch(self, step: Callable[..., Any], distributions: Sequence[Any]) -> Callable[..., Any]:
        """A `train_step` that describes its batch to the optimizers."""

        def watched(state: Any, data: Any) -> Any:
            with train_step.training_on(
                train_step.Batch(lambda: _backend.count_rows(data), distributions)
            ):
                return step(state, data)

        return watched

    def run(self, function: Any, state: Any, iterator: Iterator[Any]) -> tuple[Any, Any, int]:
        """One execution. Returns the logs, the state and the number of steps that it made."""
        steps = 0

        def counted() -> Iterator[Any]:
            nonlocal steps
            for item in iterator:
                steps += _length(item) if self._is_stacking() else 1
                yield item

        logs, state = function(state, counted())
        return logs, state, steps

    def take(self, iterator: Iterator[Any]) -> list[Any]:
        """The batches of the next execution, each of which `run` can take on its own."""
        if not self._is_stacking():
            return list(itertools.islice(iterator, self._model.steps_per_execution))
        item = next(iterator, PartialBatchList())
        if not isinstance(item, PartialBatchList):
            item = [jax.tree.map(operator.itemgetter(i), item) for i in range(_length(item))]
        return [PartialBatchList([batch]) for batch in item]

    def change_optimizer(self, state: Any, change: Callable[[], None]) -> Any:
        """Lets `change` read and assign the optimizer's variables, and returns the new state."""
        trainable, non_trainable, values, metrics = state
        variables = self._model.optimizer.variables
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        change()
        return trainable, non_trainable, [variable.value for variable in variables], metrics

    @staticmethod
    def unpack(arguments: Sequence[Any]) -> tuple[Any, Iterator[Any]]:
        return arguments[0], arguments[1]

    @staticmethod
    def pack(logs: Any, state: Any) -> Any:
        return logs, state

    def _is_stacking(self) -> bool:
        return PartialBatchList is not None and self._model.steps_per_execution > 1


def may_lack_weights(model: Any) -> bool:
    """Keras builds the model before the first step."""
    return False


def _length(item: Any) -> int:
    return len(item if isinstance(item, PartialBatchList) else jax.tree.leaves(item)[0])
