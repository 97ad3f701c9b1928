"""What this process tells the agent. It holds no arguments, locals or variables."""

from __future__ import annotations

import _thread
import sys

from . import groups, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_FRAMEWORKS = ("torch", "tensorflow", "jax", "hvdrun")
_MOST_FRAMES = 200
_MOST_THREADS = 64


def _stack(name: str, frame: FrameType | None) -> bytes:
    frames: list[bytes] = []
    while frame is not None and len(frames) < _MOST_FRAMES:
        frames.append(wire.frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return wire.text(name) + wire.vector(frames)


def _threads(main_thread: int, thorough: bool) -> list[bytes]:
    frames = sys._current_frames()
    del frames[_thread.get_ident()]
    stacks = [_stack("MainThread", frames.pop(main_thread, None))]
    if thorough:
        # threading.enumerate() takes a lock, which a stuck thread may hold.
        known = getattr(sys.modules.get("threading"), "_active", {})
        for ident, frame in list(frames.items())[:_MOST_THREADS]:
            stacks.append(_stack(getattr(known.get(ident), "name", "unnamed"), frame))
    return stacks


def stacks(main_thread: int, thorough: bool) -> bytes:
    """The first part of an answer."""
    has_framework = any(name in sys.modules for name in _FRAMEWORKS)
    return wire.sized(
        wire.flag(has_framework)
        + wire.flag(groups.is_initialized())
        + wire.vector(_threads(main_thread, thorough))
    )


def progress(thorough: bool) -> bytes:
    """The second part."""
    return wire.sized(wire.vector(groups.progress(thorough)))
