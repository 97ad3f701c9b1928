"""The integer handles that asynchronous operations return."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from hvdrun import _core


class Pending(NamedTuple):
    """A submitted operation. `finish` waits for it and returns its result."""

    request: _core.Request
    finish: Callable[[], Any]


_numbers = itertools.count()
_pending: dict[int, Pending] = {}


def register(request: _core.Request, finish: Callable[[], Any]) -> int:
    handle = next(_numbers)
    _pending[handle] = Pending(request, finish)
    return handle


def poll(handle: int) -> bool:
    """Whether the operation is over, so that `synchronize` will not wait."""
    pending = _pending.get(handle)
    if pending is None:
        raise ValueError(f"handle {handle!r} is unknown, or has been synchronized already")
    return pending.request.poll()


def synchronize(handle: int) -> Any:
    """Waits for the operation and returns its result. This uses the handle up.

    An unknown handle gives None. A wait that a signal handler interrupts can be taken up again.
    """
    pending = _pending.pop(handle, None)
    if pending is None:
        return None
    try:
        return pending.finish()
    except BaseException:
        if not pending.request.poll():
            _pending[handle] = pending
        raise
