"""What a distributed optimizer does on TensorFlow before it applies gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from hvdrun.keras._settings import Settings
from hvdrun.tensorflow._accumulator import Accumulator
from hvdrun.tensorflow._reducer import Reducer
from hvdrun.tensorflow.tape import is_from_distributed_tape


class Step:
    def __init__(self, settings: Settings) -> None:
        self._reducer = Reducer(
            settings.compression,
            settings.sparse_as_dense,
            settings.op,
            settings.gradient_predivide_factor,
            settings.num_groups,
            settings.groups,
            settings.process_set,
            settings.scale_local_gradients,
        )
        self._accumulator = None
        if settings.passes > 1:
            self._accumulator = Accumulator(settings.passes, settings.average_passes)

    def add_local(self, variables: Iterable[Any]) -> None:
        self._reducer.add_local(variables)

    def __call__(
        self,
        grads: list[Any],
        variables: list[Any],
        apply: Callable[[list[Any]], None],
        skip: Callable[[], None],
    ) -> None:
        # Horovod's wrapper leaves the gradients of a distributed tape alone, and so does this.
        is_reduced = all(grad is None or is_from_distributed_tape(grad) for grad in grads)

        def finish(sums: list[Any]) -> None:
            apply(sums if is_reduced else self._reducer(sums, variables))

        if self._accumulator is None:
            finish(grads)
            return
        self._accumulator.prepare(variables)
        is_last, sums = self._accumulator.add(grads)
        tf.cond(is_last, lambda: finish(sums), skip)
