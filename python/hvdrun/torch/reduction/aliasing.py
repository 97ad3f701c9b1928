"""Keeps a reduction in place from writing to memory that the backward pass has yet to read."""

import torch


def unshared(grad: torch.Tensor) -> torch.Tensor:
    """`grad`, or a copy if another tensor uses its memory.

    Autograd makes a view `parameter.grad` without copying it. After `x + weight.unsqueeze(0)`, that
    is a view of the gradient that goes on to `x`.
    """
    if type(grad) is not torch.Tensor or grad.layout != torch.strided:
        return grad
    if not torch._C._has_storage(grad):
        return grad
    if not hasattr(torch._C, "_storage_Use_Count"):  # Older versions have it only with CUDA.
        return grad.clone()
    # Each count includes the Python object through which it is read.
    storage, base = grad.untyped_storage(), grad._base
    tensors = torch._C._storage_Use_Count(storage._cdata) - 1
    is_alone = tensors == 1 if base is None else tensors == 2 and base._use_count() == 2
    return grad if is_alone else grad.clone()
