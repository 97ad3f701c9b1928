"""Batch normalisation with the statistics of the whole job's batch."""

import gc
import itertools
import weakref
from typing import Any

import torch
from torch.autograd.function import once_differentiable
from torch.nn.modules.batchnorm import _BatchNorm

from hvdrun.common import job, train_step
from hvdrun.common.objects import allgather_object
from hvdrun.common.operation import ALLGATHER, ALLREDUCE, Operation, Sum
from hvdrun.torch import functions, transfer
from hvdrun.torch.compiling import eager


class SyncBatchNorm(_BatchNorm):
    """Like torch.nn.BatchNorm*d on input of shape (N, C, ...), on any device. N may differ between
    ranks, or be 0. With running statistics, it does not communicate in evaluation mode."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        _layers[next(_numbers)] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _layers[next(_numbers)] = self

    def _check_input_dim(self, input: torch.Tensor) -> None:
        if input.dim() < 2 or input.shape[1] != self.num_features:
            raise ValueError(
                f"expected input of shape (N, {self.num_features}, ...), not {tuple(input.shape)}"
            )

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if (not self.training and self.track_running_stats) or job.current().size == 1:
            return super().forward(input)
        self._check_input_dim(input)
        return self._normalize_across_ranks(input)

    @eager
    def _normalize_across_ranks(self, input: torch.Tensor) -> torch.Tensor:
        count, mean, variance = _statistics(input.detach())
        if self.training and self.track_running_stats:
            _batches[self] = _batches.get(self, 0) + 1
            self.num_batches_tracked += 1
            weight = 1 / self.num_batches_tracked.item() if self.momentum is None else self.momentum
            unbiased = variance * (count / (count - 1).clamp(min=1))
            self.running_mean.lerp_(mean.to(self.running_mean.dtype), weight)
            self.running_var.lerp_(unbiased.to(self.running_var.dtype), weight)
        inverse_std = torch.rsqrt(variance + self.eps)
        return _Normalize.apply(input, self.weight, self.bias, mean, inverse_std, count)


_numbers = itertools.count()
_layers: weakref.WeakValueDictionary[int, SyncBatchNorm] = weakref.WeakValueDictionary()
#: How many batches each layer has tracked since the ranks last came back from join().
_batches: weakref.WeakKeyDictionary[SyncBatchNorm, int] = weakref.WeakKeyDictionary()
job.on_shutdown(_batches.clear)


def count_new_batches() -> int:
    return sum(_batches.values())


def level(everyones_counts: list[int]) -> None:
    """After join(), copies the running statistics of the rank whose layers saw most batches."""
    if len(set(everyones_counts)) > 1:
        gc.collect()  # Layers are matched by their order, so all ranks must have dropped the same.
        source = everyones_counts.index(max(everyones_counts))
        layers = list(_layers.values())
        everyones = allgather_object([layer in _batches for layer in layers], "join.layers")
        if len({len(theirs) for theirs in everyones}) == 1:
            layers = list(itertools.compress(layers, everyones[source]))
        elif len({sum(theirs) for theirs in everyones}) == 1:  # Some rank has a copy of the model.
            layers = [layer for layer in layers if layer in _batches]
        else:
            raise RuntimeError("join() needs the same SyncBatchNorm layers on all ranks")
        buffers = [buffer for layer in layers for buffer in layer.buffers(recurse=False)]
        functions.broadcast_all(((f"join.buffer.{i}", b) for i, b in enumerate(buffers)), source)
    _batches.clear()


def _batch_dims(input: torch.Tensor) -> list[int]:
    return [0, *range(2, input.dim())]


def _per_channel(values: torch.Tensor, input: torch.Tensor) -> torch.Tensor:
    return values.view(-1, *[1] * (input.dim() - 2))


def _statistics(input: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The count, mean and variance over all ranks. Variances are merged, not sums of squares,
    which lose all precision when the mean is large."""
    input = input.to(torch.promote_types(input.dtype, torch.float32))
    own = input.new_zeros(1, 3, input.shape[1])
    if input.numel():
        own[0, 0] = input.numel() // input.shape[1]
        own[0, 2], own[0, 1] = torch.var_mean(input, _batch_dims(input), correction=0)
    counts, means, variances = transfer.run(Operation(ALLGATHER), [own])[0].unbind(1)
    count = counts.sum(0).clamp(min=1)
    mean = (counts * means).sum(0) / count
    return count, mean, (counts * (variances + (means - mean).square())).sum(0) / count


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        input: torch.Tensor,
        weight: torch.Tensor | None,
        bias: torch.Tensor | None,
        mean: torch.Tensor,
        inverse_std: torch.Tensor,
        count: torch.Tensor,
    ) -> torch.Tensor:
        scale = inverse_std if weight is None else inverse_std * weight
        ctx.rows = train_step.own_weight()
        ctx.save_for_backward(input, mean, inverse_std, scale, count)
        output = (input - _per_channel(mean, input)).mul_(_per_channel(scale, input))
        if bias is not None:
            output += _per_channel(bias, input)
        return output.to(input.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        input, mean, inverse_std, scale, count = ctx.saved_tensors
        grad = grad.to(mean.dtype)
        normal = (input - _per_channel(mean, input)).mul_(_per_channel(inverse_std, input))
        grad_bias = grad.sum(_batch_dims(input))
        grad_weight = (grad * normal).sum(_batch_dims(input))
        grad_input = None
        if ctx.needs_input_grad[0]:
            sums = torch.stack([grad_bias, grad_weight]) * ctx.rows
            count = count * ctx.rows
            shift, slope = transfer.run(Operation(ALLREDUCE, reduction=Sum), [sums])[0] / count
            grad_input = grad - _per_channel(shift, input) - normal * _per_channel(slope, input)
            grad_input *= _per_channel(scale, input)
        # These two stay local: the optimizer reduces them like any other gradient.
        _, needs_weight, needs_bias, *_ = ctx.needs_input_grad
        grad_weight = grad_weight if needs_weight else None
        return grad_input, grad_weight, grad_bias if needs_bias else None, None, None, None
