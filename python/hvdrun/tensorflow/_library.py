"""Loads the native ops and the XLA handlers into TensorFlow."""

import ctypes

import tensorflow as tf

from hvdrun import _core
from hvdrun.common import xla

_path = xla.library_path("tensorflow")
ops = tf.load_op_library(_path)


def _error(name: str, *arguments: object) -> str:
    function = ctypes.CDLL(_path)[f"hvdrun_tensorflow_{name}"]
    function.restype = ctypes.c_char_p
    message = function(*arguments).decode()
    return message and f"{message}\n  This is TensorFlow {tf.__version__}."


def add_gpu_kernels(device_type: str, vendor: int, find_stream: object = None) -> None:
    """The arguments are described in python/xla/tf_register.cc."""
    if error := _error("add_gpu_kernels", device_type.encode(), vendor, find_stream):
        raise ImportError(error)


if _error("ops_error"):
    raise ImportError(_error("ops_error"))

# Without the handlers, everything but compiling still works.
xla_error = _error("xla_error")

if tf.test.is_built_with_rocm():
    add_gpu_kernels("GPU", _core.DEVICES["ROCm"])
elif tf.test.is_built_with_cuda():
    add_gpu_kernels("GPU", _core.DEVICES["CUDA"])


def set_host_function(function: object) -> None:
    """Takes a ctypes function, which must outlive every graph."""
    ctypes.CDLL(_path).hvdrun_xla_set_host_function(function)


def raise_from_signal_handler() -> None:
    """Raises the exception with which a signal handler has cancelled an eager op, if one has."""
    function = ctypes.PyDLL(_path).hvdrun_raise_from_signal_handler
    function.restype = None
    function()
