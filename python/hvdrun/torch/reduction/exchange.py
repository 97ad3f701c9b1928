"""Brings the ranks of a process set to the same gradients, whatever each of them has computed.

Ranks meet at the end of a backward pass, in synchronize() and in step(). One small allreduce tells
whether all are at the same point and have sent the same messages, which is the usual case. If not,
they gather each other's reports, and each takes part in the messages that it lacks.

A rank in synchronize() or step() keeps meeting the others until they have finished their passes. It
may have clipped its gradients before their last additions came. So before the step it copies those
of the rank that arrived last, which has done to the whole gradient what one process would do.

There is one exchange for all optimizers of a set. With one each, two ranks whose passes reach
different optimizers would wait for each other.
"""

import collections
import hashlib
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch.nn.parameter import is_lazy
from torch.utils.weak import WeakIdKeyDictionary

from hvdrun.common import arrays, job
from hvdrun.common.objects import allgather_object, start_object_allgather
from hvdrun.common.operation import ALLREDUCE, Operation, Sum
from hvdrun.common.process_sets import ProcessSet
from hvdrun.torch import sparse
from hvdrun.torch.reduction import buckets
from hvdrun.torch.reduction.buckets import BucketPlan, DimOrder, Singles
from hvdrun.torch.reduction.messages import Message, add_nothing, in_layout
from hvdrun.torch.reduction.parameter import TrackedParameter, now, take_all
from hvdrun.torch.reduction.reports import (
    NextStep,
    Point,
    Report,
    check_reports,
    check_same_optimizer,
    ranks_that_lacked_gradients,
)
from hvdrun.torch.reduction.settings import Settings
from hvdrun.torch.transfer import Transfer

if TYPE_CHECKING:
    from hvdrun.torch.reduction.replica import Replica

_REPORTS = "gradients.reports"


class GradientExchange:
    """`look_for` is called with a key that no parameter has here, and may register one."""

    def __init__(self, process_set: ProcessSet, look_for: Callable[[str], None]) -> None:
        self.process_set = process_set
        self.ranks = tuple(process_set.ranks or ())
        self._by_key: weakref.WeakValueDictionary[str, TrackedParameter]
        self._by_key = weakref.WeakValueDictionary()
        #: How many meetings a joined rank was absent from, and when the first was.
        self.partial_meetings = self.first_partial_at = 0
        self.buckets = BucketPlan()
        #: The gradients that were sent outside buckets since the last meeting.
        self.singles: Singles = {}
        self._look_for = look_for
        self._keys = WeakIdKeyDictionary()
        self._uses: collections.Counter[str] = collections.Counter()
        self._messages: list[Message] = []
        self._meetings = self._missed = self._missed_at = 0

    def key_for(self, tracked: TrackedParameter, name: str) -> str:
        """A parameter keeps its first name, with a number if another has had that name before.

        Names are not freed, since the garbage collector does not run at the same time on all ranks.
        """
        anchor = tracked if tracked.hooks is None else tracked.hooks
        key: str | None = self._keys.get(anchor)
        if key is None:
            self._uses[name] += 1
            key = name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"
            self._keys[anchor] = key
        self._by_key[key] = tracked
        return key

    def find(self, key: str) -> TrackedParameter | None:
        if key not in self._by_key:
            self._look_for(key)
        return self._by_key.get(key)

    def send(
        self,
        settings: Settings,
        name: str,
        members: Sequence[TrackedParameter],
        dim_orders: Sequence[DimOrder] = (),
        *,
        at_meeting: bool = False,
    ) -> None:
        """Has the members' own gradients reduced by the end of the next meeting. The transfer
        starts now, unless it is to run `at_meeting`."""
        if repeat := max([member.sent for member in members]):
            name = f"{name}.{repeat}"  # Nested backward passes can reach a parameter twice.
        message = Message(settings, name, members, take_all(members), dim_orders)
        if not at_meeting:
            message.start()
        self._messages.append(message)

    def has_messages(self) -> bool:
        return bool(self._messages)

    def end_pass(self) -> None:
        self._meet(Point.BACKWARD)

    def reduce_for_use(self) -> None:
        """The script is using a gradient, and may have looked already which parameters have one."""
        if job.current().rank in ranks_that_lacked_gradients(self._meet(Point.USE)):
            self._note_missed()

    def synchronize(self) -> None:
        """Returns once no rank is in a backward pass."""
        while any(not report.point.waits for report in self._meet(Point.SYNCHRONIZE)):
            self._note_missed()

    def begin_step(self, replica: "Replica") -> None:
        """Returns once all ranks are about to step, with the same gradients."""
        while True:
            reports = self._meet(Point.STEP, replica)
            if all(report.point is Point.STEP for report in reports):
                break
            if any(report.outlines for report in reports if report.point is not Point.STEP):
                self._note_missed()
        replica.stepped_at = now()
        steps = {report.rank: report.step for report in reports if report.step is not None}
        if not steps:
            return
        check_same_optimizer(steps)
        replica.steps = max(step.number for step in steps.values())
        replica.drift_check.note_hints([step.drift for step in steps.values()])
        if len({step.missed for step in steps.values()}) > 1:
            self.copy_gradients(replica, min(steps, key=lambda rank: steps[rank].missed))

    def leave(self) -> Callable[[], bool]:
        """Takes part in the next meeting without waiting, since this rank is about to join and the
        others may first need that. Call the result after the join: it drops the gradients that were
        sent, and says whether any rank came to take them."""
        self._start_messages()
        meeting = arrays.start(self._meeting(), [np.array([0, 1, *[0] * 6], np.int64)], False)
        report = start_object_allgather(self._report(Point.JOIN, None), _REPORTS, self.process_set)

        def was_taken() -> bool:
            try:
                report.finish()
                for message in self._messages:
                    message.finish()
                return bool(meeting.finish()[0][0])
            finally:
                self.abandon()

        return was_taken

    def copy_gradients(self, replica: "Replica", source: int) -> bool:
        """Gives all ranks the reduced gradients that `source` holds, and says if there are any.
        Ranks may have joined."""
        is_source = job.current().rank == source
        held = {t.key: t.parameter.grad for t in replica.parameters if t.is_reduced(replica)}
        layouts = {key: sparse.sparse_dim(grad) for key, grad in held.items() if grad is not None}
        everyones = allgather_object(layouts, "gradients.layouts", self.process_set)
        layouts = everyones[self.ranks.index(source)]
        for tracked in replica.parameters:
            if not is_source and (tracked.key in held or tracked.key in layouts):
                tracked.drop_gradient()
            if tracked.key in layouts:
                grad = in_layout(tracked.take(), tracked.parameter, layouts[tracked.key])
                message = Message(Settings(self.process_set), tracked.key, [tracked], [grad])
                self._messages.append(message)
        self._start_messages()
        self._receive(replica.settings.op)
        return bool(layouts)

    def forget_meetings(self) -> None:
        """For when all ranks have come back from join(), having met different numbers of times."""
        self._meetings = self._missed = self.partial_meetings = self.first_partial_at = 0
        self.buckets = BucketPlan()

    def abandon(self) -> None:
        """Drops the gradients that are on their way, which a failure may have left half reduced."""
        for message in self._messages:
            for member in message.members:
                member.drop_gradient()
        self._messages, self.singles = [], {}

    def _start_messages(self) -> None:
        for message in self._messages:
            message.start()

    def _note_missed(self) -> None:
        self._missed, self._missed_at = self._meetings, now()

    def _meet(self, point: Point, replica: "Replica | None" = None) -> list[Report]:
        """Completes all messages. Returns the ranks' reports, or none if they are all alike."""
        self._meetings += 1
        step = None
        if replica is not None:
            missed = self._missed if self._missed_at > replica.stepped_at else 0
            step = NextStep(
                replica.parameters.identity, replica.steps, missed, replica.drift_hints()
            )
        names = sorted([message.operation.name or "" for message in self._messages])
        added_to = sum([t.base is not None for message in self._messages for t in message.members])
        summary = [point.value, str(step), str(added_to), str(bool(self.singles)), *names]
        reports: list[Report] = []
        try:
            are_alike = self._all_have("\0".join(summary))
            if are_alike and self.singles and self._all_have(buckets.describe(self.singles)):
                self.buckets.learn([self.singles])
            elif not are_alike or self.singles:
                own = self._report(point, step)
                gathered = allgather_object(own, _REPORTS, self.process_set)
                present = [report for report in gathered if report is not None]
                self.buckets.learn([report.singles for report in present])
                reports = [] if are_alike else present
                unknown = self._answer(reports, set(names))
                # Ranks that differ do not wait for the same messages, so none may be held back.
                self._start_messages()
                for transfer in unknown:
                    transfer.finish()
            self._receive()
        finally:
            self.abandon()
        check_reports(reports)
        return reports

    def _meeting(self) -> Operation:
        """Sums the ranks that stay, those that leave, and a digest's three parts and squares."""
        return Operation(ALLREDUCE, "gradients.meeting", self.process_set.process_set_id, Sum)

    def _all_have(self, text: str) -> bool:
        """Numbers are all equal if the mean of their squares is the square of their mean. Sums,
        unlike a minimum and a maximum, also count the ranks that have not joined."""
        digest = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")
        parts = [digest >> shift & 0x1FFFFF for shift in (0, 21, 42)]
        own = np.array([1, 0, *parts, *(part * part for part in parts)], np.int64)
        count, leaving, *sums = arrays.run(self._meeting(), [own], in_place=True)[0].tolist()
        if count < len(self.ranks):
            self.partial_meetings += 1
            self.first_partial_at = self.first_partial_at or now()
        return not leaving and all(count * sums[3 + i] == sums[i] ** 2 for i in range(3))

    def _report(self, point: Point, step: NextStep | None) -> Report:
        held = {
            key
            for key, tracked in self._by_key.items()
            if (owner := tracked.owner()) is not None and tracked.is_reduced(owner)
        }
        outlines = [message.outline() for message in self._messages]
        return Report(job.current().rank, point, step, outlines, held, self.singles)

    def _answer(self, reports: list[Report], sent: set[str]) -> list[Transfer]:
        """Takes part in the others' messages. Returns those whose result is of no use here."""
        outlines = {o.operation.name or "": o for report in reports for o in report.outlines}
        unknown = []
        for name in sorted(outlines.keys() - sent):
            outline = outlines[name]
            members = [t for key in outline.keys if (t := self.find(key)) is not None]
            owner = members[0].owner() if len(members) == len(outline.keys) else None
            if owner is None or any(is_lazy(member.parameter) for member in members):
                unknown.append(add_nothing(outline))
                continue
            for member in members:
                member.make_room(owner)
            grads = [
                in_layout(grad, member.parameter, outline.sparse_dim)
                for member, grad in zip(members, take_all(members), strict=True)
            ]
            self._messages.append(Message(owner.settings, name, members, grads, outline.dim_orders))
        return unknown

    def _receive(self, op: int | None = None) -> None:
        """Adds the results up in the order of their names, so that all ranks round alike."""
        failure = None
        for message in sorted(self._messages, key=lambda each: each.operation.name or ""):
            try:
                for member, reduced in zip(message.members, message.finish(), strict=True):
                    member.add(reduced)
            except RuntimeError as error:  # The rest must finish, or their names stay taken.
                failure = failure or error
        if failure:
            self.abandon()
            raise failure
        moment = now()
        for message in self._messages:
            reduced_by = (message.op if op is None else op, self.ranks)
            for member in message.members:
                if member.sent:
                    member.put_back()
                    member.reduced_at, member.reduced_by = moment, reduced_by
        self._messages = []
