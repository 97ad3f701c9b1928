"""Transfers that a stopped peer or a cut link holds up."""

import json
import re
import signal
import time

import pytest

from tests.support.cluster_host import wait_until

# Rank 1 stops with its part of the second allreduce agreed and not done.
STOPS_IN_A_TRANSFER = """
    hvd.init()
    large = np.ones(2_000_000, np.float32)
    hvd.allreduce(large)
    print("pid of", hvd.rank(), os.getpid())
    if hvd.rank() == 1:
        handle = hvd.allreduce_async(large, name="held", op=hvd.Sum)
        os.kill(os.getpid(), signal.SIGSTOP)
    wait_for("go")
    def on_signal(*_):
        print("handled")
        {handler}
    signal.signal(signal.SIGUSR1, on_signal)
    if hvd.rank() == 0:
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted")
            wait_for("resumed")
    else:
        assert (hvd.synchronize(handle) == 2).all()
"""
WAIT = "assert (hvd.allreduce(large, name='held', op=hvd.Sum) == 2).all()"
LEAVE = "hvd.allreduce_async(large, name='held', op=hvd.Sum); hvd.shutdown()"
RAISE = "raise KeyboardInterrupt"


def waiting_in(cluster, rank):
    (only,) = json.loads(cluster.run(["hvdrun", "status", "--json"]).stdout)["jobs"]
    return only["ranks"][rank].get("waiting_in") or ""


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("back_end", "hosts", "call", "handler"),
    [
        ("--gloo", "node1,node2", WAIT, "pass"),
        ("--gloo", "node1:2", WAIT, RAISE),
        ("--mpi", "node1,node2", WAIT, RAISE),
        ("--gloo", "node1,node2", LEAVE, RAISE),
    ],
    ids=["gloo", "shared memory", "mpi", "shutdown"],
)
def test_signal_handlers_run_and_the_transfer_goes_on(
    start_job, cluster, back_end, hosts, call, handler
):
    body = STOPS_IN_A_TRANSFER.format(call=call, handler=handler)
    job = start_job(body, back_end, "-H", hosts, cluster=cluster)
    pids = dict(re.findall(r"pid of (\d) (\d+)", job.until("pid of", 2)))
    peer = cluster["node2" if "node2" in hosts else "node1"]
    wait_until(lambda: ") T " in peer.run(f"cat /proc/{pids['1']}/stat").stdout, "rank 1 to stop")
    job.release("go")
    wait_until(lambda: f"for rank 1 on {peer.name}" in waiting_in(cluster, 0), "the transfer")
    cluster["node1"].kill(pids["0"], signal.SIGUSR1)
    job.until("interrupted" if handler == RAISE else "handled")
    peer.kill(pids["1"], signal.SIGCONT)
    job.release("resumed")
    assert job.finish() == 0, job.output


@pytest.mark.cluster
@pytest.mark.parametrize("back_end", ["--gloo", pytest.param("--mpi", marks=pytest.mark.full)])
def test_the_stall_limit_ends_a_transfer_over_a_cut_link(start_job, make_cluster, back_end):
    body = """
        pair = hvd.ProcessSet([1, 2])
        hvd.init(process_sets=[pair])
        if hvd.rank() == 0: wait_for("never")
        hvd.allreduce(np.ones(1_000_000), process_set=pair)
        print("ready")
        wait_for("go")
        hvd.allreduce(np.ones(1_000_000), process_set=pair)
    """
    cluster = make_cluster(3)
    limits = ["--stall-check-warning-time-seconds", "2", "--stall-check-shutdown-time-seconds", "4"]
    job = start_job(body, back_end, "-H", cluster.host_list(), *limits, cluster=cluster)
    job.until("ready", 2)
    cluster["node2"].firewall(f"ip saddr {cluster['node3'].address} drop")
    job.release("go")
    assert job.finish() == 1
    assert "warning: a transfer has moved no data for over 2 s" in job.output
    failure = job.output.partition("no data for over 4 s")[2]
    assert "rank 1 on node2 waits for rank 2 on node3" in failure, job.output
    assert back_end == "--mpi" or re.search(r"The link from rank [12] .* is silent", failure)


@pytest.mark.cluster
def test_a_stopped_rank_0_with_a_full_socket_is_no_lost_host(start_job, cluster):
    body = """
        hvd.init()
        print("pid of", hvd.rank(), os.getpid())
        wait_for("go")
        handles = [hvd.allreduce_async(np.ones(500), op=hvd.Sum) for _ in range(4000)]
        print("submitted")
        assert all(hvd.synchronize(handle)[0] == 2 for handle in handles)
    """
    job = start_job(body, "-H", "node1,node2", "--env", "HVDRUN_PEER_TIMEOUT=2", cluster=cluster)
    pid = re.search(r"pid of 0 (\d+)", job.until("pid of", 2))[1]
    cluster["node1"].kill(pid, signal.SIGSTOP)
    job.release("go")
    job.until("submitted")
    time.sleep(6)  # Three times the peer timeout.
    cluster["node1"].kill(pid, signal.SIGCONT)
    assert job.finish() == 0, job.output
