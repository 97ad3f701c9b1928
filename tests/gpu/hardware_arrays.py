"""What tests.gpu.double offers for operations on NumPy arrays, on a real GPU.

Each array is copied to the GPU, and the runtime gets an array that points at the copy.
"""

import types

import hvdrun.numpy as hvd
import numpy as np
import torch
from hvdrun import _core
from hvdrun.common.operation import KEEPS_SHAPE, Operation

TYPES = list(_core.DTYPES)
_VENDOR = _core.DEVICES["ROCm" if torch.version.hip else "CUDA"]
_ALIGNMENT = 256


def own_device():
    return hvd.local_rank() % torch.cuda.device_count()


def Stream(device):
    return torch.cuda.Stream(device % torch.cuda.device_count())


def _bytes_of(array):
    return torch.from_numpy(array.reshape(-1).view(np.uint8))


def _copy_to(device, array):
    """The copy is as badly aligned as the array, which tests the kernels' narrow accesses."""
    offset = array.ctypes.data % _ALIGNMENT
    room = torch.empty(offset + array.nbytes, dtype=torch.uint8, device=device)
    return room[offset:].copy_(_bytes_of(array)) if array.size else room[offset:]


def _export(arrays, copies):
    def pointing_at(array, copy):
        interface = {"version": 3, "shape": array.shape, "typestr": f"|V{array.itemsize}"}
        interface["data"] = (copy.data_ptr(), False)
        view = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=copy))
        return view.view(array.dtype) if array.size else array

    return tuple(
        (pointing_at(array, copy).__array_struct__, _core.DTYPES[array.dtype.name])
        for array, copy in zip(arrays, copies, strict=True)
    )


def _read(address, shape, dtype):
    result = np.empty(shape, dtype)
    if result.size:
        interface = {"version": 2, "shape": (result.nbytes,), "typestr": "|u1"}
        interface["data"] = (address, False)
        on_gpu = torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__=interface))
        _bytes_of(result).copy_(on_gpu)
    return result


class Started:
    """An operation on the GPU. `fields` are those of Operation."""

    def __init__(self, kind, arrays, *, in_place=False, stream=None, **fields):
        self.stream, self.arrays = stream or torch.cuda.current_stream(own_device()), arrays
        device = self.stream.device
        with torch.cuda.stream(self.stream):
            self.copies = [_copy_to(device, array) for array in arrays]
            inputs = _export(arrays, self.copies)
            outputs = inputs if in_place else None
            if kind in KEEPS_SHAPE and not in_place:
                outputs = _export(arrays, [torch.full_like(copy, 99) for copy in self.copies])
        self.keep = inputs, outputs
        place = _VENDOR, device.index, self.stream.cuda_stream
        self.request = _core.submit(Operation(kind, **fields), inputs, outputs, place)

    def results(self):
        """Also copies the inputs back, so that a case sees what has happened to them."""
        self.request.stream_wait(self.stream.cuda_stream)
        with torch.cuda.stream(self.stream):
            for array, copy in zip(self.arrays, self.copies, strict=True):
                if array.size:
                    _bytes_of(array).copy_(copy)
            return [_read(*self.request.result(i), a.dtype) for i, a in enumerate(self.arrays)]


def run(kind, arrays, **options):
    return Started(kind, arrays, **options).results()
