"""Under --mpi a job ends as any other does. The `site` fixture checks that nothing is left."""

import contextlib
import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.launches import by_rank, shell

pytestmark = pytest.mark.cluster

THREE = ("-H", "node1:1,node2:2")


def start_held(site, mpi, *flags):
    command = [*THREE, *mpi.flags, *flags, mpi.program, "hold"]
    return site.start(*command, stdin=subprocess.PIPE).wait_for("sum", 3)


@pytest.mark.parametrize(
    ("ending", "status", "verdict"),
    [("exit", 7, "exited with code 7"), ("kill", 137, "was killed by SIGKILL")],
)
def test_the_rank_that_failed_is_named(site, mpi, ending, status, verdict):
    job = site.run(*THREE, *mpi.flags, mpi.program, ending, status=status)
    assert f"hvdrun: rank 2 on node2 {verdict}\n" in job.stderr


@pytest.mark.full
def test_a_job_that_has_failed_restarts(site, mpi):
    script = f"[ $HVDRUN_RESTART_COUNT = 1 ] && exec {mpi.program}; exec {mpi.program} kill"
    job = site.run(*THREE, *mpi.flags, "--max-restarts", 1, *shell(script))
    assert "hvdrun: rank 2 on node2 was killed by SIGKILL\n" in job.stderr
    assert "restart 1 of 1" in job.stderr and job.stdout.count("sum 6") >= 3


def test_mpi_abort_sets_the_status(site, mpi):
    job = site.run(*THREE, *mpi.flags, mpi.program, "abort", status=9)
    assert "exited with code 9" in job.stderr


def test_a_rank_that_leaves_without_mpi_finalize_does_not_hang_the_job(site, mpi):
    job = site.start(*THREE, *mpi.flags, "--grace-time", 0.2, mpi.program, "vanish")
    assert job.process.wait(120) > 0
    assert job.stdout.count("sum 6") == 3
    # MPICH's other ranks may notice the closed connection before its mpirun acts.
    assert re.search(r"^hvdrun: (mpirun|rank \d) on node", job.stderr, re.MULTILINE)


def test_signals_reach_the_ranks_and_mpirun_leaves_them_their_grace_time(site, mpi):
    script = """
trap 'echo warned' USR1; trap 'sleep $RANK; echo saved; exit' TERM
echo ready; while :; do sleep 0.1 & wait; done"""
    job = site.start(*THREE, *mpi.flags, "--grace-time", 100, *shell(script)).wait_for("ready", 3)
    job.signal(signal.SIGUSR1).wait_for("warned", 3).signal(signal.SIGTERM).finish(143)
    assert by_rank(job.stdout) == {rank: ["ready", "warned", "saved"] for rank in range(3)}
    assert job.stderr == "hvdrun: stopped by SIGTERM\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_a_rank_under_a_wrapper_may_save_long_after_the_others_have_gone(site, mpi, number):
    program = """[ $RANK = 2 ] && trap 'sleep 8; touch saved; exit' TERM
echo ready; while :; do sleep 0.1; done"""
    job = site.start(*THREE, *mpi.flags, *shell('sh -c "$0"; true'), program).wait_for("ready", 3)
    job.signal(number).finish(143 if number == signal.SIGTERM else -9)
    site.wait_until_idle()
    assert (site.folder / "saved").exists()


def test_ranks_save_when_a_scheduler_signals_every_process(site, mpi):
    program = "trap 'sleep 3; touch saved$RANK; exit' TERM; echo ready; while :; do sleep 0.1; done"
    job = site.start(*THREE, *mpi.flags, *shell(program), env={"PBS_JOBID": "1"})
    job.wait_for("ready", 3)
    # Children first, so that MPI's processes end before an agent has heard of it.
    for host in ("node1", "node2"):
        for process in reversed(site.processes(host)):
            if not process.argv[0].startswith(("sshd", "sleep")):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGTERM)
    job.signal(signal.SIGTERM).process.wait(60)
    assert len(list(site.folder.glob("saved*"))) == 3, job.stderr


def test_a_rank_that_is_slow_to_exit_still_heads_the_block(site, mpi):
    script = """
import atexit, os, sys, time, numpy as np, hvdrun.numpy as hvd
if os.environ["RANK"] == "2": atexit.register(time.sleep, 5)
hvd.init()
if hvd.rank() == 2: sys.exit(42)
hvd.allreduce(np.ones(3))"""
    flags = (*THREE, *mpi.flags, "--grace-time", 0.2, "--env", f"HVDRUN_RECORD_DIR={site.folder}")
    job = site.run(*flags, sys.executable, "-c", script, status=42)
    assert job.headline().startswith("rank 2 on node2 exited with code 42")


def test_sigkill_of_the_launcher_leaves_nothing(site, mpi):
    start_held(site, mpi).signal(signal.SIGKILL).finish(-9)


@pytest.mark.full
def test_a_cut_link_ends_the_job_on_both_sides(site, mpi):
    job = start_held(site, mpi, "--host-timeout", 3, "--grace-time", 0.2)
    site["node2"].cut()
    assert "hvdrun: lost node2 (ranks 1-2): it has been silent" in job.finish(255).stderr


def test_a_killed_mpirun_fails_the_job(site, mpi):
    job = start_held(site, mpi)
    processes = site.processes("node1")
    (mpirun,) = (p for p in processes if "-np" in p.argv and p.argv[0] != "/bin/sh")
    site["node1"].kill(mpirun.inner_pid)
    assert "hvdrun: mpirun on node1 exited with code 137" in job.finish(137).stderr
