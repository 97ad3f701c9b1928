"""What happens around the optimizer's own step, and around each call of its closure."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from hvdrun.common.operation import ALLREDUCE, Adasum, Average, Operation, Sum
from hvdrun.torch import transfer
from hvdrun.torch.compiling import eager
from hvdrun.torch.reduction import adasum
from hvdrun.torch.reduction.replica import Replica


class Step:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._starts: adasum.Starts | None = None

    @eager
    def begin(self) -> None:
        replica = self._replica
        if replica.was_synchronized and not replica.is_skipping and replica.settings.op != Adasum:
            warnings.warn(
                "optimizer.step() called without optimizer.skip_synchronize() after "
                "optimizer.synchronize(). No gradient is reduced twice, but the ranks look once "
                "more for gradients that the script has set",
                stacklevel=4,
            )
        replica.begin_step()
        if replica.settings.op == Adasum and replica.parameters.exchange() is not None:
            self._starts = {}
            adasum.remember_weights(replica, self._starts)

    @eager
    def begin_with_closure(self, closure: Callable[..., Any]) -> Callable[..., Any]:
        """Returns the closure to give to the optimizer."""
        if self._replica.settings.op == Adasum:
            self.begin()
        return lambda *args, **options: self._after_closure(closure(*args, **options))

    @eager
    def end(self) -> None:
        if self._starts is not None:
            adasum.merge_updates(self._replica, self._starts)
        self._replica.end_step()

    @eager
    def _after_closure(self, loss: Any) -> Any:
        replica = self._replica
        if replica.settings.op == Adasum:
            if self._starts is not None:  # The closure may have made lazy parameters.
                adasum.remember_weights(replica, self._starts)
            return loss
        replica.begin_step()
        if replica.is_skipping or replica.parameters.exchange() is None:
            return loss
        return _reduce_loss(replica, loss) if replica.settings.op in (Average, Sum) else loss


def _reduce_loss(replica: Replica, loss: Any) -> Any:
    """A line search needs the loss that matches the reduced gradient, so that all ranks agree."""
    is_tensor = isinstance(loss, torch.Tensor) and loss.numel() == 1 and loss.is_floating_point()
    is_number = is_tensor or isinstance(loss, float)
    value = loss.item() if is_tensor else loss if is_number else 0.0
    settings = replica.settings
    operation = Operation(
        ALLREDUCE, "gradients.loss", settings.process_set.process_set_id, settings.op
    )
    value = transfer.run(operation, [torch.tensor(value, dtype=torch.float64, device="cpu")])[
        0
    ].item()
    if not is_number:
        return loss
    return torch.full_like(loss.detach(), value) if is_tensor else value
