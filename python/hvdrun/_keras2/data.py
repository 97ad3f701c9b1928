"""Gives hvdrun the epochs of Keras 2's `fit` and `evaluate` in the form that Keras 3 has."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras

from hvdrun._keras2.internals import data_adapter
from hvdrun.common import basics

_Handler = data_adapter.DataHandler


class Batches:
    """Stands in for an epoch's iterator, so that another can replace it when the epoch begins."""

    def __init__(self, iterator: Any) -> None:
        self.iterator = iterator
        self.has_ended = False

    def __iter__(self) -> "Batches":
        return self

    def __next__(self) -> Any:
        return next(self.iterator)


class Watch(NamedTuple):
    """How to treat the data of one call of `fit` or `evaluate`."""

    model: Any
    begin: Callable[[Any], None]
    #: For `fit`, turns whether this rank's data has run out for good into whether all ranks' has.
    have_all_run_out: Callable[[bool], bool] | None = None


class _Thread(threading.local):
    watch: Watch | None = None


_thread = _Thread()


@contextlib.contextmanager
def watching(watch: Watch | None) -> Iterator[None]:
    """Keras reads the model's data through a `_WatchedHandler`, unless `watch` is None."""
    outer, _thread.watch = _thread.watch, watch
    try:
        yield
    finally:
        _thread.watch = outer


class _WatchedHandler(_Handler):  # type: ignore[misc, valid-type]
    def __init__(self, watch: Watch, arguments: dict[str, Any]) -> None:
        self.watch, self.arguments = watch, arguments
        self.batches = Batches(None)
        #: What this epoch's shuffle is seeded with.
        self.seed = 0
        #: While an epoch has only some rows of the arrays, the length of the other epochs.
        self.usual_steps: int | None = None
        try:
            super().__init__(**arguments)
        except ValueError:
            # Keras refuses empty data as the last thing that it does. A rank's share may be empty.
            if getattr(self, "_inferred_steps", None) != 0:
                raise

    @contextlib.contextmanager
    def _truncate_execution_to_epoch(self) -> Iterator[None]:
        """All ranks must count by executions of one width. `steps` shortens the last one."""
        yield

    def enumerate_epochs(self) -> Iterator[tuple[int, Any]]:
        agree = self.watch.have_all_run_out
        for epoch, iterator in super().enumerate_epochs():
            self.batches = Batches(iterator)
            has_length = self.inferred_steps is not None
            yield epoch, iterator if agree is None else self.batches
            if self.usual_steps is not None:
                self._inferred_steps: int | None = self.usual_steps
                self.usual_steps, self.batches.has_ended = None, False
            if agree is not None:
                self._insufficient_data: bool = agree(
                    self._insufficient_data or (has_length and self.batches.has_ended)
                )

    def steps(self) -> Iterator[int]:
        data = EpochData(self, super().steps())
        self.watch.begin(data)
        width = self._steps_per_execution.numpy()
        try:
            for step, _ in data.replacement:
                yield step
        finally:
            self._steps_per_execution.assign(width)


class EpochData:
    """The same as `hvdrun.keras._internals.EpochData`."""

    def __init__(self, handler: _WatchedHandler, steps: Iterator[int]) -> None:
        self._handler = handler
        self._adapter = handler._adapter
        self.executions = self._executions(steps)
        #: What Keras loops over. A replacement goes on reading `executions`.
        self.replacement = self.executions

    def _executions(self, steps: Iterator[int]) -> Iterator[tuple[Any, ...]]:
        handler, is_empty = self._handler, True
        for step in steps:
            is_empty = False
            yield step, handler.batches
        if is_empty and handler.watch.have_all_run_out is not None:
            yield 0, handler.batches  # Keras fails in an epoch of `fit` without an execution.

    @property
    def batches(self) -> int | None:
        count: int | None = self._adapter.get_size()
        dataset = self._adapter.get_dataset()
        if count is None and isinstance(dataset, tf.data.Dataset) and dataset.cardinality() >= 0:
            return int(dataset.cardinality())
        return count

    @property
    def steps(self) -> int | None:
        count: int | None = self._handler.inferred_steps
        return count

    @property
    def is_shuffled(self) -> bool:
        kinds = (
            data_adapter.TensorLikeDataAdapter,
            data_adapter.CompositeTensorDataAdapter,
            data_adapter.ListsOfScalarsDataAdapter,
            data_adapter.KerasSequenceAdapter,
        )
        return bool(self._handler.arguments.get("shuffle")) and isinstance(self._adapter, kinds)

    def seed_shuffle(self, epoch: int) -> bool:
        """Keras 2 cannot repeat its own order, so this epoch reads the data in one that can be."""
        if not self.is_shuffled:
            return True
        handler = self._handler
        handler.seed = epoch
        if isinstance(self._adapter, data_adapter.KerasSequenceAdapter):
            sequence = handler.arguments["x"]
            order = _order(epoch, len(sequence), basics.rank())
            arguments = handler.arguments | {"x": _Reordered(sequence, order), "shuffle": False}
            if self.batches:
                handler.batches.iterator = iter(_Handler(**arguments)._dataset)
        elif arrays := arrays_of(self):
            arrays.read(arrays.order(arrays.count, basics.rank()))
        else:
            return False
        return True

    def measure_again(self) -> None:
        handler = self._handler
        handler._inferred_steps = handler._infer_steps(handler._steps_per_epoch, handler._dataset)

    def replace(self, executions: Iterator[tuple[Any, ...]]) -> None:
        self.replacement = executions


def _order(seed: int, count: int, rank: int) -> Any:
    return np.random.default_rng([seed, rank]).permutation(count)


def arrays_of(data: EpochData) -> "_Arrays | None":
    return _Arrays(data) if type(data._adapter) is data_adapter.TensorLikeDataAdapter else None


class _Arrays:
    """See `hvdrun.keras._splits.Arrays`."""

    def __init__(self, data: EpochData) -> None:
        self._data, self._handler = data, data._handler
        self.count = len(self._inputs_and_targets()[0])
        self.batch_size, self.is_shuffled = int(data._adapter.batch_size()), data.is_shuffled

    def row(self, index: int) -> list[Any]:
        parts = self._inputs_and_targets()
        return [getattr(part, "iloc", part)[index : index + 1] for part in parts]

    def order(self, count: int, rank: int) -> Any:
        return _order(self._handler.seed, count, rank)

    def only(self, rows: Any) -> EpochData:
        handler = self._handler
        self.read(rows)
        handler.usual_steps = handler.inferred_steps
        handler._inferred_steps = -(-len(rows) // self.batch_size)
        return copy.copy(self._data)

    def read(self, rows: Any) -> None:
        """Has this epoch's batches come from these rows."""
        handler, names = self._handler, ("x", "y", "sample_weight")
        arrays = data_adapter._process_tensorlike(tuple(handler.arguments[name] for name in names))
        arrays = tf.nest.map_structure(lambda a: a if a is None else tf.gather(a, rows), arrays)
        arguments = handler.arguments | dict(zip(names, arrays, strict=True))
        arguments |= {"shuffle": False, "batch_size": self.batch_size}
        handler.batches.iterator = iter(_WatchedHandler(handler.watch, arguments)._dataset)

    def _inputs_and_targets(self) -> list[Any]:
        arguments = self._handler.arguments
        return [a for a in tf.nest.flatten([arguments["x"], arguments.get("y")]) if a is not None]


class _Reordered(tf_keras.utils.Sequence):
    def __init__(self, sequence: Any, order: Any) -> None:
        self._sequence, self._order = sequence, order

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: int) -> Any:
        return self._sequence[int(self._order[index])]


def _hook_get_data_handler(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def get_data_handler(*args: Any, **kwargs: Any) -> Any:
        watch = _thread.watch
        if watch is None or args or kwargs.get("model") is not watch.model:
            return original(*args, **kwargs)
        # Only `fit` passes `shuffle`, and not for the validation data that it also prepares.
        if "shuffle" not in kwargs:
            watch = watch._replace(have_all_run_out=None)
        return _WatchedHandler(watch, kwargs)

    return get_data_handler


data_adapter.get_data_handler = _hook_get_data_handler(data_adapter.get_data_handler)
