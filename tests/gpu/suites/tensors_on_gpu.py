"""Listed before suites that were written for the CPU, it puts their tensors and models on the GPU.

The tensors that hvdrun makes for itself stay where hvdrun puts them. torch.set_default_device would
move those too, and so hide a CPU tensor that hvdrun mixes with a GPU's.
"""

import functools
import sys

import hvdrun.torch as hvd
import torch

FACTORIES = ["arange", "empty", "eye", "from_numpy", "full", "linspace", "ones", "tensor", "zeros"]
FACTORIES += ["rand", "randint", "randn"]


def is_called_by_a_test():
    """A test also makes tensors through the constructors of modules and parameters."""
    frame = sys._getframe(2)
    while frame.f_code.co_name in ("__init__", "__new__"):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").startswith("tests.")


def on_gpu(factory):
    @functools.wraps(factory)
    def make(*arguments, **options):
        tensor = factory(*arguments, **options)
        if options.get("device") is not None or not is_called_by_a_test():
            return tensor
        return tensor.detach().cuda().requires_grad_(tensor.requires_grad)

    return make


hvd.init()
torch.cuda.set_device(hvd.local_rank() % torch.cuda.device_count())
for name in FACTORIES:
    setattr(torch, name, on_gpu(getattr(torch, name)))


def case_tests_get_gpu_tensors():
    assert torch.ones(1).is_cuda and torch.nn.Linear(1, 1).weight.is_cuda
