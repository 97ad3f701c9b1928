"""No wait under MPI is without an end: in a transfer, in MPI_Init or in MPI_Finalize."""

import json
import re
import signal
import sys
import textwrap

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, by_rank

pytestmark = pytest.mark.cluster

PRELUDE = """\
import ctypes, os, signal, sys, time, numpy as np, hvdrun.numpy as hvd
def wait_for(name):
    while not os.path.exists(name): time.sleep(0.005)
"""
STALL = ("--stall-check-warning-time-seconds", 1, "--stall-check-shutdown-time-seconds", 3)


def start(site, mpi_flags, body, *flags):
    flags = ("-H", site.cluster.host_list(), *mpi_flags, "--grace-time", 0.5, *flags)
    records = ("--env", f"HVDRUN_RECORD_DIR={site.folder}")
    return site.start(*flags, *records, sys.executable, "-c", PRELUDE + textwrap.dedent(body))


def test_a_rank_that_turns_to_other_work_has_left_nothing_in_mpis_queues(site, mpi):
    for host in site.cluster.hosts:
        host.shrink_send_buffers()
    site["node1"].run("tc qdisc add dev eth0 root tbf rate 400mbit burst 16k limit 1m", check=True)
    # Open MPI completes a large send before its closing message has left. That message stays in the
    # queue if the data has just filled the socket's buffer, which depends on the size.
    body = """
        hvd.init()
        for step, size in enumerate(range(250_000, 400_000, 1_500)):
            data = hvd.broadcast(np.full(size, step + hvd.rank(), np.uint8), 0)
            assert (data == step).all()
            wait_for(str(step)) if hvd.rank() == 0 else open(str(step), "w").close()
    """
    start(site, mpi.flags, body).finish()


def test_an_idle_rank_leaves_mpi_alone(site, mpi):
    body = """
        def wake_ups():
            tasks = [f"/proc/self/task/{task}/" for task in os.listdir("/proc/self/task")]
            # MPI's own threads inherit the name.
            task = next(t for t in tasks if open(t + "comm").read() == "hvdrun-mpi\\n")
            return open(task + "schedstat").read()
        hvd.init()
        hvd.allreduce(np.ones(100_000))
        time.sleep(0.2)
        before = wake_ups()
        time.sleep(0.3)
        assert wake_ups() == before
    """
    start(site, mpi.flags, body).finish()


def test_a_cut_between_two_hosts_other_than_rank_0s_names_both(make_cluster, mpi):
    site = ClusterSite(make_cluster(3))
    body = """
        hvd.init()
        hvd.allreduce(np.ones(500_000))
        print("ready", flush=True)
        while True: hvd.allreduce(np.ones(500_000))
    """
    job = start(site, mpi.flags, body, "--env", "HVDRUN_PEER_TIMEOUT=2").wait_for("ready", 3)
    site["node2"].ignore(site["node3"])
    cause = r"rank (1 on node2|2 on node3) failed: its link to rank (2 on node3|1 on node2) at \S+"
    assert re.search(cause + " has been silent for 2 s", job.finish(1).stderr), job.stderr


LATE = """
    if os.environ["RANK"] == "1": wait_for("go")
    hvd.init()
    print("sum", hvd.allreduce(np.ones(2000), op=hvd.Sum)[0])
"""


def waiting_in(site):
    (status,) = json.loads(site.cluster.run(["hvdrun", "status", "--json"]).stdout)["jobs"]
    return status["ranks"][0]["waiting_in"]


def test_a_rank_that_is_late_for_mpi_init_is_named_and_waited_for(site, mpi):
    job = start(site, mpi.flags, LATE, "--stall-check-warning-time-seconds", 1)
    job.wait_for("s in MPI_Init, for rank 1 on node2")
    wait_until(lambda: waiting_in(site) == "MPI_Init, for rank 1 on node2", "the status")
    (site.folder / "go").touch()
    assert by_rank(job.finish().stdout) == {0: ["sum 2.0"], 1: ["sum 2.0"]}


def test_the_stall_limit_ends_the_wait_in_mpi_init(site, mpi):
    job = start(site, mpi.flags, LATE, *STALL).finish(1)
    assert job.headline().startswith("rank 1 on node2"), job.stderr


def test_a_signal_handler_runs_during_mpi_init(site, mpi):
    body = """
        def leave(*_):
            print("handled", flush=True)
            sys.exit(7)
        signal.signal(signal.SIGUSR1, leave if os.environ["RANK"] == "0" else signal.SIG_IGN)
    """
    job = start(site, mpi.flags, body + LATE.replace("\n", "\n    "), STALL[0], 1)
    job.wait_for("s in MPI_Init").signal(signal.SIGUSR1).finish(7)
    assert by_rank(job.stdout) == {0: ["handled"]}


#: Starts MPI as a program of its own would, in the library that the job's mpirun belongs to.
OWN_MPI = """
    usual = "libmpi.so.40" if "OMPI_COMM_WORLD_RANK" in os.environ else "libmpich.so.12"
    library = ctypes.CDLL(os.environ.get("HVDRUN_MPI_LIBRARY", usual), os.RTLD_GLOBAL)
    assert library.MPI_Init(None, None) == 0
"""


def test_a_rank_that_started_mpi_and_never_calls_init_is_named(site, mpi):
    job = start(site, mpi.flags, OWN_MPI + LATE, *STALL).finish(1)
    assert "s in MPI_Comm_create_group, for rank 1 on node2" in job.stderr
    assert job.headline().startswith("rank 1 on node2"), job.stderr


def test_one_rank_may_start_mpi_itself_while_another_leaves_it_to_init(site, mpi):
    body = '    if os.environ["RANK"] == "1":' + textwrap.indent(OWN_MPI, "    ")
    body += """
    hvd.init()
    print("sum", hvd.allreduce(np.ones(2000), op=hvd.Sum)[0], flush=True)
    wait_for("never")
    """
    start(site, mpi.flags, body).wait_for("sum 2.0", 2).signal(signal.SIGTERM).finish(143)


def test_a_rank_that_holds_up_mpi_finalize_is_named(site, mpi):
    body = """
        hvd.init([int(os.environ["RANK"])])
        if os.environ["RANK"] == "1": wait_for("never")
    """
    job = start(site, mpi.flags, body, *STALL).finish(1)
    assert "s in MPI_Finalize, for rank 1 on node2" in job.stderr
    assert job.headline().startswith("rank 1 on node2"), job.stderr


@pytest.mark.parametrize(
    ("rank_0", "rank_1", "status"),
    [
        ("hvd.init()", "wait_for('never')", 1),
        ("hvd.init(); wait_for('never')", "hvd.init(); sys.exit(42)", 42),
    ],
    ids=["stall", "exit"],
)
def test_a_failed_rank_does_not_wait_in_mpi4pys_finalize(site, rank_0, rank_1, status):
    body = f"""
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 0: {rank_0}
        else: {rank_1}
    """
    job = start(site, ["--mpi"], body, *STALL).finish(status)
    assert job.headline().startswith("rank 1 on node2"), job.stderr


def test_the_stall_limit_ends_mpi_init_under_a_bare_mpirun(site):
    script = PRELUDE + 'if os.environ["OMPI_COMM_WORLD_RANK"] == "0": wait_for("never")\nhvd.init()'
    command = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-np", 2]
    env = {"HOROVOD_STALL_CHECK_TIME_SECONDS": 1, "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS": 1}
    result = site["node1"].run([*command, sys.executable, "-c", script], env=env, timeout=60)
    assert result.returncode == 1
    assert "rank 1 on node1 has waited 1 s in MPI_Init" in result.stderr
