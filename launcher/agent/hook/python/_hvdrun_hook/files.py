"""Operations on files and descriptors that may be gone."""

from __future__ import annotations

import os


def identity(descriptor: int) -> tuple[int, int] | None:
    """Changes if the program closes all descriptors, after which the number may be its own."""
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        pass
