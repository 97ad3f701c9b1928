"""Runs a command on a pseudo-terminal, and reads the screen through a terminal emulator."""

import fcntl
import os
import pty
import re
import select
import struct
import termios
import threading
from contextlib import suppress

import pyte

from tests.support.cluster_host import wait_until
from tests.support.launches import DEADLINE, Launch


class Terminal:
    """The command's controlling terminal, and its standard streams unless `options` differ."""

    def __init__(self, site, argv, rows=24, columns=250, env=None, **options):
        self._fd, self._theirs = pty.openpty()
        self._lock = threading.Lock()
        self._screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self._stream = pyte.ByteStream(self._screen)
        self._closing = False
        self.raw = b""
        self.resize(rows, columns)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        self.launch = Launch(
            site,
            ["setsid", "--ctty", "--wait", *argv],
            env={"TERM": "xterm", **(env or {})},
            **{**streams, **options},
        )
        os.close(self._theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):
            while not self._closing:
                if select.select([self._fd], [], [], 0.05)[0]:
                    piece = os.read(self._fd, 65536)
                    with self._lock:
                        self._stream.feed(piece)
                        self.raw += piece

    def resize(self, rows, columns):
        with self._lock:
            self._screen.resize(rows, columns)
            fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def lines(self):
        """What has scrolled away and what is on the screen, up to the last row with text."""
        with self._lock:
            screen = self._screen
            rows = [*screen.history.top, *(screen.buffer[y] for y in range(screen.lines))]
            texts = ["".join(row[x].data for x in range(screen.columns)).rstrip() for row in rows]
        return "\n".join(texts).rstrip("\n").split("\n")

    @property
    def text(self):
        return "\n".join(self.lines())

    def wait_until(self, condition, what):
        def holds():
            ended = not self._reader.is_alive()
            result = condition()
            if ended and not result:
                raise AssertionError(f"it ended without {what}")
            return result

        try:
            return wait_until(holds, what, DEADLINE)
        except AssertionError as error:
            raise AssertionError(f"{error}; the screen:\n{self.text}") from None

    def wait_for(self, pattern):
        """Returns the match. ^ and $ stand for the ends of a line, and \\Z for that of the last."""
        return self.wait_until(lambda: re.search(pattern, self.text, re.MULTILINE), repr(pattern))

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def is_in_line_mode(self):
        wanted = termios.ICANON | termios.ECHO
        return termios.tcgetattr(self._fd)[3] & wanted == wanted

    def hang_up(self):
        self._closing = True
        self._reader.join()
        os.close(self._fd)

    def finish(self, status=0):
        """Returns the text, having checked that the terminal is fit for the shell."""
        assert self.launch.process.wait(DEADLINE) == status, self.text
        self._reader.join(DEADLINE)
        assert self.is_in_line_mode()
        self.hang_up()
        return self.text
