"""A wrapped optimizer's way through a step: when its gradients are sent, and what it waits for."""

import weakref
import zlib
from collections.abc import Hashable, Sequence

import torch

from hvdrun.common import job
from hvdrun.common.operation import Adasum, Average, Sum
from hvdrun.torch.compiling import eager
from hvdrun.torch.reduction import backward, buckets, local_gradient, overlap, placeholders
from hvdrun.torch.reduction.drift import DriftHints, ParameterDriftCheck
from hvdrun.torch.reduction.exchange import GradientExchange
from hvdrun.torch.reduction.parameter import TrackedParameter, now
from hvdrun.torch.reduction.parameter_list import ParameterList
from hvdrun.torch.reduction.settings import Settings


class Replica:
    """Only the optimizer refers to it, so its hooks end when the optimizer is dropped."""

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        names: dict[torch.Tensor, str],
        settings: Settings,
        origins: dict[torch.Tensor, str] | None = None,
    ) -> None:
        self.optimizer = weakref.ref(optimizer)
        self.settings = settings
        self.parameters = ParameterList(self, settings, names, origins or {})
        self.drift_check = ParameterDriftCheck(settings.process_set)
        self.passes = self.steps = 0
        #: When the gradients were last used or cleared, and when the ranks last met for a step.
        self.cleared_at = self.stepped_at = now()
        self.passed_at = 0  # When the last backward pass reached it.
        self.is_skipping = self.was_synchronized = False
        _replicas[now()] = self
        self.refresh()
        if not origins:
            self.parameters.exchange()

    def refresh(self) -> None:
        if (optimizer := self.optimizer()) is not None:
            self.parameters.refresh(optimizer.param_groups)

    def start_afresh(self) -> None:
        """For when other ranks may have missed this one's last passes and steps."""
        self.passes = 0
        self.drift_check.start_afresh()

    def drift_hints(self) -> DriftHints:
        optimizer = self.optimizer()
        # Adasum merges the ranks' steps, so their learning rates may differ.
        if optimizer is None or not self.settings.drift_check or self.settings.op == Adasum:
            return self.drift_check.hints([])
        return self.drift_check.hints(optimizer.param_groups)

    def reduces_gradients(self) -> bool:
        if self.settings.op == Adasum or not job.is_loaded():
            return False
        return self.parameters.exchange() is not None

    def is_due(self) -> bool:
        return self.passes >= self.settings.passes_per_step

    def has_gradients(self) -> bool:
        """Whether a backward pass has run since the last step."""
        return any(t.is_local or t.reduced_at > self.cleared_at for t in self.parameters)

    def buckets_by_key(self) -> dict[str, buckets.Bucket]:
        return self._exchange().buckets.by_key if self._uses_buckets() else {}

    def send(self, group: Sequence[TrackedParameter], bucket: buckets.Bucket | None = None) -> None:
        """Sends the local gradients of a group, or of some members of `bucket`."""
        exchange = self._exchange()
        dense = []
        for tracked in group:
            grad = tracked.parameter.grad
            if tracked.is_local and grad is not None and tracked.owner() is self:
                local_gradient.unwatch(grad)
                if grad.is_sparse:
                    name = f"{tracked.key}.sparse{grad.sparse_dim()}"
                    exchange.send(self.settings, name, [tracked])
                else:
                    dense.append(tracked)
        if self._uses_buckets():
            self._send_bucket_or_singles(dense, bucket)
        elif dense:
            exchange.send(self.settings, _group_name(dense, group), dense)

    def send_local(self) -> GradientExchange:
        by_bucket: dict[buckets.Bucket, list[TrackedParameter]] = {}
        by_key = self.buckets_by_key()
        for tracked in self.parameters:
            if tracked.is_local:
                tracked.is_local = tracked.parameter.grad is not None
                if (bucket := by_key.get(tracked.key)) is None:
                    self.send(self.parameters.groups[tracked])
                else:
                    by_bucket.setdefault(bucket, []).append(tracked)
        for bucket, members in by_bucket.items():
            self.send(members, bucket)
        return self._exchange()

    def watch_local(self) -> None:
        for tracked in self.parameters:
            if tracked.is_local:
                local_gradient.watch(tracked.parameter.grad)

    @eager
    def synchronize(self) -> None:
        self._prepare()
        if self.parameters.exchange() is not None and self.settings.op != Adasum:
            self._send_own().synchronize()

    @eager
    def begin_step(self) -> None:
        """Once this returns, all ranks hold the same gradients."""
        self._prepare()
        if (exchange := self.parameters.exchange()) is None:
            return
        if self.is_skipping or self.settings.op == Adasum:
            self._forget_local()
        else:
            self._send_own()
        exchange.begin_step(self)
        for tracked in self.parameters:
            if len(tracked.owners) > 1 and tracked.is_reduced(self):
                _check_reduced_by(tracked, (self.settings.op, exchange.ranks))

    @eager
    def end_step(self) -> None:
        self.steps += 1
        self._note_cleared()
        if self.parameters.exchange() is None:
            return
        if self.settings.op != Average:
            for tracked in self.parameters:
                tracked.note_leftover()
        if self.settings.drift_check:
            self.drift_check.after_step(self.steps, self.parameters)

    @eager
    def begin_zero_grad(self) -> None:
        self._prepare()
        self._note_cleared()
        self._forget_local()
        for tracked in self.parameters:
            tracked.leftover = None

    def _exchange(self) -> GradientExchange:
        exchange = self.parameters.exchange()
        assert exchange is not None
        return exchange

    def _uses_buckets(self) -> bool:
        # Where ranks send a gradient in different messages, the results are added up.
        return self.settings.groups is None and self.settings.op in (Average, Sum)

    def _send_bucket_or_singles(
        self, dense: list[TrackedParameter], bucket: buckets.Bucket | None
    ) -> None:
        exchange = self._exchange()
        is_complete = bucket is not None and len(dense) == len(bucket.keys)
        if bucket is not None and is_complete and len(set(map(self._kind_of, dense))) == 1:
            by_key = {tracked.key: tracked for tracked in dense}
            members = [by_key[key] for key in bucket.keys]
            waits = members[0].parameter.is_cpu and not overlap.helps()
            exchange.send(self.settings, bucket.name, members, bucket.dim_orders, at_meeting=waits)
            return
        for tracked in dense:
            grad = tracked.parameter.grad
            size, dim_order = grad.numel() * grad.element_size(), buckets.dim_order_of(grad)
            kind, is_cpu = self._kind_of(tracked), tracked.parameter.is_cpu
            exchange.singles[tracked.key] = buckets.Single(kind, size, dim_order, is_cpu)
            exchange.send(self.settings, tracked.key, [tracked])

    def _kind_of(self, tracked: TrackedParameter) -> Hashable:
        parameter = tracked.parameter
        return id(self), parameter.get_device(), parameter.dtype, backward.has_other_hooks(tracked)

    def _prepare(self) -> None:
        backward.finish()
        placeholders.drop()
        self.refresh()

    def _send_own(self) -> GradientExchange:
        """Also sends the gradients that the script has computed by other means than backward()."""
        owners = {self: None}
        for tracked in self.parameters:
            tracked.is_local = tracked.has_own_gradient(self, writes_count=True)
            if tracked.is_local and (owner := tracked.owner()) is not None:
                owners[owner] = None
        # Another rank may still be sending a shared parameter's gradient the way its owner does.
        if all(owner._reduces_like(self) for owner in owners):
            for owner in list(owners)[1:]:
                owner.send_local()
        else:
            self.parameters.claim()
        return self.send_local()

    def _reduces_like(self, other: "Replica") -> bool:
        same_op = self.settings.op == other.settings.op
        return same_op and self.parameters.exchange() is other.parameters.exchange()

    def _forget_local(self) -> None:
        for tracked in self.parameters:
            if tracked.is_local:
                local_gradient.unwatch(tracked.parameter.grad)
                tracked.is_local = False

    def _note_cleared(self) -> None:
        self.cleared_at, self.passes, self.was_synchronized = now(), 0, False
        self.parameters.claim()


_replicas: weakref.WeakValueDictionary[int, Replica] = weakref.WeakValueDictionary()


def in_use() -> list[Replica]:
    """In the order in which they were made."""
    return [replica for replica in _replicas.values() if replica.parameters.is_in_use()]


def _reduce_for_use() -> None:
    """Reduces what backward passes have accumulated, although their number is not full."""
    if backward.is_running():
        return
    backward.finish()
    sending = {replica.send_local() for replica in in_use() if replica.reduces_gradients()}
    for exchange in sorted(sending, key=lambda each: each.ranks):
        if exchange.has_messages():
            exchange.reduce_for_use()


def _group_name(members: list[TrackedParameter], group: Sequence[TrackedParameter]) -> str:
    if len(members) == 1:
        return members[0].key
    name = f"{members[0].key}:{members[-1].key}"
    if len(members) == len(group):
        return name
    return f"{name}.part{zlib.crc32(' '.join(member.key for member in members).encode()):x}"


def _check_reduced_by(tracked: TrackedParameter, expected: tuple[int, tuple[int, ...]]) -> None:
    if tracked.reduced_by != expected:
        raise RuntimeError(
            f"the gradient of {tracked.key} was reduced for another optimizer, whose op or "
            "process_set is different: call this optimizer's zero_grad() before backward()"
        )


def _start_all_afresh() -> None:
    for replica in _replicas.values():
        replica.start_afresh()


local_gradient.on_use(_reduce_for_use)
job.on_shutdown(_start_all_afresh)
