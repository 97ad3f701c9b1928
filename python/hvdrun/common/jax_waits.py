"""Finds the threads that wait for a result of JAX.

Many such waits leave no frame on Python's stack, as in `np.asarray(x)` or the call of a jitted
function. For those the kernel tells where the thread sleeps.
"""

import contextlib
import ctypes
import os
import platform
import sys
import threading
import time
from collections.abc import Collection
from pathlib import Path

_TASKS = Path("/proc/self/task")
_JAX_FOLDERS = ("/jaxlib/", "/jax_plugins/")
_FUTEX = "202"  # The number of that system call on x86-64.
_SYSCALL_FUNCTION_BYTES = 48
# JAX wakes up now and then to check for signals, and a single look could fall on that moment.
_LOOKS = 3
_SECONDS_BETWEEN_LOOKS = 0.02


def waiting_threads(threads: Collection[int], seen_waiting: Collection[int]) -> set[int]:
    """Those of `threads` that wait for JAX while it computes nothing.

    `threads` are all that run Python code, and `seen_waiting` those whose stack shows such a wait.
    """
    found: set[int] = set()
    if "jaxlib" not in sys.modules:
        return found
    tasks = {t.ident: _TASKS / str(t.native_id) for t in threading.enumerate() if t.ident}
    tasks = {ident: task for ident, task in tasks.items() if ident in threads}
    for _ in range(_LOOKS):
        sleeps = {ident: _sleep_in_jax(task) for ident, task in tasks.items()}
        # A thread that waits for a computation or a compilation will go on by itself.
        if not _is_any_library_at_work(tasks.values()):
            found.update(seen_waiting)
            found.update(i for i, s in sleeps.items() if s and s == _sleep_in_jax(tasks[i]))
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return found


def _sleep_in_jax(task: Path) -> list[str]:
    """Counters that change when the thread wakes up. Empty unless it sleeps in JAX's own code."""
    with contextlib.suppress(OSError):  # The thread has ended, or the kernel does not tell.
        status = (task / "status").read_text(errors="replace").splitlines()
        library = _caller_of_futex(task)
        if any(folder in library for folder in _JAX_FOLDERS):
            return [line for line in status if "ctxt_switches" in line]
    return []


def _caller_of_futex(task: Path) -> str:
    """The path of the library from which the thread has called libc's `syscall` for a futex.

    XLA's locks sleep that way, and Python's do not. On x86-64 that function keeps nothing on the
    stack, so the stack pointer points at its return address.
    """
    words = (task / "syscall").read_text().split()
    if platform.machine() != "x86_64" or words[:1] != [_FUTEX]:
        return ""
    stack, instruction = (int(word, 16) for word in words[-2:])
    function = ctypes.cast(ctypes.CDLL(None).syscall, ctypes.c_void_p).value or 0
    if not 0 <= instruction - function < _SYSCALL_FUNCTION_BYTES:
        return ""
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return _file_at(int.from_bytes(os.pread(memory.fileno(), 8, stack), sys.byteorder))


def _file_at(address: int) -> str:
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        start, end = (int(word, 16) for word in line.partition(" ")[0].split("-"))
        if start <= address < end:
            return line.split(maxsplit=5)[-1]
    return ""


def _is_any_library_at_work(python_tasks: Collection[Path]) -> bool:
    """Whether a thread that is neither Python's nor the runtime's runs, or waits for a disk."""
    for task in set(_TASKS.iterdir()).difference(python_tasks):
        with contextlib.suppress(OSError):  # The thread has ended.
            name, _, fields = (task / "stat").read_bytes().partition(b"(")[2].rpartition(b") ")
            if fields.startswith((b"R", b"D")) and not name.startswith(b"hvdrun"):
                return True
    return False
