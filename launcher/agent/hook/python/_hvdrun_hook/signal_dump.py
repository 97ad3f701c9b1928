"""A way to this process's stacks that needs neither the GIL nor py-spy.

Python's faulthandler writes them to a file when a real-time signal arrives. The agent aims that
signal at the hook's own thread, so it interrupts no system call of the program.
launcher/agent/hook/signal_dump.h has the other end.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import faulthandler
import os

from .files import identity, remove

_SIGNAL = _signal.SIGRTMAX - 3


class SignalDump:
    def __init__(self, socket_path: str) -> None:
        self._file_path = socket_path + ".stacks"
        self._offer_path = socket_path + ".signal"
        self._descriptor = -1
        self._identity: tuple[int, int] | None = None

    def register(self) -> None:
        """Call it from the main thread, to which faulthandler ties its spare stack."""
        self.withdraw()  # The offer is left over if this process has called exec.
        if not self._signal_is_free():
            return
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        self._descriptor = os.open(self._file_path, flags, 0o600)
        self._identity = identity(self._descriptor)
        faulthandler.register(_SIGNAL, self._descriptor)

    def offer(self, thread_id: int, main_thread: int) -> None:
        """Call it from the hook's thread, whose id in the kernel is `thread_id`."""
        if self._descriptor < 0:
            return
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_SIGNAL])
        os.symlink(f"{_SIGNAL} {thread_id} {self._descriptor} {main_thread:x}", self._offer_path)

    def withdraw(self) -> None:
        remove(self._offer_path)

    def withdraw_if_taken(self) -> None:
        """Gives the signal up if the program has set a handler of its own for it."""
        if not self._signal_is_free():
            self.withdraw()

    def remove_files(self) -> None:
        self.withdraw()
        remove(self._file_path)

    def unregister(self) -> None:
        if self._descriptor < 0:
            return
        if self._signal_is_free():
            faulthandler.unregister(_SIGNAL)
        if identity(self._descriptor) == self._identity:
            os.close(self._descriptor)
        self._descriptor = -1

    @staticmethod
    def _signal_is_free() -> bool:
        return bool(_signal.getsignal(_SIGNAL) == _signal.SIG_DFL)
