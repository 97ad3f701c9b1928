"""The mesh on PyTorch tensors."""

from typing import Any

import numpy as np
import torch

from hvdrun.common.arrays import Array
from hvdrun.mesh.adapter import Adapter, Reduction
from hvdrun.mesh.mesh import BaseMesh
from hvdrun.torch import mpi_ops


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, factor: int) -> torch.Tensor:
        ctx.factor = factor
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
        return grad * ctx.factor, None


class _Reduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, reduction: Reduction) -> torch.Tensor:
        result = reduction.result(tensor)
        ctx.reduction = reduction
        ctx.save_for_backward(tensor, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
        slope = ctx.reduction.slope(*ctx.saved_tensors)
        return slope.conj() * ctx.reduction.total(grad), None


class _TorchAdapter(Adapter):
    collectives = mpi_ops

    def move_axis(self, tensor: torch.Tensor, source: int, destination: int) -> torch.Tensor:
        return tensor.movedim(source, destination)

    def concat(self, tensors: list[torch.Tensor], axis: int) -> torch.Tensor:
        return torch.cat(tensors, axis)

    def reshape(self, tensor: torch.Tensor, shape: list[int]) -> torch.Tensor:
        return tensor.reshape(shape)

    def scale_gradient(self, tensor: torch.Tensor, factor: int) -> torch.Tensor:
        return _ScaleGradient.apply(tensor, factor) if tensor.requires_grad else tensor

    def differentiable(self, reduction: Reduction, tensor: torch.Tensor) -> torch.Tensor:
        return (
            _Reduce.apply(tensor, reduction) if tensor.requires_grad else reduction.result(tensor)
        )

    def matches(self, tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        return (tensor == other).int()

    def cast_like(self, tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        return tensor.to(other.dtype)

    def from_numpy(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array)

    def to_numpy(self, tensor: torch.Tensor) -> Array:
        tensor = tensor.detach()
        # NumPy has no bfloat16, and float32 holds all of its values.
        return np.asarray(
            (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        )

    def make_variable(self, tensor: torch.Tensor) -> torch.Tensor:
        trainable = tensor.is_floating_point() or tensor.is_complex()
        copy = tensor.detach().clone(memory_format=torch.contiguous_format)
        return torch.nn.Parameter(copy, requires_grad=trainable)

    def assign(self, variable: torch.Tensor, array: Array) -> torch.Tensor:
        variable.detach().copy_(torch.from_numpy(array))
        return variable

    def make_generator(self, seed: int) -> torch.Generator:
        return torch.Generator().manual_seed(seed)


class Mesh(BaseMesh):
    adapter = _TorchAdapter()
