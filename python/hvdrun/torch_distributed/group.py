"""Numbers the calls of one process group, and submits them to the runtime."""

import itertools
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.utils.dlpack import to_dlpack

from hvdrun import _core
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.common.inspection import call_site
from hvdrun.common.operation import BARRIER, SEND, Operation, Sum
from hvdrun.torch_distributed.context import Context
from hvdrun.torch_distributed.work import Backlog, Finish, PairWork, Results, Work, failure


def _milliseconds(timeout: timedelta) -> int:
    """At least 1, since to the runtime 0 means no limit."""
    return max(1, timeout // timedelta(milliseconds=1))


class Plan(NamedTuple):
    """How the runtime carries out a call. The tensors are plain, and of types that it knows."""

    kind: int
    label: str  # What the program has called. The ranks must agree on it.
    inputs: Sequence[torch.Tensor]
    outputs: Sequence[torch.Tensor] | None  # With None, the request owns the results.
    finish: Finish | None = None
    reduction: int = Sum
    root: int = 0  # As a rank of the group.
    splits: tuple[int, ...] | None = None
    receive_splits: tuple[int, ...] | None = None


class Group:
    """The n-th collective of each member meets the n-th of the others, whatever its kind."""

    def __init__(
        self, context: Context, members: Sequence[int], rank: int, name: str, timeout: timedelta
    ) -> None:
        """`members` are ranks of the context, ascending. `name` is empty for the default group."""
        self.context = context
        self.members = members
        self.rank = rank
        self.size = len(members)
        self.set_timeout(timeout)
        self._process_set = context.process_set_of(members)
        self._suffix = f" of group {name}" if name else ""
        self._numbers = itertools.count(1)
        self._begun = 0
        self._blocking = 0
        self._backlog = Backlog()
        self._is_closed = False
        context.backlogs.append(self._backlog)

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout
        self._timeout_ms = _milliseconds(timeout)

    def start(self, plan: Plan, options: Any, results: Results) -> Work | None:
        """Without `options.asyncOp`, the call is over when this returns None."""
        if not options.asyncOp:
            self.run(plan, options.timeout)
            return None
        request = self._submit(_core.submit, plan, options.timeout)
        return Work(request, plan.label, results, plan.finish, self._backlog)

    def run(self, plan: Plan, timeout: timedelta) -> None:
        self._blocking += 1
        try:
            request = self._submit(_core.run, plan, timeout)
        finally:
            self._blocking -= 1
        if plan.finish is not None:
            plan.finish(request)

    def plan_barrier(self) -> Plan:
        """After it, the earlier collectives have their results, or their failure is raised."""
        earlier = self._backlog.works()

        def finish(_: _core.Request) -> None:
            for work in earlier:
                work.is_completed()

        return Plan(BARRIER, "barrier", (), None, finish if earlier else None)

    def start_pair(self, plan: Plan, peer: int | None, tag: int, result: torch.Tensor) -> PairWork:
        """A send, or a receive. Without a peer, that is from any rank."""
        self._require_open()
        other = 0 if peer is None else self.members[peer]
        operation = Operation(plan.kind, f"tag {tag}{self._suffix}", self._process_set, peer=other)
        side = "to" if plan.kind == SEND else "from"
        label = f"{plan.label} {side} {'any rank' if peer is None else f'rank {other}'}"
        inputs = (to_dlpack(plan.inputs[0]),)
        call = (self.context.handle, label, call_site(), 0, None, peer is None)
        try:
            request = _core.submit(operation, inputs, inputs, None, call)
        except HorovodInternalError as error:
            raise failure(label, error) from None
        return PairWork(request, label, [result], plan.finish, self.timeout, self.members)

    def progress(self) -> tuple[int, int]:
        """How many collectives have begun, and how many of them have ended."""
        pending = self._blocking + sum(not work.has_ended() for work in self._backlog.works())
        return self._begun, max(0, self._begun - pending)

    def close(self, settle: bool) -> None:
        """With `settle`, the other ranks can count on the collectives that this one has begun."""
        if self._is_closed:
            return
        self._is_closed = True
        self.context.backlogs.remove(self._backlog)
        if settle and sys.exc_info()[0] is None:
            self._backlog.settle()

    def _require_open(self) -> None:
        if self._is_closed:
            raise dist.DistBackendError("the process group has been destroyed")

    def _submit(self, submit: Any, plan: Plan, timeout: timedelta) -> _core.Request:
        self._require_open()
        kind, label, tensors, results, _, reduction, root, splits, receive_splits = plan
        inputs = tuple(map(to_dlpack, tensors))
        outputs = inputs if results is tensors else results and tuple(map(to_dlpack, results))
        # PyTorch gives a negative timeout for the group's own.
        timeout_ms = self._timeout_ms if timeout.days < 0 else _milliseconds(timeout)
        call = (self.context.handle, label, call_site(), timeout_ms, receive_splits, False)
        self._begun = number = next(self._numbers)
        name, peer = f"collective {number}{self._suffix}", self.members[root]
        # An Operation, as a plain tuple, which takes a third of the time to make.
        operation = (kind, name, self._process_set, reduction, 1.0, 1.0, peer, splits, False, False)
        try:
            request: _core.Request = submit(operation, inputs, outputs, None, call)
        except HorovodInternalError as error:
            raise failure(label, error) from None
        return request
