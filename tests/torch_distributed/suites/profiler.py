"""Operations and waits show in torch.profiler, for the back end and for hvd."""

import time

import hvdrun.torch as hvd
import torch
import torch.distributed as dist

from tests.torch_distributed.suites.world import start

RANK, SIZE, GLOO = start()
DELAY_SECONDS = 0.2


def longest_ranges(call):
    """On rank 0, the others begin only after it has profiled for a while."""
    with torch.profiler.profile() as profile:
        dist.barrier(GLOO)
        if RANK:
            time.sleep(2 * DELAY_SECONDS)
        call()
    ours = [event for event in profile.events() if event.name.startswith("hvdrun::")]
    ours.sort(key=lambda event: event.time_range.elapsed_us())
    return {event.name[8:]: event.time_range.elapsed_us() / 1e6 for event in ours}


def assert_shown(call, *titles):
    """The last of `titles` holds the time for which rank 0 waits."""
    ranges = longest_ranges(call)
    assert set(titles) <= set(ranges), ranges
    assert RANK or ranges[titles[-1]] > DELAY_SECONDS / 10, ranges


def case_calls_of_hvd():
    one = torch.ones(1)
    assert_shown(lambda: hvd.allreduce(one, name="loss"), "allreduce.loss")
    assert_shown(hvd.barrier, "barrier")
    later = lambda: hvd.synchronize(hvd.allgather_async(one))  # noqa: E731
    assert_shown(later, "start allgather", "wait for allgather")


def case_a_step_of_hvds_optimizer():
    model = torch.nn.Linear(2, 2)
    hvd.broadcast_parameters(model.state_dict(), 0)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.1))

    def step():
        model(torch.ones(2)).sum().backward()
        optimizer.step()

    assert max(longest_ranges(step).values()) > (0 if RANK else DELAY_SECONDS / 10)


def case_calls_of_the_back_end():
    one = torch.ones(1)
    assert_shown(lambda: dist.all_reduce(one), "all_reduce")
    later = lambda: dist.broadcast(one, 1, async_op=True).wait()  # noqa: E731
    assert_shown(later, "start broadcast with root 1", "wait for broadcast with root 1")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    assert_shown(model(torch.ones(2)).sum().backward, "start all_reduce", "all_reduce")
