"""The threads that complete futures, and so run the callbacks that a program has put on them.

Callbacks run one at a time, in the order in which their operations ended, since they may start
collectives themselves. One that takes long may be waiting for a later future, so the next then
goes ahead on another thread.
"""

import itertools
import os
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
        self._turn = threading.Lock()

    def add(self, request: _core.Request, callback: Callable[[], None]) -> None:
        token = next(self._tokens)
        self._callbacks[token] = callback
        request.watch(token)
        if not self._threads:
            self._count_idle(0)

    def stop(self) -> None:
        if self._threads:
            _core.post_ending(_STOP)
        for thread in self._threads:
            thread.join(_EXIT_SECONDS)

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
        while self._run(*self._await_callback()):
            self._count_idle(+1)

    # hvdrun.common.inspection knows an idle thread by this name.
    def _await_callback(self) -> tuple[int, bool]:
        with self._taking:
            token = _core.next_ending()
            return token, token != _STOP and self._turn.acquire(timeout=_LONGEST_TURN_SECONDS)

    def _run(self, token: int, has_turn: bool) -> bool:
        if token == _STOP:
            _core.post_ending(_STOP)  # For the next thread.
            return False
        try:
            self._count_idle(-1)
            self._callbacks.pop(token)()
        except Exception:
            traceback.print_exc()
        finally:
            if has_turn:
                self._turn.release()
        return True


_pool = _Pool()


def when_ended(request: _core.Request, callback: Callable[[], None]) -> None:
    _pool.add(request, callback)


def stop() -> None:
    """At exit. A thread that is inside PyTorch as the interpreter ends aborts the process."""
    _pool.stop()


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


os.register_at_fork(after_in_child=_forget_threads)
