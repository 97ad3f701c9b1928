"""Turns the Flight Recorder on in versions of PyTorch that have it off by default."""

from __future__ import annotations

import os
import sys

_OLD_VARIABLE = "TORCH_NCCL_TRACE_BUFFER_SIZE"
_VARIABLE = "TORCH_FR_BUFFER_SIZE"
_ENTRIES = "2000"  # The default of later versions.


def _torch_version() -> tuple[int, ...] | None:
    for folder in sys.path:
        try:
            with open(os.path.join(folder, "torch", "version.py"), "rb") as file:
                text = file.read()
        except OSError:
            continue
        version = text.partition(b"\n__version__ = ")[2] or text.partition(b"__version__ = ")[2]
        return tuple(int(part) for part in version[1:].split(b".")[:2])
    return None


def apply() -> None:
    if _VARIABLE in os.environ or _OLD_VARIABLE in os.environ:
        return
    version = _torch_version()
    if version is None or not (2, 3) <= version < (2, 11):
        return
    # From 2.8 on, PyTorch warns about the old name.
    os.environ[_VARIABLE if version >= (2, 8) else _OLD_VARIABLE] = _ENTRIES
