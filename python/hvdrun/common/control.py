"""The operations that carry no tensor."""

from hvdrun import _core
from hvdrun.common import job
from hvdrun.common.operation import BARRIER, JOIN, Operation
from hvdrun.common.process_sets import ProcessSet, global_process_set


def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Waits until every member of the set has called it."""
    job.require_for_collective()
    _core.run(Operation(BARRIER, None, process_set.process_set_id), (), None, None)


def join(device: int = -1) -> int:
    """Waits until every rank has joined, and returns the last to do so.

    Meanwhile this rank adds nothing to the others' allreduces and allgathers, though an average
    still divides by the full size. `device` is ignored.
    """
    job.require_for_collective()
    return _core.run(Operation(JOIN), (), None, None).value()
