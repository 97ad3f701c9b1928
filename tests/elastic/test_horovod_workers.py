"""Unmodified Horovod workers: a double of their protocol, and with --horovod-gloo the real ones."""

import sys

import pytest

from tests.elastic.jobs import QUICK_RETURN, WORKER
from tests.support.jobs import ROOT


def test_the_protocol_of_a_growing_job(job):
    job.start(hosts=["localhost"], program=[sys.executable, "-m", "tests.elastic.horovod_double"])
    job.launch.wait_for("registered")
    job.list("localhost:3")
    output = job.launch.finish().stdout
    assert "[0]<stdout>:placed 0,3,0,3,0,1\n" in output
    assert "[2]<stdout>:started localhost:2 as 2 of 3\n" in output
    assert "opcode 0x93 is not one of plain data" in job.launch.stderr


@pytest.mark.cluster
@pytest.mark.needs("--horovod-gloo")
def test_real_workers_grow_survive_a_crash_and_shrink(cluster_job, pytestconfig):
    python = pytestconfig.getoption("--horovod-gloo") / "bin/python"
    job = cluster_job.start(
        *("-np", 2, "--min-np", 1, *QUICK_RETURN),
        hosts=["node1", "node2"],
        program=[python, *WORKER[1:], "--horovod"],
        env={"PYTHONPATH": ROOT},
    )
    job.await_size(2)
    job.list("node1", "node2", "node3")
    before = job.await_size(3)
    job.site["node1"].kill(before[0]["pid"])
    assert job.await_size(3)[0]["pid"] == before[1]["pid"]
    job.list("node1", "node3")
    assert [worker["host"] for worker in job.await_size(2)] == ["node3", "node1"]
    job.signal_agent(job.site["node3"])
    job.list("node1")
    job.await_size(1)
    job.finish(1)
