"""This worker's elastic state, and its reports to the launcher: see hvdrun/elastic.h."""

import os

from hvdrun import _core
from hvdrun.common import job

NOT_ELASTIC = _core.ELASTIC_STATES["not_elastic"]
CHANGING = _core.ELASTIC_STATES["changing"]
HOLDS_STATE = _core.ELASTIC_EVENTS["holds_state"]
COMMITTED = _core.ELASTIC_EVENTS["committed"]
MET_ERROR = _core.ELASTIC_EVENTS["met_error"]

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
