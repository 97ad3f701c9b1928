"""What a user reads when a job stands still, and when it only seems to."""

import re
import signal
import time
from pathlib import Path

import pytest

from tests.support.cluster_host import wait_until

SOON = ["--stall-check-shutdown-time-seconds", "1"]
DEADLOCK = "deadlock: every rank is waiting, and no operation can complete"
OPPOSITE_ORDER = """
    hvd.init()
    hvd.allreduce(x, name="warm-up")
    if hvd.rank() == 2:
        hvd.allreduce(x, name="b"); hvd.allreduce(x, name="a")  # odd
    else:
        hvd.allreduce(x, name="a"); hvd.allreduce(x, name="b")  # usual
"""


@pytest.mark.cluster
@pytest.mark.parametrize("back_end", ["--gloo", "--mpi"])
def test_opposite_order_names_ranks_hosts_tensors_and_lines(start_job, cluster, back_end):
    job = start_job(OPPOSITE_ORDER, back_end, "-H", "node1:2,node2:1", *SOON, cluster=cluster)
    assert job.finish() == 1
    for line in [
        DEADLOCK,
        "ranks 0-1 on node1 wait in allreduce 'allreduce.a' (float32 [2, 3]), "
        f"at {job.place('# usual')}",
        "rank 2 on node2 waits in allreduce 'allreduce.b' (float32 [2, 3]), "
        f"at {job.place('# odd')}",
        "They diverged at 'allreduce.a', operation 2 of rank 0, after 'allreduce.warm-up': "
        "rank 2 on node2 never submitted it.",
        "The stack of rank 2",
        f"{job.place('# odd')} in <module>",
    ]:
        assert line in job.output


def test_a_skipped_collective_is_found_and_the_last_operations_are_saved(start_job):
    body = """
        hvd.init()
        for step in range(100):
            hvd.allreduce(x, name=f"step{step}")
        if hvd.rank() == 0:
            hvd.broadcast(x, 0, name="metrics")
        hvd.barrier()
    """
    job = start_job(body, "-np", "2", *SOON)
    assert job.finish() == 1
    assert "waits in broadcast 'broadcast.metrics' (float32 [2, 3] from rank 0)" in job.output
    assert re.search(r"rank 1 on \S+ waits in barrier", job.output)
    assert "diverged at 'broadcast.metrics', operation 101 of rank 0" in job.output
    with open(re.search(r"last operations are in (\S+)", job.output)[1]) as record:
        lines = record.read().splitlines()
    assert re.match(r" +100 .* done +allreduce 'allreduce.step99' \(float32 \[2, 3\]\)", lines[-2])
    assert re.match(r" +101 .* pending ", lines[-1])
    assert not any("last operations are in" in line for line in lines)


def test_a_rank_that_fails_with_nothing_pending_records_no_false_cause(start_job, tmp_path):
    body = "hvd.init(); hvd.barrier(); hvd.rank() == 0 or sys.exit(3)"
    assert start_job(body, "-np", "2").finish() == 3
    (record,) = tmp_path.glob("hvdrun-rank1-*.log")
    assert "before all others" not in record.read_text()


def test_different_names_are_shown_side_by_side(start_job):
    job = start_job("hvd.init(); hvd.allgather(x, name=f'loss{hvd.rank()}')", "-np", "2", *SOON)
    assert job.finish() == 1
    for rank in (0, 1):
        assert re.search(
            rf"rank {rank} on \S+ waits in allgather 'allgather.loss{rank}'", job.output
        )


def test_a_rank_that_has_only_just_begun_to_wait_leaves_no_doubt(start_job):
    """Rank 0 submits once it has been inspected as busy, so that inspection is out of date."""
    body = """
        hvd.init()
        if hvd.rank() == 0:
            wait_for("go")
        hvd.allreduce(x, name=str(hvd.rank()))
    """
    job = start_job(body, "-np", "2", "--stall-check-warning-time-seconds", "1")
    job.until("in wait_for")
    job.release("go")
    job.until("They diverged")
    job.process.send_signal(signal.SIGTERM)
    job.finish()
    assert DEADLOCK in job.output and "still might" not in job.output


def test_a_cycle_across_process_sets_names_each_set(start_job):
    body = """
        sets = [hvd.ProcessSet([0, 1]), hvd.ProcessSet([1, 2]), hvd.ProcessSet([0, 2])]
        hvd.init(process_sets=sets)
        hvd.allreduce(x, name="halo", process_set=sets[hvd.rank()])
    """
    job = start_job(body, "-np", "3", *SOON)
    assert job.finish() == 1
    assert DEADLOCK in job.output
    for rank in range(3):
        assert re.search(
            rf"rank {rank} on \S+ waits in .* in process set {rank + 1}, at", job.output
        )


def test_an_explicit_zero_reports_a_deadlock_without_ending_the_job(start_job):
    body = """
        hvd.init()
        signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
        hvd.allreduce(x, name=str(hvd.rank()))
    """
    job = start_job(body, "-np", "2", "--stall-check-shutdown-time-seconds", "0")
    job.until("They diverged")
    job.process.send_signal(signal.SIGTERM)
    assert job.finish() == 128 + signal.SIGTERM
    assert DEADLOCK in job.output
    assert "will fail" not in job.output


@pytest.mark.full
def test_a_deadlock_fails_the_job_by_default(start_job):
    job = start_job(OPPOSITE_ORDER, "-np", "3")
    assert job.finish() == 1
    assert "The job will fail in 60 s" in job.output
    assert f"HorovodInternalError: allreduce.a: {DEADLOCK}" in job.output


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("odd", "fault", "verdict"),
    [
        (1, "stop", "rank 1 on node2 is stopped"),
        (1, "cut", "rank 1 on node2 is unreachable"),
        pytest.param(0, "stop", "rank 0 on node1 is stopped", marks=pytest.mark.full),
    ],
)
def test_a_silent_rank_is_no_deadlock_and_may_come_back(start_job, cluster, odd, fault, verdict):
    body = f"""
        hvd.init()
        if hvd.rank() == {odd}:
            print("pid", os.getpid(), "ready")
        wait_for("go")
        print("sum", hvd.allreduce(x, name="grad", op=hvd.Sum)[0, 0])
    """
    job = start_job(body, "-H", "node1:1,node2:1", "--host-timeout", "120", cluster=cluster)
    pid = re.search(r"pid (\d+)", job.until("ready"))[1]
    host = cluster.hosts[odd]
    if fault == "stop":
        host.kill(pid, signal.SIGSTOP)
    else:
        host.cut()
    job.release("go")
    assert verdict in job.until("waits in allreduce 'allreduce.grad'")
    if fault == "stop":
        host.kill(pid, signal.SIGCONT)
    else:
        host.reconnect()
    assert job.finish() == 0
    assert job.output.count("sum 2.0") == 2
    assert "deadlock" not in job.output


EXCHANGING = """
    hvd.init()
    def exchange():
        return hvd.alltoall(np.ones(30_000_000, np.uint8))
    exchange()
    hvd.barrier()
    print("ready", hvd.rank(), os.getpid())
    go = os.path.join(os.path.dirname(__file__), "go")
    while not hvd.allreduce(np.float32([os.path.exists(go)]))[0]:
        exchange()
"""


@pytest.mark.cluster
def test_a_cut_between_two_ranks_that_still_reach_rank_0_ends_the_job(start_job, make_cluster):
    cluster = make_cluster(3)
    flags = ("-H", cluster.host_list(), "--env", "HVDRUN_PEER_TIMEOUT=3")
    job = start_job(EXCHANGING, *flags, cluster=cluster)
    job.until("ready", 3)
    cluster["node2"].firewall(f"ip saddr {cluster['node3'].address} drop")
    assert job.finish() == 1
    cause = r"rank (1 on node2|2 on node3) failed: its link to rank (2 on node3|1 on node2) at \S+"
    assert re.search(cause + " has been silent for 3 s", job.output), job.output


@pytest.mark.cluster
def test_a_rank_that_is_stopped_in_a_transfer_is_no_silent_host(start_job, make_cluster):
    cluster = make_cluster(3)
    flags = ("-H", cluster.host_list(), "--env", "HVDRUN_PEER_TIMEOUT=2")
    job = start_job(EXCHANGING, *flags, cluster=cluster)
    pid = re.search(r"ready 2 (\d+)", job.until("ready", 3))[1]

    def is_stopped_in_a_transfer():
        """Only a transfer leaves more unread than the few bytes of a heartbeat."""
        cluster["node3"].kill(pid, signal.SIGCONT)
        time.sleep(0.02)
        cluster["node3"].kill(pid, signal.SIGSTOP)
        sockets = cluster["node3"].run(["ss", "-Htn"], check=True).stdout.splitlines()
        return any(int(line.split()[1]) > 30_000 for line in sockets)

    wait_until(is_stopped_in_a_transfer, "a stop inside a transfer")
    time.sleep(7)  # Over three times the peer timeout.
    job.release("go")
    cluster["node3"].kill(pid, signal.SIGCONT)
    assert job.finish() == 0, job.output


STOPPED_IN_A_TRANSFER = """
    pair = hvd.ProcessSet([0, 1])
    hvd.init(process_sets=[pair])
    large = np.ones(1_000_000, np.float32)
    if hvd.rank() == 1:
        hvd.allreduce_async(large, name="halo", process_set=pair)
        print("stopping", os.getpid(), flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
    wait_for("go")
    try:
        if hvd.rank() == 0:
            hvd.allreduce(large, name="halo", process_set=pair)
        hvd.allreduce(x, name="loss")
    except hvd.HorovodInternalError:
        {on_failure}
"""


def fail_by_a_stop_in_a_transfer(start_job, on_failure, *flags):
    limits = ["--stall-check-warning-time-seconds", "2", "--stall-check-shutdown-time-seconds", "2"]
    body = STOPPED_IN_A_TRANSFER.format(on_failure=on_failure)
    job = start_job(body, *flags, "--grace-time", "0.5", *limits)
    stat = Path("/proc", re.search(r"stopping (\d+)", job.until("stopping"))[1], "stat")
    wait_until(lambda: ") T " in stat.read_text(), "the rank to stop")
    job.release("go")
    assert job.finish() == 1
    return job.output


@pytest.mark.parametrize("back_end", ["--gloo", pytest.param("--mpi", marks=pytest.mark.full)])
def test_a_stall_behind_a_transfer_names_the_stopped_rank_and_not_its_peer(start_job, back_end):
    output = fail_by_a_stop_in_a_transfer(start_job, "raise", back_end, "-np", "3")
    failure = output.rpartition("\nhvdrun: ")[2]
    assert re.search(r"rank 1 on \S+ is stopped", failure), output
    assert re.search(r"rank 0 on \S+ waits in allreduce 'allreduce.halo'", failure), output
    assert "busy elsewhere" not in output


def test_mpi_is_not_used_again_while_it_holds_the_buffers_of_a_failed_transfer(start_job):
    again = "(hvd.shutdown(), hvd.init()) if hvd.rank() == 0 else wait_for('never')"
    flags = ("--mpi", "-np", "3", "--env", "HVDRUN_SHARED_MEMORY=0")
    assert "MPI cannot be used again" in fail_by_a_stop_in_a_transfer(start_job, again, *flags)


def test_a_slow_rank_is_shown_with_its_stack_and_fails_nothing(start_job):
    body = """
        def write_checkpoint():
            wait_for("go")  # slow
        hvd.init()
        if hvd.rank() == 0:
            write_checkpoint()
        hvd.allreduce(x, name="grad")
    """
    job = start_job(body, "-np", "2", "--stall-check-warning-time-seconds", "5")
    job.until(f"{job.place('# slow')} in write_checkpoint")
    job.release("go")
    assert job.finish() == 0
    assert re.search(r"allreduce.grad: submitted by rank 1 on \S+; missing rank 0", job.output)
    assert re.search(r"rank 0 on \S+ is busy elsewhere", job.output)
    assert "deadlock" not in job.output


def test_a_thread_that_submits_late_keeps_the_job_alive(start_job):
    body = """
        hvd.init()
        mine, theirs = str(hvd.rank()), str(1 - hvd.rank())
        def late():
            wait_for("go")
            time.sleep(3)
            hvd.allreduce(x, name=theirs)
        helper = threading.Thread(target=late, name="prefetcher")
        helper.start()
        hvd.allreduce(x, name=mine)
        helper.join()
    """
    job = start_job(body, "-np", "2", *SOON)
    job.until("still might (prefetcher)")
    job.release("go")
    assert job.finish() == 0
    assert "deadlock" not in job.output


def test_ranks_in_join_raise_no_alarm_while_one_still_works(start_job):
    body = """
        hvd.init()
        for _ in range(2 if hvd.rank() == 1 else 0):
            time.sleep(3)
            hvd.allreduce(x)
        print("last", hvd.join())
    """
    job = start_job(body, "-np", "3", *SOON, "--stall-check-warning-time-seconds", "1")
    assert job.finish() == 0
    assert sorted(job.output.splitlines()) == [f"[{rank}]<stdout>:last 1" for rank in range(3)]


@pytest.mark.cluster
def test_a_long_transfer_raises_no_alarm(start_job, cluster):
    throttle = "tc qdisc add dev eth0 root tbf rate 8mbit burst 32k latency 100ms"
    cluster["node1"].run(throttle, check=True)
    body = """
        hvd.init()
        began = time.monotonic()
        hvd.broadcast(np.ones(7_000_000, np.uint8), 0)
        hvd.barrier()
        print("long", time.monotonic() - began > 5)
    """
    job = start_job(body, "-H", "node1:1,node2:1", *SOON, cluster=cluster)
    assert job.finish() == 0
    assert sorted(job.output.splitlines()) == [f"[{rank}]<stdout>:long True" for rank in range(2)]
