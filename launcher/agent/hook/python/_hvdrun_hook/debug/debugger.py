"""pdb over a Session. It overrides only what Python 3.8 to 3.14 have in common."""

from __future__ import annotations

import contextlib
import pdb
import signal
import sys
import threading
from types import FrameType, TracebackType
from typing import Any

from .session import JobEnding, Session

_this_thread = threading.local()


class _Owner:
    """Ends the session of a thread that ends in the middle of a step."""

    def __init__(self) -> None:
        self.debugger = Debugger()

    def __del__(self) -> None:
        self.debugger.session.end()


class Debugger(pdb.Pdb):
    def __init__(self) -> None:
        self.session = Session()
        self.interacting = False
        self._keeps_turn = False
        stream: Any = self.session
        # Without `nosigint`, a later Ctrl-C would stop here again instead of ending the job.
        super().__init__(stdin=stream, stdout=stream, skip=["_hvdrun_hook.*"], nosigint=True)

    @staticmethod
    def of_this_thread() -> Debugger:
        if not hasattr(_this_thread, "owner"):
            _this_thread.owner = _Owner()
        owner: _Owner = _this_thread.owner
        return owner.debugger

    def examine(self, traceback: TracebackType) -> None:
        self.reset()
        try:
            self.interaction(None, traceback)
        finally:
            self.session.end()

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        self.session.open()
        self.session.stopped(*_place(frame, traceback))
        self.interacting = self._keeps_turn = True
        try:
            super().interaction(frame, traceback)
        except JobEnding as ending:
            self.breaks.clear()
            self.set_continue()
            # A program that handles SIGTERM may need to run on, to save its work.
            if not (ending.resume and callable(signal.getsignal(signal.SIGTERM))):
                raise SystemExit(1) from None
        except BaseException:
            self._keeps_turn = False
            raise
        finally:
            self.interacting = False
            if self._keeps_turn:
                self.session.running()
            else:
                self.session.end()

    def set_continue(self) -> None:
        self._keeps_turn = False
        if not self.interacting:
            self.session.end()  # The commands of a breakpoint have said so.
        super().set_continue()

    def do_quit(self, arg: str) -> None:
        """q(uit) | exit

        End the whole job.
        """
        self.session.quit()

    do_q = do_exit = do_EOF = do_quit

    def do_switch(self, arg: str) -> None:
        """switch [rank]

        Stay stopped, and give the prompt to that rank, or to the next one that waits.
        """
        if arg and not (arg.isdecimal() and len(arg) < 10):
            self.error(f"switch takes a rank's number, not {arg!r}; for a variable, use !switch")
        else:
            self.session.switch(int(arg or -1))
        self.lastcmd = ""

    def do_run(self, arg: str) -> None:
        """One rank of a job cannot be restarted."""
        self.error("one rank of a job cannot be restarted")

    do_restart = do_run

    def do_interact(self, arg: str) -> None:
        """interact

        Start an interactive interpreter with the variables of this frame. Ctrl-D leaves it.
        """
        streams = sys.stdin, sys.stdout, sys.stderr
        sys.stdin = sys.stdout = sys.stderr = self.session
        try:
            with contextlib.suppress(SystemExit):
                super().do_interact(arg)
        finally:
            sys.stdin, sys.stdout, sys.stderr = streams


def _place(frame: FrameType | None, traceback: Any) -> tuple[str, int, str]:
    if frame is not None:
        return frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name
    while traceback.tb_next is not None:
        traceback = traceback.tb_next
    code = traceback.tb_frame.f_code
    return code.co_filename, traceback.tb_lineno, code.co_name
