"""This process's place in the job, read once at init."""

import os
from collections.abc import Callable
from typing import NamedTuple

from hvdrun import _core
from hvdrun.common.exceptions import HorovodInternalError

#: Horovod's exact message, which other projects match against.
NOT_INITIALIZED = "Horovod has not been initialized; use hvd.init()."


class Job(NamedTuple):
    rank: int
    size: int
    local_rank: int
    local_size: int
    cross_rank: int
    cross_size: int
    is_homogeneous: int
    gloo_enabled: int
    mpi_enabled: int
    mpi_threads_supported: int


# Plain Python values, so that compilers trace through rank() and forked children can call it.
_current: Job | None = None
_rank_pid: int | None = None
_listeners: list[Callable[[int | None], None]] = []
_shutdown_listeners: list[Callable[[], None]] = []


def _copy_rank_mark() -> None:
    """The runtime marks this process as the rank in its environment, when it loads and at init.

    A child that is given a copy of `os.environ` must inherit that mark too.
    """
    if mark := _core.getenv("HVDRUN_RANK_PROCESS"):
        os.environ["HVDRUN_RANK_PROCESS"] = mark


_copy_rank_mark()


def read_property(name: str) -> int:
    return _core.get(_core.PROPERTIES[name])


def load() -> None:
    global _current, _rank_pid
    _copy_rank_mark()
    _rank_pid = os.getpid()
    _current = Job(*(read_property(field) for field in Job._fields))


def forget() -> None:
    global _current
    _current = None
    for listener in _shutdown_listeners:
        listener()


def is_loaded() -> bool:
    return _current is not None


def current() -> Job:
    if _current is None:
        raise ValueError(NOT_INITIALIZED)
    return _current


def require_for_collective() -> None:
    """In a forked child it leaves the error to the runtime, since init() would not help there."""
    if _current is None and _rank_pid in (None, os.getpid()):
        raise HorovodInternalError(NOT_INITIALIZED)


def call_aborted() -> bool:
    """Whether a call since init has failed because the job has ended, whatever that call raised."""
    return bool(read_property("call_aborted"))


def on_membership_change(listener: Callable[[int | None], None]) -> None:
    """Has `listener` called with None after each init, or the id of a set added or removed."""
    _listeners.append(listener)


def on_shutdown(listener: Callable[[], None]) -> None:
    """Has `listener` called after each shutdown, which an elastic reset also begins with."""
    _shutdown_listeners.append(listener)


def announce_membership_change(process_set_id: int | None = None) -> None:
    for listener in _listeners:
        listener(process_set_id)
