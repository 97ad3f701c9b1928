"""The integer handles that asynchronous operations return."""

import itertools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from hvdrun import _core


class Pending(NamedTuple):
    """A submitted operation. `finish` waits for it and returns its result."""

    request: _core.Request
    finish: Callable[[], Any]


@dataclass
class _Slot:
    """What a handle owns. It is apart from the handle because an int has no weak references."""

    pending: Pending | None


class Handle(int):
    """A number that owns its operation, so that dropping the handle frees the tensors.

    A dropped operation still runs, and the extension module keeps its tensors until it has ended.
    """

    slot: _Slot

    def __copy__(self) -> "Handle":
        return self

    def __deepcopy__(self, memo: object) -> "Handle":
        return self

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


_numbers = itertools.count()
_last_number = -1
# For a handle that has been turned into a plain number.
_slots: weakref.WeakValueDictionary[int, _Slot] = weakref.WeakValueDictionary()


def register(request: _core.Request, finish: Callable[[], Any]) -> int:
    global _last_number
    _last_number = number = next(_numbers)
    handle = Handle(number)
    handle.slot = _slots[number] = _Slot(Pending(request, finish))
    return handle


def poll(handle: int) -> bool:
    """Whether the operation is over, so that `synchronize` will not wait."""
    pending = _slot_of(handle).pending
    if pending is None:
        raise ValueError(f"handle {handle!r} is unknown, or has been synchronized already")
    return pending.request.poll()


def synchronize(handle: int) -> Any:
    """Waits for the operation and returns its result. This uses the handle up.

    An unknown handle gives None. If a signal handler interrupts the wait, it can be called again.
    """
    slot = _slot_of(handle)
    pending, slot.pending = slot.pending, None
    if pending is None:
        return None
    try:
        return pending.finish()
    except BaseException:
        if not pending.request.poll():
            slot.pending = pending
        raise


def _slot_of(handle: int) -> _Slot:
    if isinstance(handle, Handle):
        return handle.slot
    if (slot := _slots.get(handle)) is not None:
        return slot
    # Returning None here would let the program go on without the result.
    if isinstance(handle, Integral) and 0 <= handle <= _last_number:
        raise ValueError(
            f"handle {handle} was dropped, and its result with it: keep the object that the "
            "operation returned, not only its number"
        )
    return _Slot(None)
