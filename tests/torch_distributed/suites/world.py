"""The default group on our back end, and its twin on Gloo. The suite's worker uses hvd beside."""

import functools
import re

import pytest
import torch
import torch.distributed as dist


@functools.cache
def start():
    """Gives the rank, the size, and a group of all ranks on Gloo."""
    dist.init_process_group("hvdrun")
    return dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo")


def values(seed, shape, dtype=torch.float32):
    """Small whole numbers, with which every order of a reduction gives the same bits."""
    generator = torch.Generator().manual_seed(seed * 1000 + dist.get_rank())
    return torch.randint(0, 4, shape, generator=generator).to(dtype)


def assert_same(ours, expected, what=""):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, msg=lambda text: f"{what}: {text}")


def fails(*phrases):
    pattern = "(?s)" + ".*".join(map(re.escape, phrases))
    return pytest.raises(RuntimeError, match=pattern)
