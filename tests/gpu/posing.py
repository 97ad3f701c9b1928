"""Makes CPU tensors pose as those of a GPU, so that hvdrun.torch runs on the doubles.

PyTorch computes on the host here, so each of its operations first waits for the current stream, and
for nothing else, as a kernel in that stream would. The tensors' memory comes from a double of
PyTorch's caching allocator.
"""

import contextlib
import ctypes
import functools
import threading

import torch
from hvdrun.torch import transfer
from torch.utils._pytree import tree_leaves

from tests.gpu import double
from tests.gpu.posing_allocator import CachingAllocator

_DLPACK_CUDA = 2
_capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
_capsule_pointer.restype = ctypes.c_void_p
_capsule_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
_as_plain_tensors = torch._C.DisableTorchFunctionSubclass
_of_thread = threading.local()

allocator = CachingAllocator()


class Stream(double.Stream):
    @property
    def cuda_stream(self):
        return self.handle.value

    def wait_stream(self, other):
        event, runtime = ctypes.c_void_p(), double.runtime
        assert runtime.cudaSetDevice(other.device) == 0
        assert runtime.cudaEventCreateWithFlags(ctypes.byref(event), 2) == 0
        assert runtime.cudaEventRecord(event, other.handle) == 0
        assert runtime.cudaStreamWaitEvent(self.handle, event, 0) == 0


_default_stream = functools.cache(Stream)


def current_stream(_index=None):
    """As in PyTorch, each thread has its own, and begins with the default stream."""
    return getattr(_of_thread, "stream", None) or _default_stream()


def set_stream(stream):
    _of_thread.stream = stream


@contextlib.contextmanager
def use_stream(stream):
    before = current_stream()
    set_stream(stream)
    try:
        yield
    finally:
        set_stream(before)


class OtherDeviceTensor(torch.Tensor):
    """Of a device that the runtime cannot reach, such as Intel's XPU."""

    is_cpu = False

    def cpu(self):
        with _as_plain_tensors():
            return self.clone()


def _place_on_gpu(tensor, *, has_values=True):
    with _as_plain_tensors():
        if tensor.layout == torch.strided:
            allocator.adopt(tensor, current_stream(), has_values=has_values)


class GpuTensor(OtherDeviceTensor):
    is_cuda = True
    _ALLOCATIONS = frozenset({"empty_like", "new_empty"})
    _NO_KERNEL = _ALLOCATIONS | {
        *("__get__", "__hash__", "data_ptr", "detach", "dim", "element_size", "numel", "permute"),
        *("is_conj", "is_contiguous", "is_inference", "is_neg", "stride"),
    }

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = function.__name__
        if name not in cls._NO_KERNEL:
            current_stream().synchronize()
        result = super().__torch_function__(function, types, args, kwargs)
        if name in cls._ALLOCATIONS:
            _place_on_gpu(result, has_values=False)
        elif name not in cls._NO_KERNEL:
            for leaf in tree_leaves(result):
                if isinstance(leaf, GpuTensor):
                    _place_on_gpu(leaf)
        return result

    def cpu(self):
        current_stream().synchronize()
        return super().cpu()

    def __deepcopy__(self, _memo):
        return self.detach().clone().requires_grad_(self.requires_grad)

    def backward(self, *args, **options):
        """Inside `__torch_function__`, the hooks' operations would not count as the GPU's."""
        torch.Tensor.backward(self.as_subclass(torch.Tensor), *args, **options)

    @property
    def grad(self):
        with _as_plain_tensors():
            grad = torch.Tensor.grad.__get__(self)
        if type(grad) is torch.Tensor:  # Autograd has made it.
            grad.__class__ = GpuTensor
            _place_on_gpu(grad)
        return grad

    @grad.setter
    def grad(self, value):
        with _as_plain_tensors():
            torch.Tensor.grad.__set__(self, value)

    def get_device(self):
        return current_stream().device

    def record_stream(self, stream):
        with _as_plain_tensors():
            allocator.record_stream(self, stream)


def _to_dlpack(tensor):
    if not isinstance(tensor, OtherDeviceTensor):
        return torch.utils.dlpack.to_dlpack(tensor)
    assert tensor.is_cuda, "the runtime was given memory that it cannot reach"
    _place_on_gpu(tensor)
    capsule = torch.utils.dlpack.to_dlpack(tensor)
    ctypes.c_int32.from_address(_capsule_pointer(capsule, b"dltensor") + 8).value = _DLPACK_CUDA
    return capsule


transfer.to_dlpack = _to_dlpack
torch.cuda.current_stream, torch.cuda.set_stream = current_stream, set_stream
torch.cuda.Stream = Stream
torch._C._cuda_getCurrentRawStream = lambda _index: current_stream().cuda_stream
torch.cuda.is_current_stream_capturing = lambda: False


def to_gpu(tensor):
    copy = tensor.clone()
    copy.__class__ = GpuTensor
    _place_on_gpu(copy)
    return copy


def copy_late(target, source):
    """Copies in the current stream, after a while, and returns at once."""
    with _as_plain_tensors():
        current_stream().sleep(100)
        current_stream().copy(target.numpy(), source.numpy())
