"""Tensors that are not on the CPU."""

import functools
import logging
from collections.abc import Iterable
from typing import Any

import torch

from hvdrun import _core
from hvdrun.common.basics import rank

_GPU = _core.DEVICES["ROCm" if torch.version.hip else "CUDA"]

# The hvdrun_device, its index, and the stream that produces a tensor.
Place = tuple[int, int, int]

_streams: dict[tuple[int, int], torch.cuda.Stream] = {}


def current_stream(index: int) -> torch.cuda.Stream:
    """torch.cuda.current_stream, which takes microseconds since it makes a new object each time."""
    key = index, torch._C._cuda_getCurrentRawStream(index)
    if key not in _streams:
        _streams[key] = torch.cuda.current_stream(index)
    return _streams[key]


def stream_of(tensor: torch.Tensor) -> Any:
    """The current stream of the tensor's device, or None if that has no streams."""
    if tensor.is_cpu:
        return None
    if tensor.is_cuda:
        return current_stream(tensor.get_device())
    module: Any = getattr(torch, tensor.device.type, None)
    return module.current_stream(tensor.device) if hasattr(module, "current_stream") else None


def wait_for(streams: Iterable[Any], tensor: torch.Tensor) -> None:
    """Makes the current stream of the tensor's device wait for the work now in `streams`."""
    if (current := stream_of(tensor)) is not None:
        for stream in streams:
            if stream != current:
                current.wait_stream(stream)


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
    return _GPU, index, torch._C._cuda_getCurrentRawStream(index)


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
