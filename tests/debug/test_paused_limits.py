"""Stall limits pause while a rank is at a breakpoint, and count again afterwards."""

import re

import pytest

from tests.debug.prompts import debug, line_of

LIMITS = ("--stall-check-warning-time-seconds", 2, "--stall-check-shutdown-time-seconds", 3)
# Longer than the limit and the heartbeats that it takes to act on it.
LINGER = "!time.sleep(6)"


def messages(text):
    """What hvdrun has said, in the launcher or in a rank, but for the news of a breakpoint."""
    return [line for line in re.findall(r"hvdrun: (.*)", text) if " has stopped at " not in line]


def test_the_launchers_limits(local):
    body = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.all_reduce(torch.ones(1))
        if rank == 1:
            breakpoint()
        dist.all_reduce(torch.ones(1))
        if rank == 1:
            print("resumed")
            time.sleep(1000)
        dist.all_reduce(torch.ones(1))
    """
    user = debug(local, body, "-np", 2, *LIMITS)
    user.ask(LINGER)
    assert messages(user.text) == []
    user.enter("c")
    text = user.finish(1)
    assert "<stdout>:resumed" in text
    assert f"train.py:{line_of(local, 'sleep(1000)')}" in text


@pytest.mark.parametrize("stopped", [1, pytest.param(0, marks=pytest.mark.full)])
@pytest.mark.cluster
def test_the_runtimes_limits_on_every_host(remote, stopped):
    body = f"""
        import numpy, hvdrun.numpy as hvd
        hvd.init()
        hvd.allreduce(numpy.ones(100_000), name="first")
        if rank == {stopped}:
            breakpoint()
        print("sum", hvd.allreduce(numpy.ones(100_000), name="second", op=hvd.Sum)[0])
        if rank == {stopped}:
            time.sleep(1000)
        hvd.allreduce(numpy.ones(1), name="third")
    """
    user = debug(remote, body, *remote.two, *LIMITS, env={"HVDRUN_PEER_TIMEOUT": "5"})
    user.ask(LINGER)
    assert messages(user.text) == []
    user.enter("c")
    text = user.finish(1)
    assert text.count("<stdout>:sum 2.0") == 2
    assert re.search(r"stalled for over 3 s:\n.*third", text)


@pytest.mark.full
@pytest.mark.parametrize("place", ["before init", "at exit"])
def test_the_runtimes_waits_outside_operations(local, place):
    body = f"""
        import hvdrun.numpy as hvd
        def stop(place):
            if rank == 1 and place == {place!r}:
                breakpoint()
        stop("before init")
        hvd.init()
        stop("at exit")
    """
    user = debug(local, body, "-np", 2, *LIMITS)
    user.ask(LINGER)
    user.enter("c")
    assert [line for line in messages(user.finish()) if "warning" not in line] == []


@pytest.mark.full
def test_an_elastic_job_keeps_a_stopped_worker_when_another_is_lost(local):
    body = """
        import numpy, hvdrun.numpy as hvd
        hvd.init()

        @hvd.elastic.run
        def train(state):
            while state.step < 3:
                if state.step == 1 and hvd.size() == 3 and rank == 1:
                    breakpoint()
                if state.step == 1 and rank == 2:
                    wait_for("go")
                    os._exit(1)
                hvd.allreduce(numpy.ones(1), name="step")
                state.step += 1
                state.commit()

        train(hvd.elastic.ObjectState(step=0))
        print("ended as one of", hvd.size())
    """
    user = debug(local, body, "-np", 3, "--min-np", 1, "-H", "localhost:3", *LIMITS)
    user.rank()
    (local.folder / "go").touch()
    user.ask("!time.sleep(20)")
    user.enter("c")
    assert len(re.findall(r"<stdout>:ended as one of [23]", user.finish())) >= 2
