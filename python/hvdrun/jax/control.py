"""The calls that involve no JAX array. Each first waits for the collectives that JAX still runs."""

import atexit
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

from hvdrun.common import basics, control, job, objects, process_sets
from hvdrun.jax import _internals

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# The members of each process set id, and this rank, as they were compiled into functions.
_compiled_for: dict[int, tuple[int, tuple[int, ...]]] = {}


def clear_failure() -> None:
    """Lets compiled collectives run again after one failed. Until then, they repeat its error."""
    _internals.finish_dispatched()


def _after_dispatched(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    @functools.wraps(function)
    def wrapper(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        _internals.finish_dispatched()
        return function(*args, **kwargs)

    return wrapper


add_process_set = _after_dispatched(process_sets.add_process_set)
allgather_object = _after_dispatched(objects.allgather_object)
barrier = _after_dispatched(control.barrier)
broadcast_object = _after_dispatched(objects.broadcast_object)
join = _after_dispatched(control.join)
remove_process_set = _after_dispatched(process_sets.remove_process_set)
shutdown = _after_dispatched(basics.shutdown)


def _on_membership_change(changed_set: int | None) -> None:
    _internals.finish_dispatched()
    changed = process_sets.ids_and_ranks() if changed_set is None else [changed_set]
    current = {
        key: (basics.rank(), ranks)
        for key in changed
        if (ranks := process_sets.ranks_of(key)) is not None
    }
    if any(_compiled_for.get(key, value) != value for key, value in current.items()):
        jax.clear_caches()
        # What is compiled from now on may use any set that exists, but none that is gone.
        for key in [key for key in _compiled_for if process_sets.ranks_of(key) is None]:
            del _compiled_for[key]
    _compiled_for.update(current)
    if changed_set is None:
        # Registered after the shutdown that init registers, so that it runs before it.
        atexit.unregister(_internals.finish_dispatched)
        atexit.register(_internals.finish_dispatched)


job.on_membership_change(_on_membership_change)
if basics.is_initialized():
    _on_membership_change(None)
