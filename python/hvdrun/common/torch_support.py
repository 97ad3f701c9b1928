"""What hvdrun.torch and the back end for torch.distributed share. It imports PyTorch."""

import torch

from hvdrun import _core


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether the tensor's memory holds just its values, in order, on the CPU."""
    try:
        return bool(
            tensor.is_cpu and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
        )
    except (AttributeError, RuntimeError):
        return False


def is_profiling() -> bool:
    return bool(torch.autograd.profiler._is_profiler_enabled)


def show_in_profiler() -> None:
    """Gives torch.profiler a range for each operation and each wait, while it records."""
    # The first has no Python frames, which torch.compile would try to trace. It is new in 2.2.
    make_range = getattr(torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function)
    _core.set_tracer(vars(torch.autograd.profiler), "_is_profiler_enabled", make_range)
