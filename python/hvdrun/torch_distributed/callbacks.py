"""The threads that complete futures, and so run the callbacks that a program has put on them.

Callbacks begin in the order in which their operations ended, since they may start collectives
themselves. The next callback starts when the previous one returns, asks for another future, or
has run for a while. That one may be waiting for a later future, so the next uses another thread.
"""

import itertools
import os
import sys
import threading
import traceback
from collections.abc import Callable

from hvdrun import _core

_LONGEST_TURN_SECONDS = 0.02
_EXIT_SECONDS = 5
_STOP = 0


class _Pool:
    def __init__(self) -> None:
        self._tokens = itertools.count(_STOP + 1)
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._threads: list[threading.Thread] = []
        self._idle = 0
        self._counting = threading.Lock()
        self._taking = threading.Lock()
        self._latest_turn = threading.Lock()  # It is locked while that turn lasts.
        self._thread = threading.local()

    def add(self, request: _core.Request, callback: Callable[[], None]) -> None:
        token = next(self._tokens)
        self._callbacks[token] = callback
        request.watch(token)
        if not self._threads:
            self._count_idle(0)
        self._end_turn()

    def stop(self, patiently: bool) -> None:
        if self._threads:
            _core.post_ending(_STOP)
        for thread in self._threads:
            thread.join(_EXIT_SECONDS)
            if thread.is_alive() and patiently:
                print("hvdrun: waiting at exit for a callback of a future", file=sys.stderr)
                thread.join()

    def _count_idle(self, change: int) -> None:
        """Keeps a thread free, whatever the others wait for."""
        with self._counting:
            self._idle += change
            if self._idle == 0:
                thread = threading.Thread(target=self._serve, name="hvdrun-futures", daemon=True)
                thread.start()
                self._threads.append(thread)
                self._idle = 1

    def _serve(self) -> None:
        while (token := self._await_callback()) != _STOP:
            try:
                self._count_idle(-1)
                self._callbacks.pop(token)()
            except Exception:
                traceback.print_exc()
            self._count_idle(+1)
            self._end_turn()
        self._end_turn()
        _core.post_ending(_STOP)  # For the next thread.

    # hvdrun.common.inspection knows an idle thread by this name.
    def _await_callback(self) -> int:
        with self._taking:
            token = _core.next_ending()
            self._latest_turn.acquire(timeout=_LONGEST_TURN_SECONDS)
            self._latest_turn = self._thread.turn = threading.Lock()
            self._latest_turn.acquire()
            return token

    def _end_turn(self) -> None:
        if turn := vars(self._thread).pop("turn", None):
            turn.release()


_pool = _Pool()


def when_ended(request: _core.Request, callback: Callable[[], None]) -> None:
    _pool.add(request, callback)


def stop(patiently: bool) -> None:
    """At exit. A thread that is inside PyTorch as the interpreter ends aborts the process."""
    _pool.stop(patiently)


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


os.register_at_fork(after_in_child=_forget_threads)
