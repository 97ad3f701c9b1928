"""Reads environment variables as the runtime does. An empty one counts as unset.

A value that cannot be read raises ValueError, which names the variable and what it may hold.
"""

import os

from hvdrun import _core


def switch(name: str, default: bool) -> bool:
    text = os.environ.get(name)
    return _core.read_switch(name, os.fsencode(text)) if text else default


def seconds(name: str, default: float) -> float:
    text = os.environ.get(name)
    return _core.read_seconds(name, os.fsencode(text)) if text else default
