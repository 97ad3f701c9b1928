"""One thread's connection to the agent, as the file that pdb reads and writes."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import socket
import sys
import threading
import weakref

from .. import FOLDER, wire

# The alternatives of FromRank and ToRank in launcher/debug/messages.h.
_STOPPED, _TEXT, _PROMPT, _RUNNING, _SWITCH, _QUIT = range(6)
_LINE, _LEAVE = range(2)

# Nothing slows a debugger's output down on its way, so an endless command must not fill memory.
_MOST_CHARACTERS = 1 << 20

_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class JobEnding(BaseException):
    """The job is being stopped, so the prompt is over."""

    def __init__(self, resume: bool) -> None:
        super().__init__()
        self.resume = resume


class Session(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._lock = threading.RLock()  # While pdb runs a statement, this is every thread's stdout.
        self._received = b""
        self._unfinished_line = ""
        self._room = _MOST_CHARACTERS
        self._ending: JobEnding | None = None
        _sessions.add(self)

    def open(self) -> bool:
        """Connects unless it is connected. False if no agent listens."""
        if self._socket is not None:
            return True
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.setblocking(True)
            # The path of a socket is limited to 107 bytes, and TMPDIR may be longer.
            folder = os.open(FOLDER, os.O_PATH)
            try:
                connection.connect(f"/proc/self/fd/{folder}/debugger")
            finally:
                os.close(folder)
        except OSError:
            connection.close()
            return False
        self._socket, self._received, self._ending = connection, b"", None
        return True

    def end(self) -> None:
        """Gives up the turn."""
        connection, self._socket = self._socket, None
        if connection is not None:
            connection.close()

    def close(self) -> None:
        """Does nothing, since `exit()` closes sys.stdin."""

    def stopped(self, file: str, line: int, function: str) -> None:
        thread = threading.current_thread()
        is_main = thread is threading.main_thread()
        interruptible = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        name = "" if is_main else thread.name
        place = wire.frame(file, line, function)
        self._send(_STOPPED, place + wire.text(name) + wire.flag(interruptible))

    def running(self) -> None:
        self._send(_RUNNING)

    def switch(self, rank: int) -> None:
        self._send(_SWITCH, wire.int32(rank))

    def quit(self) -> None:
        """Asks the launcher to end the job, and raises JobEnding once it does."""
        self._send(_QUIT)
        while True:
            self._receive_line()

    def write(self, text: str) -> int:
        if self._socket is None:
            return sys.__stdout__.write(text) if sys.__stdout__ else len(text)
        with self._lock:
            had_room = self._room > 0
            kept = text[: self._room]
            self._room -= len(kept)
            if had_room and self._room == 0:
                kept += "\n*** The rest of this command's output is left out.\n"
            elif not had_room:
                self._unfinished_line = text.rpartition("\n")[2][-80:]  # It may be the prompt.
            lines, newline, self._unfinished_line = (self._unfinished_line + kept).rpartition("\n")
            if newline:
                self._send(_TEXT, wire.text(lines + newline))
        return len(text)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        """The unfinished line of the output is the prompt. Returns "" for Ctrl-D."""
        with self._lock:
            prompt, self._unfinished_line = self._unfinished_line, ""
            self._room = _MOST_CHARACTERS
        self._send(_PROMPT, wire.text(prompt))
        return self._receive_line()

    def _send(self, kind: int, fields: bytes = b"") -> None:
        # Ctrl-C must not cut a frame short. If the agent is gone, the next read shows it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            with self._lock, contextlib.suppress(OSError):
                if self._socket is not None:
                    self._socket.sendall(wire.sized(bytes([kind]) + fields), socket.MSG_NOSIGNAL)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _receive_line(self) -> str:
        # pdb swallows whatever a statement raises, so the end is raised again at each read.
        if self._ending is None:
            frame = self._receive_frame()
            if frame and frame[0] == _LINE:
                return frame[5:].decode(errors="replace")
            self._ending = JobEnding(resume=frame == bytes([_LEAVE]) + wire.flag(True))
        raise self._ending

    def _receive_frame(self) -> bytes:
        """Empty if the agent is gone."""
        while len(self._received) < (end := 4 + int.from_bytes(self._received[:4], "little")):
            try:
                piece = self._socket.recv(1 << 16) if self._socket else b""
            except ConnectionError:
                piece = b""
            if not piece:
                return b""
            self._received += piece
        frame, self._received = self._received[4:end], self._received[end:]
        return frame


def _leave_sessions_to_parent() -> None:
    for session in _sessions:
        session.end()
        session._lock = threading.RLock()


os.register_at_fork(after_in_child=_leave_sessions_to_parent)
