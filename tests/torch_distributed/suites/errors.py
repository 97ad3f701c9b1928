"""Mismatches and timeouts raise on every rank, and the group stays usable."""

import contextlib
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

from tests.torch_distributed.suites.world import fails, start

RANK, SIZE, GLOO = start()
LAST = SIZE - 1
SUM, MAX = dist.ReduceOp.SUM, dist.ReduceOp.MAX
SHORT = timedelta(seconds=0.3)


def assert_usable(group=None):
    dist.all_reduce(one := torch.ones(1), group=group)
    assert one == SIZE


def case_different_calls_are_named_with_their_lines():
    first = sys._getframe().f_lineno
    lines = ["rank 0", f"called barrier, at {__file__}:{first + 4}", f"{__file__}:{first + 6}"]
    with fails("the ranks disagree on the call: barrier from rank 0", "all_reduce from", *lines):
        if RANK == 0:
            dist.barrier()
        else:
            dist.all_reduce(torch.ones(1))
    assert_usable()


def case_every_difference_is_found():
    odd = RANK == LAST
    ones, lists = torch.ones(2 + odd), [torch.ones(2 + odd)] * SIZE
    for words, call in [
        ("shape: [2] from", lambda: dist.all_reduce(ones)),
        ("shape: [2, 3] from", lambda: dist.all_reduce(torch.ones((3, 2) if odd else (2, 3)))),
        ("type: float32", lambda: dist.broadcast(torch.ones(2).to(int if odd else None), 0)),
        (
            "reduction",
            lambda: dist.all_reduce(torch.ones(2), MAX if odd else SUM),
        ),
        ("call: broadcast with root 0", lambda: dist.broadcast(torch.ones(2), int(odd))),
        ("call: reduce with root 0", lambda: dist.reduce(torch.ones(2), int(odd))),
        ("shape", lambda: dist.all_gather_single(torch.cat(lists), ones)),
        ("shape", lambda: dist.all_gather(lists, ones)),
        ("shape", lambda: dist.reduce_scatter(ones, lists)),
        ("sends 3 elements to rank 0", lambda: dist.gather(ones, None if RANK else lists)),
        ("which expects 3", lambda: dist.scatter(ones, None if RANK else lists)),
        ("sends 3 elements", lambda: dist.all_to_all_single(torch.cat(lists), torch.cat(lists))),
    ]:
        with fails(words, "errors.py:"):
            call()
    assert_usable()


def case_a_send_must_fit_its_receive():
    if RANK < 2:
        with fails("sends float32 [2]", "expects float32 [3]", "called recv from rank 0, at"):
            dist.recv(torch.ones(3), 0) if RANK else dist.send(torch.ones(2), 1)


def case_a_send_that_nothing_waits_for_must_fit_too():
    if RANK < 2:
        dist.irecv(torch.ones(3), 0) if RANK else dist.isend(torch.ones(2), 1)
    with fails("sends float32 [2]") if RANK < 2 else contextlib.nullcontext():
        dist.barrier()
    group = dist.new_group()
    dist.irecv(torch.ones(1), group=group)  # One that is left open is no fault.
    dist.destroy_process_group(group)


def case_an_exit_with_0_does_not_hide_a_failure():
    group = dist.new_group()
    dist.all_reduce(torch.ones(1 + RANK), group=group, async_op=True)
    with fails("the ranks disagree on the shape"):
        try:
            sys.exit(0)
        finally:
            dist.destroy_process_group(group)


def case_a_failure_reaches_the_program_however_it_asks():
    def poll(work):
        while not work.is_completed():
            time.sleep(0.001)

    for ask in (
        dist.Work.wait,
        poll,
        lambda work: work.get_future().wait(),
        lambda _: dist.barrier(),
        lambda _: poll(dist.barrier(async_op=True)),
    ):
        work = dist.all_reduce(torch.ones(1 + RANK), async_op=True)
        assert work.get_future_result().wait() != 0
        with fails("the ranks disagree on the shape"):
            ask(work)
    group = dist.new_group()
    dist.all_reduce(torch.ones(1 + RANK), group=group, async_op=True)
    with fails("the ranks disagree on the shape"):
        dist.destroy_process_group(group)
    dist.barrier()


def case_a_program_that_has_caught_one_failure_can_clean_up():
    group = dist.new_group()
    works = [dist.all_reduce(torch.ones(1 + RANK), group=group, async_op=True) for _ in range(3)]
    with fails("the ranks disagree on the shape"):
        works[0].wait()
    dist.destroy_process_group(group)
    with fails("the ranks disagree on the shape"):
        works[2].wait()


def case_ddp_raises_a_mismatch():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    with fails("the ranks disagree on the call"):
        dist.barrier() if RANK == LAST else loss.backward()


def case_bad_arguments_are_refused_on_their_rank_alone():
    if RANK == 0:
        for words, call in [
            ("output must have", lambda: dist.all_gather_single(torch.ones(1), torch.ones(1))),
            ("one type", lambda: dist.all_gather_single(torch.ones(SIZE), torch.ones(1).int())),
            ("input must have", lambda: dist.reduce_scatter_single(torch.ones(2), torch.ones(1))),
            ("do not split", lambda: dist.all_to_all_single(torch.ones(1), torch.ones(1))),
            ("integers and bools", lambda: dist.all_reduce(torch.ones(1), dist.ReduceOp.BOR)),
            ("only be summed", lambda: dist.all_reduce(torch.ones(1).to_sparse(), MAX)),
            ("no rank 99", lambda: dist.broadcast(torch.ones(1), 99)),
        ]:
            with fails(words):
                call()
    assert_usable()


def case_a_timeout_names_the_late_rank_and_fails_there_too():
    group = dist.new_group(timeout=SHORT)
    for call in (
        lambda: dist.all_reduce(torch.ones(1), group=group),
        lambda: dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future().wait(),
        lambda: dist.monitored_barrier(timeout=SHORT),
    ):
        if RANK == LAST:
            dist.barrier(GLOO)
        with fails("timed out after 0.3 s, waiting for rank", f"{LAST} on ", "errors.py:"):
            call()
        if RANK != LAST:
            dist.barrier(GLOO)
    dist.set_timeout(timedelta(minutes=1), group)
    assert_usable(group)


def case_a_timeout_of_zero_is_not_endless():
    if RANK == LAST:
        dist.barrier(GLOO)
    with fails("timed out after 0.001 s"):
        dist.monitored_barrier(timeout=timedelta(0))
    if RANK != LAST:
        dist.barrier(GLOO)


def case_a_wait_that_times_out_can_be_taken_up_again():
    tensor = torch.ones(1)
    if RANK != LAST:
        work = dist.all_reduce(tensor, async_op=True)
        with fails("the wait for all_reduce timed out after 0.3 s"):
            work.wait(SHORT)
        assert not work.is_completed()
    dist.barrier(GLOO)
    work = dist.all_reduce(tensor, async_op=True) if RANK == LAST else work
    assert work.wait() and tensor == SIZE


def case_a_receive_times_out_only_in_a_wait():
    group = dist.new_group(timeout=SHORT)
    if RANK == 0:
        work = dist.irecv(tensor := torch.zeros(1), 1, group)
        with fails("the wait for recv from rank 1 timed out after 0.3 s"):
            work.wait()
        with fails("an earlier one with tag 0 has timed out", "Use irecv"):
            dist.recv(torch.zeros(1), None, group)
    dist.barrier()
    if RANK == 0:
        assert work.wait(timedelta(minutes=1)) and tensor == 7
        assert dist.irecv(tensor, 1, group).wait(timedelta(minutes=1)) and tensor == 8
    elif RANK == 1:
        for value in (7.0, 8.0):
            dist.isend(torch.full((1,), value), 0, group).wait(timedelta(minutes=1))
