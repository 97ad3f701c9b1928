"""Fails a job that ends while the drift check's last comparison has found its replicas apart.

Nothing is compared at the end. By then ranks may have left, and one rank may have changed its
weights on purpose, which no version counter shows if it wrote through `.data`. So the rank that the
others were compared with keeps the finding, even after the optimizer is gone, and waits for nobody.
The other ranks end as usual, or the launcher would stop this one while it saves a checkpoint.
"""

import os
import sys
import threading
from typing import NamedTuple

from hvdrun import _core
from hvdrun.common import exit_status
from hvdrun.common.exceptions import ReplicaDriftError


class _Finding(NamedTuple):
    message: str
    broadcasts: int  # This process had submitted so many before the comparison.


_findings: dict[object, _Finding] = {}


def note(key: object, message: str) -> None:
    """The finding holds until it is dropped, or a broadcast may have made the replicas equal."""
    _findings[key] = _Finding(message, _core.broadcast_count())


def drop(key: object) -> None:
    _findings.pop(key, None)


def current() -> dict[object, _Finding]:
    return dict(_findings)


def drop_unchanged(earlier: dict[object, _Finding]) -> None:
    """Drops those of the findings from `current` that have not been made again since."""
    for key, finding in earlier.items():
        if _findings.get(key) is finding:
            drop(key)


def drop_all() -> None:
    _findings.clear()


def raise_at_shutdown() -> None:
    """The finding waits for the exit if raising it would replace another exception, or would not
    fail the process, as in an exit handler or another thread."""
    main = threading.main_thread()
    is_in_program = threading.current_thread() is main and main.is_alive()
    if is_in_program and sys.exc_info()[0] is None and (message := _take_message()):
        raise ReplicaDriftError(message)


def fail_at_exit() -> None:
    """A script that has failed keeps its own error and status."""
    if (message := _take_message()) and exit_status.of_main_thread(None) == 0:
        exit_status.fail_from_exit_handler()
        os.write(2, f"hvdrun: ReplicaDriftError: {message}\n".encode(errors="replace"))


def _take_message() -> str | None:
    findings = list(_findings.values())
    _findings.clear()
    return next((f.message for f in findings if f.broadcasts == _core.broadcast_count()), None)


os.register_at_fork(after_in_child=drop_all)
