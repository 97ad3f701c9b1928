"""Loads the native ops and the XLA handlers into TensorFlow."""

import ctypes

import tensorflow as tf

from hvdrun.common import xla

_path = xla.library_path("tensorflow")
ops = tf.load_op_library(_path)


def _error(part: str) -> str:
    function = ctypes.CDLL(_path)[f"hvdrun_tensorflow_{part}_error"]
    function.restype = ctypes.c_char_p
    message = function().decode()
    return message and f"{message}\n  This is TensorFlow {tf.__version__}."


if _error("ops"):
    raise ImportError(_error("ops"))

# Without the handlers, everything but compiling still works.
xla_error = _error("xla")
# Without those for GPUs, uncompiled collectives go through host memory.
gpu_error = xla_error or _error("gpu")


def set_host_function(function: object) -> None:
    """Takes a ctypes function, which must outlive every graph."""
    ctypes.CDLL(_path).hvdrun_xla_set_host_function(function)


def raise_from_signal_handler() -> None:
    """Raises the exception with which a signal handler has cancelled an eager op, if one has."""
    function = ctypes.PyDLL(_path).hvdrun_raise_from_signal_handler
    function.restype = None
    function()
