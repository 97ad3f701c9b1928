"""The zero gradients that scripts written for Horovod find after broadcasting a new optimizer.

They go at the next backward pass or step, since a parameter that is not used must have no gradient.
"""

from collections.abc import Iterable

import torch
from torch.nn.parameter import is_lazy
from torch.utils.weak import WeakIdKeyDictionary

from hvdrun.torch import sparse

_zeros = WeakIdKeyDictionary()  # by parameter


def add(parameters: Iterable[torch.Tensor], sparse_ones: set[torch.Tensor]) -> None:
    for parameter in parameters:
        if parameter.requires_grad and parameter.grad is None and not is_lazy(parameter):
            is_sparse = parameter in sparse_ones
            zeros = sparse.zeros(parameter, 1) if is_sparse else torch.zeros_like(parameter)
            parameter.grad = _zeros[parameter] = zeros


def drop() -> None:
    while _zeros:
        parameter, zeros = _zeros.popitem()
        values = zeros._values() if zeros.is_sparse else zeros
        if parameter.grad is zeros and not values.any():
            parameter.grad = None
