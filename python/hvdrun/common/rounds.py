"""This worker's standing with the launcher of an elastic job: see hvdrun/elastic.h."""

import os

from hvdrun import _core
from hvdrun.common import job

# Values of hvdrun_elastic_state, and of hvdrun_elastic_event.
NOT_ELASTIC, RUNNING, CHANGING, OVER = range(4)
HOLDS_STATE, COMMITTED, MET_ERROR = range(3)

_has_commit = False


def is_elastic() -> bool:
    return _core.elastic_state() != NOT_ELASTIC


def begin() -> None:
    """After each init in an elastic job."""
    global _has_commit
    _has_commit = False
    for name in ("rank", "size", "local_size", "cross_rank", "cross_size"):
        os.environ[f"HOROVOD_{name.upper()}"] = str(getattr(job.current(), name))


def report(event: int, text: str = "") -> None:
    _core.elastic_report(event, text[:1000].replace("\0", " ").encode(errors="replace"))


def note_commit() -> None:
    global _has_commit
    if not _has_commit and job.current().rank == 0:
        report(COMMITTED)
    _has_commit = True
