"""Adasum, which merges the ranks' updates instead of their gradients."""

import torch
from torch.nn.parameter import is_lazy

from hvdrun.common.operation import ALLREDUCE, Adasum, Operation
from hvdrun.torch.compiling import eager
from hvdrun.torch.reduction.parameter import TrackedParameter, now
from hvdrun.torch.reduction.replica import Replica
from hvdrun.torch.transfer import Transfer

Starts = dict[TrackedParameter, torch.Tensor]


@eager
def remember_weights(replica: Replica, starts: Starts) -> None:
    """Adds the parameters that a step can change, and that `starts` lacks."""
    for tracked in replica.parameters:
        parameter = tracked.parameter
        can_change = parameter.requires_grad or parameter.grad is not None
        if can_change and tracked not in starts and not is_lazy(parameter):
            starts[tracked] = parameter.detach().clone()


@eager
def merge_updates(replica: Replica, starts: Starts) -> None:
    compression, merges = replica.settings.compression, []
    for tracked, start in starts.items():
        update, context = compression.compress(tracked.parameter.detach() - start)
        operation = Operation(ALLREDUCE, tracked.key, reduction=Adasum)
        merges.append((Transfer(operation, [update], True), context))
    for (tracked, start), (merge, context) in zip(starts.items(), merges, strict=True):
        update = compression.decompress(merge.finish()[0], context)
        tracked.parameter.detach().copy_(start.add_(update))
        tracked.reduced_at = now()
