"""The back end of `torch.distributed.init_process_group("hvdrun")`.

PyTorch finds it through entry points. One of them runs in every `import torch`, so this module
imports nothing else until a group is made.

    backend      PyTorch's interface: checks arguments, and picks the operations
    reductions   allreduce and reduce-scatter, with what the runtime lacks: sparse and bitwise
    exchanges    the collectives that only move data
    tensors      dense copies of tensors that the runtime cannot use as they are
    group        numbers a group's calls, and submits them
    work         the handle and the future of an asynchronous call
    callbacks    the threads that complete futures
    profiling    shows futures in torch.profiler
    context      the runtime's connections, from the meeting to the exit
    meeting      how ranks find each other in PyTorch's store
    origin       whether one launch has started all ranks
    channels     how the group's secret travels beside the store
    untraced     keeps torch.compile out of all this
"""

import os
from typing import Any

NAME = "hvdrun"
# PyTorch 2.14 and 2.15 take a back end in Python, but never ask its work whether it has completed.
OLDEST_PYTORCH = "2.16"


def register() -> None:
    import torch
    import torch.distributed as dist

    # Parts of PyTorch put their tensors on any GPU type that a back end lists.
    devices = ["cpu", "cuda"] if torch.cuda.device_count() else ["cpu"]
    dist.Backend.register_backend(NAME, _create_backend, extended_api=True, devices=devices)
    # The runtime keeps a record of its own, and PyTorch's would slow down every call.
    if "TORCH_FR_BUFFER_SIZE" not in os.environ:
        vars(dist.distributed_c10d).get("_FR_SELF_RECORDING_BACKENDS", set()).add(NAME)


def register_in_old_pytorch() -> None:
    """A PyTorch that does not look for back ends would only say that the name is unknown."""
    import torch.distributed as dist

    if dist.is_available() and not hasattr(dist.Backend, "_ensure_backend_registered"):
        dist.Backend.register_backend(NAME, _create_backend, extended_api=True, devices=["cpu"])


def _create_backend(options: Any, _backend_options: object) -> Any:
    import torch

    if torch.__version__ < f"{OLDEST_PYTORCH}.0.dev0":
        raise RuntimeError(
            f'the back end "{NAME}" needs PyTorch {OLDEST_PYTORCH} or later, and this is '
            f'{torch.__version__}\n  Upgrade PyTorch, or use the back end "gloo".'
        )
    from hvdrun.torch_distributed.backend import create_backend

    return create_backend(options)
