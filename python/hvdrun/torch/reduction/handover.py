"""Gradients that a rank has accumulated, but not sent, when it runs out of data."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hvdrun.torch.reduction import backward, local_gradient
from hvdrun.torch.reduction.exchange import GradientExchange
from hvdrun.torch.reduction.parameter import TrackedParameter
from hvdrun.torch.reduction.replica import in_use


@contextmanager
def offering_gradients() -> Iterator[None]:
    """Wraps the wait in join(), and adds unsent gradients to the next step of the other ranks.

    The gradients stay with this rank if no rank is still training, or if another optimizer has
    stepped since their pass: a generator's pass leaves gradients on the discriminator, which the
    script would clear next.
    """
    backward.finish()
    replicas = [replica for replica in in_use() if replica.reduces_gradients()]
    last_step = max((replica.stepped_at for replica in replicas), default=0)
    offers: dict[GradientExchange, dict[TrackedParameter, torch.Tensor]] = {}
    for replica in replicas:
        replica.passes = 0  # Restart the count, so that all ranks send on the same pass again.
        own = {t: t.parameter.grad for t in replica.parameters if t.is_local}
        own = {t: grad for t, grad in own.items() if grad is not None and t.owner() is replica}
        if own and replica.passed_at > last_step:
            for tracked, grad in own.items():
                local_gradient.unwatch(grad)
                tracked.parameter.grad = grad.clone()
            offers.setdefault(replica.send_local(), {}).update(own)
    outcomes = {exchange: exchange.leave() for exchange in offers}
    yield
    for exchange, was_taken in outcomes.items():
        if not was_taken():
            for tracked, grad in offers[exchange].items():
                tracked.parameter.grad, tracked.is_local = grad, True
                local_gradient.watch(grad)
