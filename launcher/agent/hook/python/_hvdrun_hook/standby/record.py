"""The file in which a rank lists its imports of installed packages, for its standby to repeat."""

from __future__ import annotations

import marshal
import os
import sys

from .variables import Changes, changes_between

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each entry is a marshalled pair of one of these and a value.
_BEGAN, _ENDED, _VOID = "began", "ended", "void"


def words_in(path: str) -> list[str]:
    with open(path, "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]


def stamp(path: str) -> tuple[int, int] | None:
    """Changes when the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def is_whole_command(record_path: str) -> bool:
    """Whether the rank's command started this Python directly, so that it is safe to run again."""
    command = words_in(f"{record_path}.command")
    folders = [""] if "/" in command[0] else os.get_exec_path()
    candidates = (os.path.join(folder, command[0]) for folder in folders)
    program = next(p for p in candidates if os.path.isfile(p) and os.access(p, os.X_OK))
    if os.path.samefile(program, "/proc/self/exe"):
        return command == words_in("/proc/self/cmdline")
    return os.path.isfile(sys.argv[0]) and os.path.samefile(program, sys.argv[0])


class Import:
    """One import by the rank's program, and the state that the program was in."""

    name: str
    origin: str
    is_statement: bool
    #: What the program has done to the environment since the import before.
    changes: Changes
    #: The stamps of the user's files that have been loaded since the import before.
    sources: dict[str, tuple[int, int] | None]
    path: list[str]
    argv: list[str]
    directory: str

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)


class Recorder:
    """Writes the record. It never raises, since it runs inside the user's imports."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._variables = dict(os.environ)
        self._sources: dict[str, tuple[int, int] | None] = {}
        self._running: Import | None = None
        self._is_open = True
        if os.path.isfile(sys.argv[0]):
            self.add_source(sys.argv[0])
        # The file tells the agent that this Python runs the hook, so a standby would wait.
        self._append(_ENDED, None)

    def add_source(self, path: str) -> None:
        path = os.path.abspath(path)
        self._sources[path] = stamp(path)

    def begin_import(self, name: str, origin: str, is_statement: bool) -> None:
        try:
            self._running = Import(
                name=name,
                origin=origin,
                is_statement=is_statement,
                changes=changes_between(self._variables, dict(os.environ)),
                sources=self._sources,
                path=[str(entry) for entry in sys.path],
                argv=[str(word) for word in sys.argv],
                directory=os.getcwd(),
            )
        except Exception:
            self._is_open = False
        self._append(_BEGAN, None)

    def end_import(self, succeeded: bool) -> None:
        if not succeeded or self._running is None:
            return self._append(_ENDED, None)
        self.add_import(self._running)
        self._sources, self._variables = {}, dict(os.environ)

    def add_import(self, entry: Import) -> None:
        self._append(_ENDED, vars(entry))

    def void(self) -> None:
        """The record has proved wrong, so no standby that was made from it may be used."""
        self._append(_VOID, None)

    def _append(self, kind: str, value: dict[str, Any] | None) -> None:
        # No descriptor is kept, since the program may close all that it does not know.
        try:
            if self._is_open:
                with open(self._path, "ab") as file:
                    file.write(marshal.dumps((kind, value)))
        except (OSError, ValueError):
            self._is_open = False


class Record:
    """What the rank has written so far."""

    def __init__(self, path: str) -> None:
        self.imports: list[Import] = []
        self.is_importing = False
        self.is_void = False
        self._path = path
        self._offset = 0

    def refresh(self) -> bool:
        """Returns whether there was anything new."""
        before = self._offset
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            while True:
                try:
                    kind, value = marshal.load(file)
                except (EOFError, ValueError):  # The rest has yet to be written.
                    return self._offset > before
                self._offset = file.tell()
                self.is_importing = kind == _BEGAN
                self.is_void |= kind == _VOID
                if value is not None:
                    self.imports.append(Import(**value))
