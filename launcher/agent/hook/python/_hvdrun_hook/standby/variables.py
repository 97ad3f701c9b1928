"""Which environment variables an import may have read."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    #: New values by name, with None for a variable that was removed.
    Changes = dict[str, str | None]
else:
    Changes = dict


def changes_between(before: dict[str, str], after: dict[str, str]) -> Changes:
    names = before.keys() | after.keys()
    return {name: after.get(name) for name in names if before.get(name) != after.get(name)}


def apply(changes: Changes) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def shared_objects() -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line.rstrip("\n").split(maxsplit=5)[-1] for line in maps}
    return {path for path in paths if ".so" in os.path.basename(path)}


def _holds_name(path: str, name: str) -> bool:
    """Whether a library holds the variable's name, or a prefix from which it may build it."""
    import mmap

    prefix = name.partition("_")[0]
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return any(data.find(os.fsencode(text)) >= 0 for text in (name, f"\0{prefix}_\0"))
    except (OSError, ValueError):
        return True


class Reads:
    """What one import has read. Use it as a context manager around the import."""

    _found_in_library: dict[tuple[str, str], bool] = {}  # noqa: RUF012 - all imports share it.

    def __init__(self, on_read: Callable[[str], None]) -> None:
        self._on_read = on_read
        self._names: set[str] = set()
        self._listed_all = False
        #: The top-level packages that the import loaded, and the shared objects loaded by its end.
        self.packages: set[str] = set()
        self.libraries: set[str] = set()

    def __enter__(self) -> Reads:
        reads = self
        self._plain_type = type(os.environ)

        class WatchedEnviron(self._plain_type):  # type: ignore[name-defined]
            def __getitem__(self, name: str) -> str:
                reads._names.add(name)
                reads._on_read(name)
                return super().__getitem__(name)

            def __iter__(self) -> Iterator[str]:
                reads._listed_all = True
                return super().__iter__()

        os.environ.__class__ = WatchedEnviron
        return self

    def __exit__(self, *_: object) -> None:
        os.environ.__class__ = self._plain_type

    def may_include(self, name: str) -> bool:
        if name in self._names:
            return True
        # A package that goes through all variables looks for its own, as tqdm does for TQDM_*.
        if self._listed_all and name.partition("_")[0].lower() in self.packages:
            return True
        # Calls of getenv cannot be seen, but they need the name.
        for library in self.libraries:
            if (library, name) not in self._found_in_library:
                self._found_in_library[library, name] = _holds_name(library, name)
            if self._found_in_library[library, name]:
                return True
        return False
