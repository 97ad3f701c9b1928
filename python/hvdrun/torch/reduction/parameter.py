"""The state of one parameter's gradient."""

import itertools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from hvdrun.common.operation import Average
from hvdrun.torch import devices
from hvdrun.torch.reduction import local_gradient

if TYPE_CHECKING:
    from hvdrun.torch.reduction.replica import Replica

#: Orders the events of this process. Its values mean nothing to another rank.
now = itertools.count(1).__next__


class TrackedParameter:
    """There is one for each parameter, even if several optimizers hold it."""

    __slots__ = (
        "__weakref__",
        "base",
        "computed",
        "hooks",
        "is_local",
        "key",
        "leftover",
        "owners",
        "parameter",
        "reduced_at",
        "reduced_by",
        "sent",
        "stream",
    )

    def __init__(self, parameter: torch.Tensor) -> None:
        self.parameter = parameter
        #: The parameter's table of hooks, which lives as long as it does. Weak references go to
        #: that, since torch.utils.swap_tensors refuses a tensor that has any.
        self.hooks: dict[int, Any] | None = None
        #: The last live owner decides how the gradient is reduced.
        self.owners: list[weakref.ref[Replica]] = []
        #: The name by which the ranks know the parameter.
        self.key = ""
        #: The reduced gradient, while `parameter.grad` is in use for this rank's addition to it.
        self.base: torch.Tensor | None = None
        #: A backward pass has added to `parameter.grad`, and that has not been sent.
        self.is_local = False
        #: The stream in which it did so, on a device that has streams.
        self.stream: Any = None
        #: This rank's last gradient, if torch.autograd.grad() has given it to the script.
        self.computed: weakref.ref[torch.Tensor] | None = None
        #: How many messages with this gradient are on their way.
        self.sent = 0
        self.reduced_at = 0
        #: The operation and the ranks of the last reduction.
        self.reduced_by: tuple[int, tuple[int, ...]] | None = None
        #: The gradient that the last step left behind, and its version.
        self.leftover: tuple[weakref.ref[torch.Tensor], int] | None = None

    def owner(self) -> "Replica | None":
        while self.owners:
            if (replica := self.owners[-1]()) is not None:
                return replica
            self.owners.pop()
        return None

    def is_reduced(self, replica: "Replica") -> bool:
        """Whether it has a reduced gradient that `replica` has neither used nor cleared."""
        grad = self.base if self.sent or self.is_local else self.parameter.grad
        return self.reduced_at > replica.cleared_at and grad is not None

    def has_own_gradient(self, replica: "Replica", *, writes_count: bool = False) -> bool:
        """Whether `parameter.grad` is this rank's part of a gradient: the result of a backward
        pass, or a tensor that the script has put there or, if `writes_count`, written to."""
        grad = self.parameter.grad
        if grad is None or self.is_local:
            return grad is not None
        if self.computed is not None and self.computed() is grad:
            return True
        if self.sent or self.reduced_at > replica.cleared_at:
            return False
        # Averaging what all ranks have does no harm, but summing it again would multiply it.
        if replica.settings.op == Average or self.leftover is None:
            return True
        leftover, version = self.leftover
        is_written = writes_count and version != grad._version
        return is_written or leftover() is not grad

    def note_leftover(self) -> None:
        grad = self.parameter.grad
        self.leftover = (
            None if grad is None or self.is_local else (weakref.ref(grad), grad._version)
        )

    def make_room(self, replica: "Replica") -> None:
        """Leaves nothing in `parameter.grad` but this rank's own part."""
        grad = self.parameter.grad
        if grad is None:
            self.is_local = False
        elif not self.has_own_gradient(replica):
            if not self.sent:
                self.base = grad
            self.parameter.grad = None

    def take(self) -> torch.Tensor | None:
        """Hands this rank's own part over to a message, after `make_room`."""
        local_gradient.unwatch(self.parameter.grad)
        self.is_local, self.computed, self.stream = False, None, None
        self.sent += 1
        return self.parameter.grad

    def add(self, reduced: torch.Tensor) -> None:
        base = self.base
        if base is None:
            self.base = reduced
        elif base.requires_grad or reduced.requires_grad or base.is_sparse > reduced.is_sparse:
            with torch.enable_grad():
                self.base = base + reduced if reduced.is_sparse else reduced + base
        else:
            base.add_(reduced)

    def put_back(self) -> None:
        """Makes the reduced gradient `parameter.grad` again."""
        if self.parameter.grad is not self.base:
            self.parameter.grad = self.base
        self.base, self.sent = None, 0

    def drop_gradient(self) -> None:
        self.parameter.grad = self.base = None
        self.is_local, self.sent = False, 0


def take_all(members: Sequence[TrackedParameter]) -> list[Any]:
    """Takes the members' gradients, and makes them ready for work in the current stream."""
    if streams := {id(each.stream): each.stream for each in members if each.stream is not None}:
        devices.wait_for(streams.values(), members[0].parameter)
    return [member.take() for member in members]
