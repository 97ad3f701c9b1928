"""Tells whether the ranks' lists of variables stand for the same variables.

No one property identifies a variable among processes. Two heads may have one shape and one name,
Keras numbers its names by the layers that a process has made, and a loaded model may create its
variables in another order than a built one. So each rank sends digests of several properties.
"""

import collections
import gc
import re
import weakref
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from hvdrun.tensorflow import _internals


class Digests(NamedTuple):
    """Of one list. A variable's twins are the process's variables of its shape and type."""

    layout: int  # Shapes and types.
    stems: int  # Names without their numbers.
    twins: int  # How many twins each variable has.
    ages: int  # How many of them are older.
    labels: int  # Whole names, and how many twins of the same name are older.


class _Place(NamedTuple):
    twins: int
    age: int
    older_namesakes: int


_places: dict[int, _Place] = {}  # By the id of a live variable.


def digests_of(sources: Sequence[Any], by_position: bool = False) -> Digests:
    """With `by_position`, only the layout counts. Sources that are no variables never do."""
    variables = [source for source in sources if isinstance(source, tf.Variable)]
    layout = _digest(map(_layout, variables))
    if by_position:
        return Digests(layout, 0, 0, 0, 0)
    if any(id(variable) not in _places for variable in variables):
        _take_census(variables)
    places = [_places[id(variable)] for variable in variables]
    return Digests(
        layout,
        _digest(_stem(variable.name) for variable in variables),
        _digest(place.twins for place in places),
        _digest(place.age for place in places),
        _digest((v.name, p.older_namesakes) for v, p in zip(variables, places, strict=True)),
    )


def are_other_variables(differs: Any) -> Any:
    """`differs` says, as an array or a tensor, which of the digests differ among the ranks.

    Ages mean nothing if a rank has more twins, such as those of a second model for evaluation.
    """
    layout, stems, twins, ages, labels = (differs[i] for i in range(len(Digests._fields)))
    return layout | stems | (~twins & ages & labels)


def _digest(values: Iterable[Any]) -> int:
    return zlib.crc32(repr(list(values)).encode())


def _layout(variable: tf.Variable) -> tuple[str, str]:
    return variable.dtype.base_dtype.name, str(variable.shape)


def _stem(name: str) -> list[str]:
    """The layer and the weight. What comes before them depends on how the model was built."""
    return re.sub(r"[_:]?\d+", "", name.lower()).split("/")[-2:]


def _take_census(listed: list[tf.Variable]) -> None:
    """Finds the places of `listed` and of their twins. It walks the heap, once for each model."""
    twins = _twins_of(listed)
    if not set(map(id, twins)) <= set(map(id, listed)):
        # Some may be garbage, which the ranks collect at different times.
        del twins
        gc.collect()
        twins = _twins_of(listed)
    counts = collections.Counter(map(_layout, twins))
    seen: collections.Counter[Any] = collections.Counter()
    for variable in sorted(twins, key=_internals.creation_number):
        layout, key = _layout(variable), id(variable)
        if key not in _places:
            weakref.finalize(variable, _places.pop, key, None)
        _places[key] = _Place(counts[layout], seen[layout], seen[layout, variable.name])
        seen.update([layout, (layout, variable.name)])


def _twins_of(listed: list[tf.Variable]) -> list[tf.Variable]:
    if tf.compat.v1.executing_eagerly_outside_functions():
        others = _internals.live_variables()
    else:
        others = tf.compat.v1.global_variables()
    layouts = set(map(_layout, listed))
    return list({id(v): v for v in [*others, *listed] if _layout(v) in layouts}.values())
