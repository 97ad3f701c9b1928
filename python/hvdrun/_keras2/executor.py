"""Runs the function that Keras 2 makes of `train_step`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
import tf_keras

from hvdrun._keras2.data import Batches
from hvdrun._keras2.internals import steps_per_execution
from hvdrun.keras import _tensorflow_executor


class Executor(_tensorflow_executor.Executor):
    keras = tf_keras
    uses_autograph = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._watched: Callable[..., Any] | None = None
        self._spec: Any = None
        # Keras's tuner changes steps_per_execution while the function runs.
        self._is_looped |= bool(model.autotune_steps_per_execution)

    def watch(self, step: Callable[..., Any], distributions: Sequence[Any]) -> Callable[..., Any]:
        watched = super().watch(step, distributions)

        def gated(data: Any) -> Any:
            # The graph also reads the batch. If the data has ended, no part of the step may run:
            # it would count an iteration, or start a collective that no other rank expects.
            with _tensorflow_executor.after_reading(data):
                return watched(data)

        self._watched = gated
        return gated

    def run(self, function: Any, state: None, iterator: Iterator[Any]) -> tuple[Any, None, int]:
        width = self._model.steps_per_execution
        if isinstance(iterator, Batches):
            return self._run(function, iterator)
        if self._is_looped:  # `train_on_batch` has one batch, as has a step that hvdrun runs alone.
            before = width.numpy()
            width.assign(1)
        try:
            return self._run(function, Batches(self._readable(iterator)))
        finally:
            if self._is_looped:
                width.assign(before)

    def take(self, iterator: Iterator[Any]) -> list[Any]:
        assert isinstance(iterator, Batches)
        self._spec = iterator.iterator.element_spec
        return list(itertools.islice(iterator, steps_per_execution(self._model)))

    def _readable(self, iterator: Any) -> Any:
        """A batch from `take` gets the type of its dataset back, so that no new trace is made."""
        if hasattr(iterator, "element_spec"):
            return iterator
        variant = tf.data.experimental.to_variant(tf.data.Dataset.from_tensors(next(iterator)))
        return iter(tf.data.experimental.from_variant(variant, self._spec))

    def _run(self, function: Any, batches: Batches) -> tuple[Any, None, int]:
        """Keras 2 looks `train_step` up when it traces, and raises if the data ends in its loop."""
        own = vars(self._model)
        shadowed = {"train_step": own["train_step"]} if "train_step" in own else {}
        own["train_step"] = self._watched
        try:
            return super().run(function, None, batches.iterator)
        except (StopIteration, tf.errors.OutOfRangeError):
            batches.has_ended = True
            if self._is_looped and (steps := self._new_steps()):
                return self._model.get_metrics_result(), None, steps
            raise StopIteration from None
        finally:
            del own["train_step"]
            own.update(shadowed)
