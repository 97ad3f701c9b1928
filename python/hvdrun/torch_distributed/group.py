"""Numbers the calls of one process group, and submits them to the runtime."""

import itertools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import torch
from torch.utils.dlpack import to_dlpack

from hvdrun import _core
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.common.inspection import call_site
from hvdrun.common.operation import ALLREDUCE, BARRIER, SEND, Operation, Sum
from hvdrun.torch_distributed.context import Context
from hvdrun.torch_distributed.work import (
    Backlog,
    Channel,
    Finish,
    PairWork,
    Results,
    Work,
    failure,
    is_failing,
)

_DESTROYED = "the process group has been destroyed"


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
    """Collectives are matched across members by call order, whatever their kind."""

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
        inputs = tuple(map(to_dlpack, plan.inputs))
        outputs = plan.outputs and tuple(map(to_dlpack, plan.outputs))
        is_async = options.asyncOp
        request = self._submit(
            _core.submit if is_async else _core.run,
            plan.kind,
            plan.label,
            inputs,
            outputs,
            plan.reduction,
            options.timeout,
            self.members[plan.root],
            plan.splits,
            plan.receive_splits,
        )
        if is_async:
            return Work(request, plan.label, results, plan.finish, self._backlog)
        if plan.finish is not None:
            plan.finish(request)
        return None

    def all_reduce_now(self, tensor: torch.Tensor, reduction: int, timeout: timedelta) -> None:
        """The commonest call, on a plain tensor. A plan would add a fifth to its time."""
        tensors = (to_dlpack(tensor),)
        self._submit(_core.run, ALLREDUCE, "all_reduce", tensors, tensors, reduction, timeout)

    def plan_barrier(self) -> Plan:
        """After it, the earlier collectives have their results, or their failure is raised."""
        earlier = self._backlog.works()

        def finish(_: _core.Request) -> None:
            for work in earlier:
                work.wait_for_unseen_failure()

        return Plan(BARRIER, "barrier", (), None, finish if earlier else None)

    def start_pair(self, plan: Plan, peer: int | None, tag: int, result: torch.Tensor) -> PairWork:
        """A send, or a receive. Without a peer, that is from any rank."""
        if self._is_closed:
            raise failure(plan.label, _DESTROYED)
        other = 0 if peer is None else self.members[peer]
        operation = Operation(plan.kind, f"tag {tag}{self._suffix}", self._process_set, peer=other)
        side = "to" if plan.kind == SEND else "from"
        label = f"{plan.label} {side} {'any rank' if peer is None else f'rank {other}'}"
        channel = Channel(plan.kind, tag, peer)
        if any(channel.overlaps(work.channel) for work in self._backlog.given_up.copy()):
            raise failure(
                label,
                f"the wait for an earlier one with tag {tag} has timed out or was interrupted, "
                "so a message would be lost or sent twice\n"
                f"  Use i{plan.label}, and wait for its work again.",
            )
        inputs = (to_dlpack(plan.inputs[0]),)
        call = (self.context.handle, label, call_site(2), 0, None, peer is None)
        try:
            request = _core.submit(operation, inputs, inputs, None, call)
        except HorovodInternalError as error:
            raise failure(label, error) from None
        return PairWork(
            request,
            label,
            [result],
            plan.finish,
            self._backlog,
            channel,
            self.timeout,
            self.members,
        )

    def progress(self) -> tuple[int, int]:
        """How many collectives have begun, and how many of them have ended."""
        collectives = (work for work in self._backlog.works() if not isinstance(work, PairWork))
        pending = self._blocking + sum(not work.has_ended() for work in collectives)
        return self._begun, max(0, self._begun - pending)

    def close(self, settle: bool) -> None:
        """With `settle`, waits for this rank's pending collectives, which the other ranks need."""
        if self._is_closed:
            return
        self._is_closed = True
        self.context.backlogs.remove(self._backlog)
        if settle and not is_failing():
            self._backlog.settle()

    def _submit(
        self,
        submit: Callable[..., _core.Request],
        kind: int,
        label: str,
        inputs: object,
        outputs: object,
        reduction: int,
        timeout: timedelta,
        root: int = 0,
        splits: tuple[int, ...] | None = None,
        receive_splits: tuple[int, ...] | None = None,
    ) -> _core.Request:
        if self._is_closed:
            raise failure(label, _DESTROYED)
        # PyTorch gives a negative timeout for the group's own.
        timeout_ms = self._timeout_ms if timeout.days < 0 else _milliseconds(timeout)
        call = (self.context.handle, label, call_site(3), timeout_ms, receive_splits, False)
        self._begun = number = next(self._numbers)
        name = f"collective {number}{self._suffix}"
        # An Operation, as a plain tuple, which is quicker to make.
        operation = (kind, name, self._process_set, reduction, 1.0, 1.0, root, splits, False, False)
        self._blocking += 1
        try:
            return submit(operation, inputs, outputs, None, call)
        except HorovodInternalError as error:
            raise failure(label, error) from None
        finally:
            self._blocking -= 1
