"""Inside a rank: the GPU runtime's double, and operations on arrays that pass for its memory."""

import ctypes
import os

import hvdrun.numpy as hvd
import numpy as np
from hvdrun import _core
from hvdrun.common.operation import KEEPS_SHAPE, Operation

CUDA, ROCM = 1, 2
TYPES = ["uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"]
TYPES += ["bool", "bfloat16", "complex64", "complex128", "uint32", "uint64"]

runtime = ctypes.CDLL(os.environ["DOUBLE_RUNTIME"])
runtime.double_memory_in_use.restype = ctypes.c_size_t


def count(call):
    return runtime.double_call_count(call.encode())


def inject(call, error, times=1):
    runtime.double_inject(call.encode(), error, times)


def own_vendor():
    """GPU_VENDORS has a name for each rank, in turn."""
    names = os.environ.get("GPU_VENDORS", "cuda").split(",")
    return {"cuda": CUDA, "rocm": ROCM}[names[hvd.rank() % len(names)]]


def own_device():
    return 0 if os.environ.get("GPU_SHARED") else hvd.local_rank()


class Stream:
    """A framework's stream."""

    def __init__(self, device=None):
        self.device = own_device() if device is None else device
        self.handle = ctypes.c_void_p()
        assert runtime.cudaSetDevice(self.device) == 0
        assert runtime.cudaStreamCreateWithPriority(ctypes.byref(self.handle), 1, 0) == 0

    def sleep(self, milliseconds):
        runtime.double_stream_sleep(self.handle, milliseconds)

    def hold(self):
        """Stops the stream until `runtime.double_release_streams()`."""
        runtime.double_stream_hold(self.handle)

    def copy(self, target, source):
        """`source` is an array or an address. Both must last until the stream has done it."""
        address = source if isinstance(source, int) else source.ctypes.data
        pointers = ctypes.c_void_p(target.ctypes.data), ctypes.c_void_p(address)
        assert runtime.cudaSetDevice(self.device) == 0
        size = ctypes.c_size_t(target.nbytes)
        assert runtime.cudaMemcpyAsync(*pointers, size, 4, self.handle) == 0

    def synchronize(self):
        runtime.cudaStreamSynchronize(self.handle)


_streams = {}


def usual_stream():
    device = own_device()
    if device not in _streams:
        _streams[device] = Stream(device)
    return _streams[device]


def _export(arrays):
    return tuple((array.__array_struct__, TYPES.index(array.dtype.name)) for array in arrays)


class Started:
    """An operation on the GPU. `fields` are those of Operation."""

    def __init__(self, kind, arrays, *, in_place=False, stream=None, **fields):
        self.stream = stream or usual_stream()
        self.types = [array.dtype for array in arrays]
        inputs = _export(arrays)
        outputs = inputs if in_place else None
        if kind in KEEPS_SHAPE and not in_place:
            outputs = _export([np.full_like(array, 99) for array in arrays])
        self.keep = inputs, outputs
        place = own_vendor(), self.stream.device, self.stream.handle.value
        self.request = _core.submit(Operation(kind, **fields), inputs, outputs, place)

    def enqueue_read(self, stream):
        """Arrays that `stream` fills with the results. It waits for nothing but those."""
        self.request.stream_wait(stream.handle.value)
        results = []
        for index, dtype in enumerate(self.types):
            address, shape = self.request.result(index)
            results.append(np.empty(shape, dtype))
            stream.copy(results[-1], address)
        return results

    def results(self):
        results = self.enqueue_read(self.stream)
        self.stream.synchronize()
        return results


def run(kind, arrays, **options):
    return Started(kind, arrays, **options).results()
