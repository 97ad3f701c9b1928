"""What a distributed optimizer does on PyTorch before it applies gradients.

It always runs eagerly: see `outside_graphs`. The members first add up a short header, and then
their gradients.
"""

import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
import torch

from hvdrun.common import arrays, job
from hvdrun.common.operation import ALLREDUCE, Average, Max, Operation, Sum
from hvdrun.common.optimizer_options import chosen_groups
from hvdrun.keras._backend import hvd, identity
from hvdrun.keras._drift import StepCheck
from hvdrun.keras._settings import Settings
from hvdrun.keras._torch_passes import Passes
from hvdrun.keras._variable_lists import ListCheck

#: Gradients by the position of their variable. One that is absent has no entry.
_Gradients = dict[int, torch.Tensor]


class _Header(NamedTuple):
    """One member's, or the sum of those of the members that have not joined."""

    members: int
    rows: int
    lacks_gradients: int
    wants_drift_check: int
    has_new_list: int
    token: int
    token_squared: int


class Step:
    def __init__(self, settings: Settings) -> None:
        # All gradients are ready at once, so they travel as one group whatever `groups` says.
        chosen_groups(settings.groups, settings.num_groups, stacklevel=5)
        self._settings = settings
        self._members = settings.process_set
        self._local: set[int] = set()
        self._shared: list[Any] = []
        self._lists = ListCheck(self._members)
        own = weakref.proxy(self)
        self._check = StepCheck(self._members, lambda: own._shared)
        self._passes = Passes(settings.passes, settings.average_passes)

    def add_local(self, variables: Iterable[Any]) -> None:
        self._local.update(map(identity, variables))

    def sit_out(self, variables: list[Any]) -> None:
        """For a rank without a batch. On PyTorch the others expect nothing of it."""

    def skip(self, count: int) -> None:
        """Notes that other ranks have made `count` steps without this one."""
        self._passes.skip(count)

    def __call__(
        self,
        grads: list[Any],
        variables: list[Any],
        *,
        apply: Callable[[list[Any]], None],
        skip: Callable[[], None],
        rows: int | None,
        checks_drift: bool,
        is_stateless: bool,
    ) -> None:
        job.current()  # It raises if init() has not been called.
        pairs = enumerate(zip(grads, variables, strict=True))
        own = {i: _dense(grad, variable) for i, (grad, variable) in pairs if grad is not None}
        is_member, size = self._members.included() is not False, self._members.size() or 1
        shared = [i for i, v in enumerate(variables) if identity(v) not in self._local]
        self._shared = [variables[i] for i in shared]
        scaled = range(len(variables)) if self._settings.scale_local_gradients else shared
        if is_member:
            total = self._meet(rows, not own.keys() >= set(shared), checks_drift)
            if rows is not None and total.rows and self._settings.op == Average:
                own = _scaled(own, scaled, rows * size / total.rows)
        sums = self._passes.add(own, variables)
        if sums is None:
            skip()
            return
        if is_member:
            if total.lacks_gradients or self._settings.passes > 1:
                sums |= self._zeros_where_others_have_some(sums, shared, variables)
            sums = _scaled(sums, set(scaled) - set(shared), 1 / size)
            sums |= self._reduce({i: sums[i] for i in shared if i in sums})
        apply([sums.get(i) for i in range(len(variables))])

    def _meet(self, rows: int | None, lacks_gradients: bool, checks_drift: bool) -> _Header:
        """Adds up the headers, and makes the checks that any member has asked for."""
        token = self._lists.token_of(self._shared)
        own = _Header(
            1, rows or 0, lacks_gradients, self._check.is_due, not token, token, token * token
        )
        # It has no name, so that it meets the allreduce with which Lockstep finds uneven data.
        operation = Operation(ALLREDUCE, None, self._members.process_set_id, Sum)
        total = _Header(*arrays.run(operation, [np.array(own, np.int64)])[0].tolist())
        # Numbers are all equal if the mean of their squares is the square of their mean.
        if total.has_new_list or total.members * total.token_squared != total.token**2:
            self._lists.compare(self._shared)
        if total.wants_drift_check:
            self._check.compare()
        self._check.count(int(checks_drift))
        return total

    def _zeros_where_others_have_some(
        self, own: _Gradients, shared: list[int], variables: list[Any]
    ) -> _Gradients:
        operation = Operation(ALLREDUCE, "keras.present", self._members.process_set_id, Max)
        present = arrays.run(operation, [np.array([i in own for i in shared], np.uint8)])[0]
        lacking = [i for i, flag in zip(shared, present, strict=True) if flag and i not in own]
        return {i: torch.zeros_like(variables[i].value) for i in lacking}

    def _reduce(self, own: _Gradients) -> _Gradients:
        settings = self._settings
        reduced: _Gradients = {}
        for number, device in enumerate(dict.fromkeys(grad.device for grad in own.values())):
            group = {i: grad for i, grad in own.items() if grad.device == device}
            results = hvd.grouped_allreduce(
                list(group.values()),
                name=f"keras.gradients.{number}",
                compression=settings.compression,
                op=settings.op,
                prescale_factor=1 / settings.gradient_predivide_factor,
                postscale_factor=settings.gradient_predivide_factor,
                process_set=self._members,
            )
            reduced.update(zip(group, results, strict=True))
        return reduced


def _dense(grad: Any, variable: Any) -> torch.Tensor:
    """With the type and device of its variable, so that it matches the zeros of another rank."""
    if not isinstance(grad, torch.Tensor):
        grad = keras.ops.convert_to_tensor(grad)
    return grad.detach().to_dense().to(variable.value)


def _scaled(grads: _Gradients, chosen: Iterable[int], factor: float) -> _Gradients:
    if factor == 1:
        return grads
    # The mean over a batch without rows may be NaN, which a product with 0 would keep.
    scale = torch.zeros_like if factor == 0 else lambda grad: grad * factor
    return grads | {i: scale(grads[i]) for i in chosen if i in grads}
