"""Finds the main thread's exit status while Python is still waiting for other threads.

Python offers no way to ask for it. An uncaught exception is left in `sys.last_value`, but the code
of a SystemExit stays in a C variable. The interpreter reads it from the exception's `code`
attribute when no Python frame is left, and a property in that place notes the reading.
"""

import ctypes
import gc
import signal
import sys
import threading
from types import CodeType, FrameType
from typing import Any

from hvdrun import _core

_outermost_code: CodeType | None = None
_exit_status: int | None = None


def start_recording() -> None:
    global _outermost_code
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None:
        _outermost_code, frame = frame.f_code, frame.f_back
    _watch_system_exit()
    if sys.version_info < (3, 12):
        _core.make_exit_raise_an_object()


def of_main_thread(caller: FrameType | None) -> int:
    """0 on success, or if the status is unknown. `caller` is the frame that joins the threads."""
    # A process of multiprocessing catches every exception, and keeps its status in a variable.
    if caller is not None and caller.f_globals.get("__name__") == "multiprocessing.process":
        return int(caller.f_locals.get("exitcode") or 0) & 0xFF
    if _exit_status is not None:
        return _exit_status
    # Test runners and interactive prompts also store there the errors that they have survived.
    traceback = getattr(sys, "last_traceback", None)
    if traceback is None or traceback.tb_frame.f_code is not _outermost_code or hasattr(sys, "ps1"):
        return 0
    return 128 + signal.SIGINT if isinstance(sys.last_value, KeyboardInterrupt) else 1


def fail_from_exit_handler() -> None:
    """Makes the process exit with 1 once Python's exit handlers, which cannot do that, have run."""
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc._exit, ctypes.c_void_p(1), None)


def _watch_system_exit() -> None:
    stored = vars(SystemExit)["code"]

    def read(error: SystemExit) -> Any:
        global _exit_status
        code = stored.__get__(error)
        if sys._getframe().f_back is None:
            _exit_status = code & 0xFF if isinstance(code, int) else int(code is not None)
        return code

    # A built-in type refuses new attributes, but the dictionary behind its read-only view does not.
    (attributes,) = gc.get_referents(vars(SystemExit))
    attributes["code"] = property(read, stored.__set__, stored.__delete__, stored.__doc__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
