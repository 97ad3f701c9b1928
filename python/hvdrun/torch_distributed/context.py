"""The runtime's connections among some ranks, from their meeting until the process exits."""

import multiprocessing
import multiprocessing.util
import os
import sys
import traceback
import weakref
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist

from hvdrun import _core
from hvdrun.common import exit_status, inspection
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.common.operation import FIND_PROCESS_SET, Operation
from hvdrun.common.torch_support import show_in_profiler
from hvdrun.torch_distributed import callbacks
from hvdrun.torch_distributed.meeting import Meeting
from hvdrun.torch_distributed.work import Backlog, failure, is_failing


class Context:
    """The default group has one, which its subgroups share. So a deadlock across them shows."""

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta, is_one_launch: bool
    ) -> None:
        _core.set_inspector(inspection.inspect)
        show_in_profiler()
        meeting = Meeting(store, rank, size, timeout, is_one_launch)
        try:
            self.handle = _core.open_context(rank, size, meeting.meet)
        except HorovodInternalError as error:
            raise failure("making the group", error) from None
        self.size = size
        self.is_one_launch = is_one_launch
        self.backlogs: list[Backlog] = []
        _leave_at_exit(self)

    def process_set_of(self, ranks: Sequence[int]) -> int:
        """The id under which these ranks run operations. No other rank has to take part."""
        if len(ranks) == self.size:
            return 0
        find = Operation(FIND_PROCESS_SET, numbers=tuple(ranks))
        call = (self.handle, "new_group", "", 0, None, False)
        try:
            return _core.run(find, (), None, None, call).value()
        except HorovodInternalError as error:
            raise failure("making the group", error) from None

    def leave(self) -> None:
        _open.discard(self)
        _core.leave_context(self.handle, False)

    def abort(self) -> None:
        _open.discard(self)
        _core.abort_context(self.handle)


_open: set[Context] = set()
_hooked_process: int | None = None
os.register_at_fork(after_in_child=_open.clear)


def _leave_at_exit(context: Context) -> None:
    global _hooked_process
    _open.add(context)
    if _hooked_process == os.getpid():
        return
    _hooked_process = os.getpid()
    # Finalizers run in an exit handler that `import torch` has set up, so this one comes after the
    # program's handlers, which may still call collectives.
    weakref.finalize(sys, _exit_process)
    # A process that multiprocessing has forked ends with os._exit, which runs no exit handler.
    if multiprocessing.parent_process() and multiprocessing.get_start_method() != "spawn":
        multiprocessing.util.Finalize(None, _exit_forked_process, exitpriority=0)


def _has_failed() -> bool:
    return is_failing() or hasattr(sys, "last_value")


def _leave_all() -> bool:
    """For a program that has not destroyed its groups. False if it has missed a failure."""
    backlogs = [] if _has_failed() else [each for context in _open for each in context.backlogs]
    try:
        for backlog in backlogs:
            backlog.settle()
    except dist.DistBackendError as error:
        print("hvdrun: a call that the program never waited for has failed", file=sys.stderr)
        traceback.print_exception(error, limit=0)
        return False
    finally:
        while _open:
            _core.leave_context(_open.pop().handle, True)
        callbacks.stop(patiently=not _has_failed())
    return True


def _exit_process() -> None:
    if not _leave_all():
        exit_status.fail_from_exit_handler()


def _exit_forked_process() -> None:
    has_left_well = _leave_all()
    sys.stdout.flush()
    if not has_left_well:
        os._exit(1)
    _core.exit_contexts(int(_has_failed()))
