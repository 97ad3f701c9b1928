"""Results on a GPU whose shape is not their input's. They come from PyTorch's allocator."""

import functools
from collections.abc import Sequence

import torch

from hvdrun import _core
from hvdrun.common import job
from hvdrun.common.operation import Operation
from hvdrun.torch import devices


def own_shares(operation: Operation, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor] | None:
    """Empty results for a reducescatter, or None if the runtime is going to refuse it."""
    if operation.process_set_id is None or not all(tensor.dim() for tensor in tensors):
        return None
    try:
        members = _core.process_set_ranks(operation.process_set_id)
        index = members.index(job.current().rank)
    except ValueError:
        return None
    results = []
    for tensor in tensors:
        rows, left_over = divmod(tensor.shape[0], len(members))
        results.append(tensor.new_empty((rows + (index < left_over), *tensor.shape[1:])))
    return results


@functools.cache
def _idle_stream(device_index: int) -> torch.cuda.Stream:
    """We run nothing in it, so the blocks in its pool of memory are not in use."""
    return torch.cuda.Stream(device_index)


class LateResults:
    """Allocates results once the ranks have agreed on their shapes, on a thread of the runtime.

    Unless the program waits for them, its stream has moved on by then, and the operation would have
    to wait for that later work before it could write to the stream's memory.
    """

    __slots__ = ("_is_awaited", "_likes", "stream", "tensors")

    def __init__(self, likes: Sequence[torch.Tensor], device_index: int, is_awaited: bool) -> None:
        self._likes, self._is_awaited = likes, is_awaited
        self.stream = (devices.current_stream if is_awaited else _idle_stream)(device_index)
        self.tensors: list[torch.Tensor] = []

    def __call__(self, index: int, shape: list[int]) -> int:
        """Returns the address. The runtime asks for the results in order."""
        # Leaving torch.cuda.stream() would select this thread's former device, and so make a
        # context on GPU 0.
        before = devices.current_stream(self._likes[index].get_device())
        torch.cuda.set_stream(self.stream)
        try:
            self.tensors.append(self._likes[index].new_empty(shape))
        finally:
            torch.cuda.set_stream(before)
        if not self._is_awaited:
            self.stream.synchronize()  # PyTorch has 32 streams, and may have given it out again.
        address: int = self.tensors[-1].data_ptr()
        return address
