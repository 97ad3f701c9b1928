"""What this process tells the agent. It holds no arguments, locals or variables."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Iterator
from types import FrameType

from . import groups, wire

_FRAMEWORKS = ("torch", "tensorflow", "jax", "hvdrun")
_MOST_FRAMES = 200
_MOST_THREADS = 64


def _stack(name: str, frame: FrameType | None) -> bytes:
    frames: list[bytes] = []
    while frame is not None and len(frames) < _MOST_FRAMES:
        frames.append(wire.frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return wire.text(name) + wire.vector(frames)


def _stacks(main_thread: int, thorough: bool) -> list[bytes]:
    frames = sys._current_frames()
    del frames[_thread.get_ident()]
    stacks = [_stack("MainThread", frames.pop(main_thread, None))]
    if thorough:
        # threading.enumerate() takes a lock, which a stuck thread may hold.
        known = getattr(sys.modules.get("threading"), "_active", {})
        for ident, frame in list(frames.items())[:_MOST_THREADS]:
            stacks.append(_stack(getattr(known.get(ident), "name", "unnamed"), frame))
    return stacks


def parts(main_thread: int, thorough: bool) -> Iterator[bytes]:
    """The stacks go first and by themselves, so that they arrive even if PyTorch then blocks."""
    has_framework = any(name in sys.modules for name in _FRAMEWORKS)
    yield wire.sized(
        wire.flag(has_framework)
        + wire.flag(groups.is_initialized())
        + wire.vector(_stacks(main_thread, thorough))
    )
    yield wire.sized(wire.vector(groups.progress(thorough)))
