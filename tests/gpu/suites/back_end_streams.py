"""The back end for torch.distributed with tensors on a GPU, in a stream of the program's own.

The cases call the layer below PyTorch's `Backend` class, so they also run on a PyTorch that is too
old for the back end as a whole.
"""

import functools
import os
import time
from datetime import timedelta
from types import SimpleNamespace

import hvdrun.torch as hvd
import torch
import torch.distributed as dist
from hvdrun.torch_distributed import exchanges, reductions
from hvdrun.torch_distributed.context import Context
from hvdrun.torch_distributed.group import Group

from tests.gpu.programs.device import gpu

TIMEOUT = timedelta(seconds=30)
ASYNC = SimpleNamespace(asyncOp=True, timeout=TIMEOUT)


@functools.cache
def world():
    store = dist.FileStore(os.path.join(os.environ["SUITE_FOLDER"], "store"), hvd.size())
    context = Context(store, hvd.rank(), hvd.size(), TIMEOUT, is_one_launch=True)
    return Group(context, range(hvd.size()), hvd.rank(), "", TIMEOUT)


def filled(value, count=1000):
    return gpu.to_gpu(torch.full([count], float(value)))


def in_own_stream(case):
    @functools.wraps(case)
    def run():
        group, output, zeros = world(), filled(7), filled(0)
        gpu.copy_late(output, zeros)  # Loading a kernel waits for all streams, so do that first.
        gpu.current_stream().synchronize()
        with gpu.use_stream(gpu.Stream()):
            case(group, output, zeros)

    return run


def check_after_waiting(work, output, expected):
    """The runtime's thread has long written the result when the program asks for it."""
    time.sleep(0.05)
    work.wait()
    assert output.unique().tolist() == [expected], output


@in_own_stream
def case_a_sum_reads_its_input_after_earlier_work(group, output, _zeros):
    gpu.copy_late(output, filled(1))
    plan = reductions.allreduce(group, "all_reduce", [output], dist.ReduceOp.SUM)
    check_after_waiting(group.start(plan, ASYNC, [output]), output, group.size)


@in_own_stream
def case_a_broadcast_writes_its_output_after_earlier_work(group, output, zeros):
    if group.rank == 0:
        output.fill_(5)
    else:
        gpu.copy_late(output, zeros)
    plan = exchanges.broadcast(group, [output], 0, 0)
    check_after_waiting(group.start(plan, ASYNC, [output]), output, 5)


@in_own_stream
def case_a_scatter_writes_its_output_after_earlier_work(group, output, zeros):
    inputs = [filled(10 + rank) for rank in range(group.size)]
    if group.rank != 0:
        gpu.copy_late(output, zeros)
    plan = exchanges.scatter(group, output, inputs, 0)
    check_after_waiting(group.start(plan, ASYNC, [output]), output, 10 + group.rank)


@in_own_stream
def case_a_receive_writes_its_output_after_earlier_work(group, output, zeros):
    if group.rank == 0:
        group.start_pair(exchanges.send(output.fill_(3)), 1, 0, output).wait()
    elif group.rank == 1:
        gpu.copy_late(output, zeros)
        check_after_waiting(group.start_pair(exchanges.recv(output), 0, 0, output), output, 3)


@in_own_stream
def case_a_strided_output_is_complete_after_the_wait(group, output, _zeros):
    strided = output.fill_(group.rank + 1)[::2]
    plan = exchanges.broadcast(group, [strided], 0, 0)
    check_after_waiting(group.start(plan, ASYNC, [strided]), strided, 1)
