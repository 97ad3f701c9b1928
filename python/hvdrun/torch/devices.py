"""Tensors that are not on the CPU."""

import functools
import logging

import torch

from hvdrun import _core
from hvdrun.common.basics import rank

_CUDA, _ROCM = _core.DEVICES["CUDA"], _core.DEVICES["ROCm"]

# The hvdrun_device, its index, and the stream that produces a tensor.
Place = tuple[int, int, int]


def place_of(tensors: list[torch.Tensor]) -> Place | None:
    """Where the runtime finds tensors that are on the CPU (None) or on a CUDA or ROCm GPU."""
    if not tensors or not tensors[0].is_cuda:
        return None
    index = tensors[0].get_device()
    if any(tensor.get_device() != index for tensor in tensors):
        devices = ", ".join(sorted({str(tensor.device) for tensor in tensors}))
        raise ValueError(f"the tensors of one operation must share a device, but are on {devices}")
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError("a collective cannot be captured in a CUDA graph: call it outside")
    return (
        _ROCM if torch.version.hip else _CUDA,
        index,
        torch.cuda.current_stream(index).cuda_stream,
    )


def within_reach(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself, or a copy on the CPU where the runtime cannot reach its device."""
    if tensor.is_cpu or tensor.is_cuda:
        return tensor
    if tensor.is_meta:
        raise ValueError("a tensor on the meta device has no values to send")
    _say_once(tensor.device.type)
    return tensor.cpu()


def bring_back(result: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Undoes `within_reach` for the result of an operation on `like`."""
    return result if like.is_cpu or like.is_cuda else like.new_empty(result.shape).copy_(result)


@functools.cache
def _say_once(device_type: str) -> None:
    if rank() == 0:
        logging.getLogger("hvdrun").warning(
            "hvdrun: warning: %s tensors go through host memory, because hvdrun has no collective "
            "library for that device",
            device_type,
        )
