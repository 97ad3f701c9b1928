"""Runs the function that Keras makes of `train_step` on TensorFlow, with state in variables."""

import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from hvdrun import _keras2
from hvdrun.common import train_step
from hvdrun.keras import _backend, _internals

# They last as long as the model, since a `tf.function` of the user's may have captured them.
_variables: weakref.WeakKeyDictionary[Any, tuple[Any, Any]] = weakref.WeakKeyDictionary()


class Executor:
    keras: Any = keras
    uses_autograph = False

    def __new__(cls, model: Any) -> "Executor":
        """A model of Keras 2 gets that version's subclass."""
        return super().__new__(_keras2.part("executor").Executor if _keras2.owns(model) else cls)

    def __init__(self, model: Any) -> None:
        if model not in _variables:
            with tf.init_scope():
                _variables[model] = tuple(
                    tf.Variable(0, trainable=False, dtype=dtype) for dtype in (tf.float32, tf.int64)
                )
        self._model = model
        self._rows, self._steps = _variables[model]
        self._steps_seen = int(self._steps.numpy())
        self._is_looped = _internals.steps_per_execution(model) > 1

    def watch(self, step: Callable[..., Any], distributions: Sequence[Any]) -> Callable[..., Any]:
        """A `train_step` that is counted, and that describes its batch to the optimizers."""

        @_backend.plain
        def describing(data: Any) -> Any:
            # Keras 3.9 reads the batch in the same graph. If the data has ended, a number of rows
            # that is known in advance must not be counted.
            with after_reading(data):
                # A variable, because a nested tf.function would keep a tensor of the first trace.
                self._rows.assign(tf.cast(_backend.count_rows(data), tf.float32))
            if self._is_looped:
                self._steps.assign_add(1)
            return train_step.training_on(train_step.Batch(self._rows.read_value, distributions))

        # This one is not plain, since Keras 2 has AutoGraph rewrite the step and the layers.
        def watched(data: Any) -> Any:
            with describing(data):
                return step(data)

        return watched

    def run(self, function: Any, state: None, iterator: Iterator[Any]) -> tuple[Any, None, int]:
        """One execution. Returns the logs, the state and the number of steps that it made."""
        logs = function(iterator)
        return logs, None, self._new_steps() if self._is_looped else 1

    def _new_steps(self) -> int:
        before, self._steps_seen = self._steps_seen, int(self._steps.numpy())
        return self._steps_seen - before

    def take(self, iterator: Iterator[Any]) -> list[Any]:
        """The batches of the next execution, each of which `run` can take on its own."""
        return list(itertools.islice(iterator, self._model.steps_per_execution))

    def change_optimizer(self, state: None, change: Callable[[], None]) -> None:
        change()

    @staticmethod
    def unpack(arguments: Sequence[Any]) -> tuple[None, Iterator[Any]]:
        return None, arguments[0]

    @staticmethod
    def pack(logs: Any, state: None) -> Any:
        return logs


@_backend.plain
def after_reading(data: Any) -> Any:
    """A context whose ops wait for the batch."""
    leaves = tf.nest.flatten(data, expand_composites=True)
    return tf.control_dependencies([leaf for leaf in leaves if isinstance(leaf, tf.Tensor)])


def may_lack_weights(model: Any) -> bool:
    """Keras leaves it to the first step to build the layers."""
    return not all(layer.built for layer in _internals.layers_of(model))


def create_weights(model: Any, batch: Any, distributions: Sequence[Any]) -> None:
    """Builds what the first step would, and changes no value. All ranks must call it.

    It traces the real step, since a `tf.function` inside that keeps its first trace.
    """
    executor = Executor(model)
    batch = tf.nest.map_structure(
        lambda leaf: None if isinstance(leaf, tf.experimental.Optional) else leaf, batch
    )
    if not model.run_eagerly:
        step = executor.watch(model.train_step, distributions)
        options = {"autograph": executor.uses_autograph, "jit_compile": model.jit_compile}
        tf.function(step, **options).get_concrete_function(batch)
    elif not model.built and type(model).call is not executor.keras.Model.call:
        model(keras.utils.unpack_x_y_sample_weight(batch)[0])
