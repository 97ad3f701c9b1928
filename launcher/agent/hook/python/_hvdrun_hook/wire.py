"""The encoding of base/wire.h, and of the frames of launcher/protocol/snapshot.h."""

from __future__ import annotations

import os
import sys

_LIBRARY_MARKS = ("/site-packages/", "/dist-packages/", "/_hvdrun_hook/")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


def flag(value: bool) -> bytes:
    return b"\1" if value else b"\0"


def int32(value: int) -> bytes:
    return value.to_bytes(4, "little", signed=True)


def int64(value: int) -> bytes:
    return value.to_bytes(8, "little", signed=True)


def sized(data: bytes) -> bytes:
    return int32(len(data)) + data


def text(value: str) -> bytes:
    return sized(value.encode("utf-8", "backslashreplace"))


def vector(items: list[bytes]) -> bytes:
    return int32(len(items)) + b"".join(items)


def in_library(file: str) -> bool:
    if file.startswith(("<frozen ", _STANDARD_LIBRARY)) or any(m in file for m in _LIBRARY_MARKS):
        return True
    # PyTorch may have been built from source, and be used in place.
    torch_file = getattr(sys.modules.get("torch"), "__dict__", {}).get("__file__")
    return isinstance(torch_file, str) and file.startswith(os.path.dirname(torch_file) + "/")


def frame(file: str, line: int | None, function: str) -> bytes:
    return text(file) + int32(line or 0) + text(function) + flag(in_library(file))
