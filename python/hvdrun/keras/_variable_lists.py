"""Makes sure that the members of an eager step reduce the gradients of the same variables.

Names alone cannot tell, since Keras numbers them by the layers that a process has made.
"""

import gc
import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras

from hvdrun.common.objects import allgather_object
from hvdrun.common.process_sets import ProcessSet
from hvdrun.keras._backend import identity, name_of

_TOKENS = 1 << 20  # Few enough that the squares of all ranks' tokens fit into 64 bits.
_ADVICE = "Call optimizer.build(variables) with the same list on every rank first"


class _Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str

    def __str__(self) -> str:
        return f"{self.name} ({self.dtype}, shape {self.shape})"

    def resembles(self, other: "_Entry") -> bool:
        """Ignores the numbers in the names, and the outer layers, which loading may change."""
        paths = [re.sub(r"_?\d+", "", each.name).split("/")[::-1][:2] for each in (self, other)]
        is_named_alike = all(a == b for a, b in zip(*paths, strict=False))
        return is_named_alike and (self.shape, self.dtype) == (other.shape, other.dtype)


class ListCheck:
    def __init__(self, members: ProcessSet) -> None:
        self._members = members
        self._compared: list[int] | None = None
        self._token = 0

    def token_of(self, variables: Sequence[Any]) -> int:
        """A number that members share if their lists were found to match, or 0 for a new list."""
        return self._token if self._compared == list(map(identity, variables)) else 0

    def compare(self, variables: Sequence[Any]) -> None:
        """A collective of the members that have not joined. A mismatch raises on all of them."""
        lists = self._gather(list(map(_entry, variables)), "lists")
        (first, expected), *others = lists.items()
        for rank, entries in others:
            if len(entries) != len(expected):
                raise ValueError(
                    f"the optimizer has {len(expected)} variables on rank {first} and "
                    f"{len(entries)} on rank {rank}\n  {_ADVICE}."
                )
        if any(entries != expected for _, entries in others):
            listed = {entry for entries in lists.values() for entry in entries}
            alive = self._gather(listed & _live_entries(), "alive")
            for rank, entries in others:
                on_both = alive[first] & alive[rank]
                for one, other in zip(expected, entries, strict=True):
                    # Two names are one variable only if the ranks have numbered it differently.
                    if one != other and (not one.resembles(other) or {one, other} <= on_both):
                        raise ValueError(
                            f"the gradient of {one} on rank {first} would be reduced with that of "
                            f"{other} on rank {rank}\n  {_ADVICE}."
                        )
        self._compared = list(map(identity, variables))
        self._token = 1 + zlib.crc32(repr(expected).encode()) % _TOKENS

    def _gather(self, value: Any, name: str) -> dict[int, Any]:
        gathered = allgather_object(value, f"keras.variables.{name}", self._members)
        pairs = zip(self._members.ranks or (), gathered, strict=True)
        return {rank: each for rank, each in pairs if each is not None}


def _entry(variable: Any) -> _Entry:
    return _Entry(name_of(variable), tuple(variable.shape), str(variable.dtype))


def _live_entries() -> set[_Entry]:
    gc.collect()  # The ranks collect their garbage at different times.
    return {_entry(each) for each in gc.get_objects() if issubclass(type(each), keras.Variable)}
