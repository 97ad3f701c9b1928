"""What tests.gpu.posing offers, on a real GPU."""

import hvdrun.torch as hvd
import torch

Stream = torch.cuda.Stream
current_stream = torch.cuda.current_stream
set_stream = torch.cuda.set_stream
use_stream = torch.cuda.stream


def to_gpu(tensor):
    torch.cuda.set_device(hvd.local_rank() % torch.cuda.device_count())
    return tensor.cuda()


def copy_late(target, source):
    torch.cuda._sleep(200_000_000)
    target.copy_(source)
