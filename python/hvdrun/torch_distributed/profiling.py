"""Ranges in torch.profiler that last until a future completes.

PyTorch frees its events when the profiler stops, and a range that ends later writes into the freed
memory. So ranges that are still open end just before the profiler stops.
"""

import functools
import threading
from typing import Any

import torch
import torch.autograd.profiler

from hvdrun.common.torch_support import is_profiling

_lock = threading.RLock()
# Completing one of these futures ends its range, from any thread.
_open: set[torch.futures.Future] = set()


def begin_range(title: str) -> torch.futures.Future | None:
    """Returns the argument for `end_range`, or None if no profiler is recording."""
    if not is_profiling():
        return None
    ending = torch.futures.Future()
    with _lock:
        _end_all_when_profilers_stop()
        with torch.profiler.record_function(title) as span:
            span._call_end_callbacks_on_future(ending)
        _open.add(ending)
    return ending


def end_range(ending: torch.futures.Future) -> None:
    with _lock:
        if ending in _open:
            _open.remove(ending)
            ending.set_result(None)


@functools.cache
def _end_all_when_profilers_stop() -> None:
    plain_stop = torch.autograd.profiler._disable_profiler

    def stop(*args: Any, **kwargs: Any) -> Any:
        with _lock:
            for ending in list(_open):
                end_range(ending)
            return plain_stop(*args, **kwargs)

    torch.autograd.profiler._disable_profiler = stop
