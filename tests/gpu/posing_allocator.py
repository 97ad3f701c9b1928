"""A double of PyTorch's caching allocator, on the memory of the GPU runtime's double.

A freed block goes back at once to the pool of the stream that it was made in, and that stream
overwrites it with rubbish, as the block's next user would. `record_stream` delays both until the
other stream has done the work that it held when the block was freed.
"""

import collections
import ctypes
import threading
import weakref
from dataclasses import dataclass, field

import numpy as np
import torch

from tests.gpu import double

_SET = np.ones(1, np.uint8)


@dataclass(eq=False)
class _Block:
    memory: np.ndarray
    stream: double.Stream
    other_streams: set[double.Stream] = field(default_factory=set)
    #: Each of these becomes 1 when a stream has done its work on the freed block.
    marks: list[np.ndarray] = field(default_factory=list)

    def mark(self, stream: double.Stream) -> None:
        self.marks.append(np.zeros(1, np.uint8))
        stream.copy(self.marks[-1], _SET)

    def is_idle(self) -> bool:
        return all(mark[0] for mark in self.marks)


class CachingAllocator:
    def __init__(self) -> None:
        #: How often it has called cudaMalloc.
        self.mallocs = 0
        self._lock = threading.RLock()
        self._in_use: dict[int, _Block] = {}
        self._delayed: list[_Block] = []
        self._pools: dict[tuple[double.Stream, int], list[_Block]] = collections.defaultdict(list)
        self._rubbish: dict[int, np.ndarray] = {}

    def adopt(self, tensor: torch.Tensor, stream: double.Stream, *, has_values: bool) -> None:
        """Moves a tensor's storage into a block of `stream`, unless it is in a block already."""
        storage = tensor.untyped_storage()
        size = storage.nbytes()
        if size == 0 or storage.data_ptr() in self._in_use:
            return
        with self._lock:
            # The host writes values at once, so it needs a block that the stream has finished with.
            block = self._take(1 << (size - 1).bit_length(), stream, must_be_idle=has_values)
            self._in_use[block.memory.ctypes.data] = block
        memory = block.memory[:size]
        weakref.finalize(memory, self._free, block).atexit = False
        if has_values:
            ctypes.memmove(memory.ctypes.data, storage.data_ptr(), size)
        storage._swap_data_ptr_(torch.from_numpy(memory).untyped_storage())

    def owns(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() in self._in_use

    def record_stream(self, tensor: torch.Tensor, stream: double.Stream) -> None:
        block = self._in_use.get(tensor.untyped_storage().data_ptr())
        if block is not None and stream is not block.stream:
            block.other_streams.add(stream)

    def empty_cache(self) -> None:
        with self._lock:
            pools, self._pools = self._pools, collections.defaultdict(list)
        for pool in pools.values():
            for block in pool:
                assert double.runtime.cudaFree(ctypes.c_void_p(block.memory.ctypes.data)) == 0

    def _take(self, size: int, stream: double.Stream, must_be_idle: bool) -> _Block:
        for block in [block for block in self._delayed if block.is_idle()]:
            self._delayed.remove(block)
            self._return_to_pool(block)
        pool = self._pools[stream, size]
        for block in reversed(pool):
            if not must_be_idle or block.is_idle():
                pool.remove(block)
                return block
        memory = self._malloc(size)
        if memory is None:
            self.empty_cache()
            memory = self._malloc(size)
        if memory is None:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes")
        return _Block(memory, stream)

    def _malloc(self, size: int) -> np.ndarray | None:
        self.mallocs += 1
        address = ctypes.c_void_p()
        if double.runtime.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(size)) != 0:
            return None
        return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), (size,))

    def _free(self, block: _Block) -> None:
        with self._lock:
            del self._in_use[block.memory.ctypes.data]
            block.marks = [mark for mark in block.marks if not mark[0]]
            if not block.other_streams:
                self._return_to_pool(block)
                return
            while block.other_streams:
                block.mark(block.other_streams.pop())
            self._delayed.append(block)

    def _return_to_pool(self, block: _Block) -> None:
        size = block.memory.size
        if size not in self._rubbish:
            self._rubbish[size] = np.full(size, 0x7B, np.uint8)
        block.stream.copy(block.memory, self._rubbish[size])
        block.mark(block.stream)
        self._pools[block.stream, size].append(block)
