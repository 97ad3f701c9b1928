"""The zero gradients that scripts written for Horovod find after broadcasting a new optimizer.

They are removed at the next backward pass or step, since unused parameters must have no gradient.
"""

import weakref
from collections.abc import Iterable

import torch
from torch.nn.parameter import is_lazy

from hvdrun.torch import sparse
from hvdrun.torch.reduction.parameter import TrackedParameter

_zeros: weakref.WeakKeyDictionary[TrackedParameter, torch.Tensor] = weakref.WeakKeyDictionary()


def add(parameters: Iterable[TrackedParameter], sparse_ones: set[torch.Tensor]) -> None:
    for tracked in parameters:
        parameter = tracked.parameter
        if parameter.requires_grad and parameter.grad is None and not is_lazy(parameter):
            is_sparse = parameter in sparse_ones
            zeros = sparse.zeros(parameter, 1) if is_sparse else torch.zeros_like(parameter)
            parameter.grad = _zeros[tracked] = zeros


def drop() -> None:
    while _zeros:
        tracked, zeros = _zeros.popitem()
        values = zeros._values() if zeros.is_sparse else zeros
        if tracked.parameter.grad is zeros and not values.any():
            tracked.parameter.grad = None
