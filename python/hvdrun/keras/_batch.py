"""Tells an optimizer about the batch of the `train_step` that calls it."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras


class Batch(NamedTuple):
    #: Gives the number of samples on this rank. None while the step only creates variables.
    rows: Callable[[], Any] | None
    #: The distributions whose replicas are compared between steps, and so not within one.
    checked: Sequence[Any] = ()


_local = threading.local()


def current() -> Batch | None:
    """None outside a model's `train_step`."""
    return getattr(_local, "batch", None)


@contextlib.contextmanager
def training_on(batch: Batch) -> Iterator[None]:
    outer, _local.batch = current(), batch
    try:
        yield
    finally:
        _local.batch = outer


def count_rows(data: Any) -> Any:
    """The first dimension of the first input, by which Keras also weights its loss."""
    for leaf in keras.tree.flatten(data):
        if getattr(getattr(leaf, "shape", None), "rank", True) and len(getattr(leaf, "shape", ())):
            return keras.ops.shape(leaf)[0]
    return 1
