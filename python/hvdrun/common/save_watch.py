"""Judges from the kernel's figures whether this process or a descendant is saving something."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hvdrun.common import sent_bytes

_LOOKS_PER_PERIOD = 5
# This much output within a period is taken for a save, and not just a log.
_SAVING_BYTES = 1 << 20
_BUSY_SHARE_OF_A_CORE = 0.1
# A thread that computes without output may be about to save, or may spin for ever.
_MOST_PERIODS_WITHOUT_OUTPUT = 6
_LONGEST_SAVE_SECONDS = 600
_FUSE_WAIT = b"request_wait_answer"  # Unlike other waits for a file system, it is interruptible.


@dataclass
class _Figures:
    """Sums over the processes. Linux adds a child's counts to its parent's when it is reaped."""

    written: int = 0
    dirtied: int = 0  # It also grows during a single long write, and with writes to a memory map.
    memory: int = 0
    cpu_seconds: float = 0
    queued_seconds: dict[int, float] = field(default_factory=dict)  # For a core, by thread.
    waits_for_storage: bool = False
    sockets: set[int] = field(default_factory=set)


class SaveWatch:
    """Use it from one thread. `wait` lets that many seconds pass."""

    def __init__(self, period: float, wait: Callable[[float], None]) -> None:
        self._period, self._wait = period, wait
        self._deadline = time.monotonic() + _LONGEST_SAVE_SECONDS
        self._periods_without_output = 0
        self._peak_memory = 0
        self._sent: dict[int, int] = {}

    def wait_while_saving(self) -> None:
        """Returns after a whole period in which nothing was being saved."""
        while self._saves_in_next_period() and time.monotonic() < self._deadline:
            pass

    def _saves_in_next_period(self) -> bool:
        start, first = time.monotonic(), self._look()
        peak_memory, sent = self._peak_memory, sum(self._sent.values())
        looks = []
        for _ in range(_LOOKS_PER_PERIOD):
            self._wait(self._period / _LOOKS_PER_PERIOD)
            looks.append(self._look())
        last = looks[-1]
        output = max(
            last.written - first.written,
            last.dirtied - first.dirtied,
            sum(self._sent.values()) - sent,
            self._peak_memory - peak_memory,  # What is being serialised piles up in memory.
        )
        # A log that is flushed to the disk now and then is seldom caught twice.
        if output >= _SAVING_BYTES or sum(look.waits_for_storage for look in looks) >= 2:
            self._periods_without_output = 0
            return True
        self._periods_without_output += 1
        # On an overloaded host, a busy thread spends most of its time waiting for a core.
        queued = sum(
            seconds - first.queued_seconds.get(thread, 0)
            for thread, seconds in last.queued_seconds.items()
            if thread != threading.get_native_id()
        )
        share = (last.cpu_seconds - first.cpu_seconds + queued) / (time.monotonic() - start)
        is_busy = share >= _BUSY_SHARE_OF_A_CORE
        return is_busy and self._periods_without_output < _MOST_PERIODS_WITHOUT_OUTPUT

    def _look(self) -> _Figures:
        figures = _Figures(cpu_seconds=-time.thread_time())  # Looking is not the program's work.
        with _quick_thread_switches():
            _add_process(figures, os.getpid())
            sent = sent_bytes.by_inode()
        # A socket that has been closed keeps its last count.
        self._sent |= {inode: sent[inode] for inode in figures.sockets & sent.keys()}
        self._peak_memory = max(self._peak_memory, figures.memory)
        return figures


@contextlib.contextmanager
def _quick_thread_switches() -> Iterator[None]:
    """Beside a busy thread, each of a look's many system calls would wait 5 ms for the GIL."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _add_process(figures: _Figures, pid: int) -> None:
    process = Path(f"/proc/{pid}")
    if stat := _stat(process):
        figures.cpu_seconds += sum(map(int, stat[11:15])) / os.sysconf("SC_CLK_TCK")
        figures.memory += int(stat[21]) * os.sysconf("SC_PAGE_SIZE")
    words = _read(process / "io").split()
    counts = dict(zip(words[::2], words[1::2], strict=True))
    figures.written += int(counts.get(b"wchar:", 0))
    figures.dirtied += int(counts.get(b"write_bytes:", 0))
    for descriptor in _entries(process / "fd"):
        with contextlib.suppress(OSError):  # It has just been closed.
            if (target := os.readlink(descriptor)).startswith("socket:["):
                figures.sockets.add(int(target.removeprefix("socket:[")[:-1]))
    for task in _entries(process / "task"):
        if _stat(task)[:1] == [b"D"] or _read(task / "wchan") == _FUSE_WAIT:
            figures.waits_for_storage = True
        if times := _read(task / "schedstat").split():
            figures.queued_seconds[int(task.name)] = int(times[1]) / 1e9
        for child in _read(task / "children").split():
            _add_process(figures, int(child))


def _stat(task: Path) -> list[bytes]:
    """The fields that follow the name, from the state on."""
    return _read(task / "stat").rpartition(b")")[2].split()


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError):  # The thread or process has just ended.
        return path.read_bytes()
    return b""


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []
