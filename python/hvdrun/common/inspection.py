"""Tells the runtime where Python's threads are, for its report on a job that stands still."""

import linecache
import os
import re
import sys
import sysconfig
import threading
from types import FrameType

from hvdrun.common import jax_waits

_MOST_FRAMES = 12
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep

# Threads that run only these packages' own code keep house, and never call a collective.
_HOUSEKEEPERS = (
    "absl",
    "concurrent",
    "multiprocessing",
    "pydevd",
    "tensorboard",
    "tensorboardX",
    "torch",
    "tqdm",
    "wandb",
)

# Where a thread stands while a graph or a compiled function that it called is running.
_FRAMEWORK_WAITS = {
    ("tensorflow", "quick_execute"),
    ("tensorflow", "_call_tf_sessionrun"),
    ("torch", "_engine_run_backward"),
    ("torch", "wait_all"),
}
_JAX_WAITS = {
    ("jax", "__call__"),
    ("jax", "_value"),
    ("jax", "block_until_ready"),
    ("jax", "try_to_block"),
    ("hvdrun", "_call_jitted"),
}
# PyTorch's futures wait without a Python frame, so only the caller's line shows it.
_FUTURE_WAIT = re.compile(r"fut.*\.wait\(", re.IGNORECASE)
# Where a thread of ours stands while it has no callback to run.
_IDLE = ("hvdrun", "_await_callback")

# By the name of a file: that name as a report shows it, if the file is the user's.
_users_files: dict[str, str | None] = {}


def inspect(waiting_threads: list[int], has_callbacks: int) -> tuple[bytes, bytes, bytes, bool]:
    """The line that waits, its stack, the threads that could still submit, and if none waits."""
    stacks = {
        ident: _frames(top)
        for ident, top in sys._current_frames().items()
        if _function(top) != _IDLE
    }
    del stacks[threading.get_ident()]
    # A framework's own threads wait for its collectives, while Python's wait for the framework.
    is_indirect = has_callbacks or not stacks.keys() >= set(waiting_threads)
    seen_in_jax = [ident for ident, frames in stacks.items() if _function(frames[0]) in _JAX_WAITS]
    in_jax = jax_waits.waiting_threads(stacks, seen_in_jax) if is_indirect else set()
    waiting = [
        ident
        for ident, frames in stacks.items()
        if ident in waiting_threads
        or (has_callbacks and (_is_inside_hvdrun(frames) or _waits_for_future(frames[0])))
        or (is_indirect and _function(frames[0]) in _FRAMEWORK_WAITS)
        or ident in in_jax
    ]
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    others = [
        names.get(ident, f"thread {ident}")
        for ident, frames in stacks.items()
        if ident not in waiting and _may_submit(frames)
    ]
    main = stacks.get(threading.main_thread().ident or 0, [])
    shown = next((stacks[ident] for ident in waiting if any(map(_is_users, stacks[ident]))), main)
    # A program that is itself an installed package has no frame of "the user's".
    site = next(filter(_is_users, shown), None) or next((f for f in shown if not _is_own(f)), None)
    lines = [
        f"{_place(frame)} in {frame.f_code.co_name}"
        for frame in reversed([frame for frame in shown if not _is_own(frame)][:_MOST_FRAMES])
    ]
    place = _place(site) if site else ""
    return _encoded(place), _encoded("\n".join(lines)), _encoded(", ".join(others)), not waiting


def call_site(own_frames: int) -> str:
    """The user's innermost file and line or, failing that, that of whatever has called PyTorch.

    Looking at a frame takes time, so it skips to the last of the `own_frames` that led here.
    """
    frame: FrameType | None = sys._getframe(own_frames)
    while frame is not None:
        path = frame.f_code.co_filename
        if path not in _users_files:
            _users_files[path] = _encoded(path).decode() if _is_users(frame) else None
        if shown := _users_files[path]:
            return f"{shown}:{frame.f_lineno}"
        frame = frame.f_back
    callers = (f for f in _frames(sys._getframe()) if _package(f) not in ("hvdrun", "torch"))
    return next((_encoded(_place(caller)).decode() for caller in callers), "")


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace").replace(b"\0", b"?")


def _frames(top: FrameType) -> list[FrameType]:
    """Innermost first."""
    frames = [top]
    while caller := frames[-1].f_back:
        frames.append(caller)
    return frames


def _place(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]


def _function(frame: FrameType) -> tuple[str, str]:
    return _package(frame), frame.f_code.co_name


def _is_own(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OWN_FOLDER)


def _is_users(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    installed = f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path
    return not (installed or _is_own(frame) or path.startswith((_STANDARD_LIBRARY, "<frozen")))


def _is_inside_hvdrun(frames: list[FrameType]) -> bool:
    deciding = next((frame for frame in frames if _is_own(frame) or _is_users(frame)), None)
    return deciding is not None and _is_own(deciding)


def _waits_for_future(top: FrameType) -> bool:
    return bool(_FUTURE_WAIT.search(linecache.getline(top.f_code.co_filename, top.f_lineno)))


def _may_submit(frames: list[FrameType]) -> bool:
    """Errs towards yes, since no lets the runtime end the job."""
    for frame in frames:
        if _package(frame) != "threading":
            break
        # One that joins another for as long as it takes is no freer than that one.
        if frame.f_code.co_name == "join" and frame.f_locals.get("timeout") is None:
            return False
        if frame.f_code.co_name == "_shutdown":
            return False
    # The launcher starts a thread in every Python process, which only answers its inspections.
    if _package(frames[-1]) == "_hvdrun_hook":
        return False
    # PyTorch saves a distributed checkpoint on a thread of its own, with collectives.
    if any(_module(frame).startswith("torch.distributed.checkpoint") for frame in frames):
        return True
    packages = {_package(frame) for frame in frames}
    foreign = packages - set(_HOUSEKEEPERS) - sys.stdlib_module_names
    keeps_house = not foreign and not packages.isdisjoint(_HOUSEKEEPERS)
    return not keeps_house or any(map(_is_users, frames))
