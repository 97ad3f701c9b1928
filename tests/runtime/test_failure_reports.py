"""What ranks tell the launcher when they can no longer communicate."""

import json
import re
import textwrap

import pytest

STALL = ["--stall-check-warning-time-seconds", "2", "--stall-check-shutdown-time-seconds", "2"]
TAP = """
import contextlib
from tests.runtime import report_tap as tap
tap.install()
me = int(os.environ["HOROVOD_RANK"])
def stop(): os.kill(os.getpid(), signal.SIGSTOP)

@contextlib.contextmanager
def failing():
    try:
        yield
    except (hvd.HorovodInternalError, ValueError):
        tap.say(f"failed after {len(tap.delivered)} report")
        wait_for("never")
"""


@pytest.fixture
def start(start_job):
    return lambda body, *flags, **options: start_job(TAP + textwrap.dedent(body), *flags, **options)


def reports_in(output):
    return [json.loads(line) for line in re.findall(r"report (\{.*\})", output)]


def blame_by_rank(job, count):
    """Waits for that many ranks to fail. Each must have sent its one report before it saw that."""
    output = job.until("failed after", count)
    assert output.count("failed after 1 report") == count, output
    return {report["key"]: (report["kind"], report["culprits"]) for report in reports_in(output)}


@pytest.mark.parametrize(
    ("culprit", "action", "kind", "back_end"),
    [
        (1, "sys.exit()", "exiting", "--gloo"),
        (0, "os._exit(0)", "exiting", "--gloo"),
        (2, "hvd.shutdown(); wait_for('never')", "shut down", "--gloo"),
        (1, "sys.exit()", "exiting", "--mpi"),
    ],
)
def test_a_rank_that_leaves_is_named(start, culprit, action, kind, back_end):
    body = f"""
        hvd.init()
        if me == {culprit}: {action}
        with failing(): hvd.barrier()
    """
    blame = blame_by_rank(start(body, back_end, "-np", "3"), 2)
    assert blame == {rank: (kind, [culprit]) for rank in range(3) if rank != culprit}


@pytest.mark.parametrize("comm", [None, [3, 1, 2]])
@pytest.mark.parametrize("when", ["before init", "after init"])
def test_ranks_are_named_as_they_were_launched(start, comm, when):
    body = f"""
        if me == 0 and {comm}: sys.exit()
        with failing():
            if me != 3 or {when == "after init"}: hvd.init({comm})
            if me != 3: hvd.barrier()
    """
    others = [1, 2] if comm else [0, 1, 2]
    blame = blame_by_rank(start(body, "-np", "4"), len(others))
    assert blame == dict.fromkeys(others, ("exiting", [3]))


def test_an_ordinary_end_and_a_forked_child_report_nothing(start):
    body = """
        hvd.init()
        hvd.allreduce_async(x, name=f"never awaited {me}")
        hvd.barrier()
        if os.fork() == 0:
            with contextlib.suppress(hvd.HorovodInternalError): hvd.barrier()
            os._exit(0)
        os.wait()
    """
    job = start(body, "-np", "3")
    assert job.finish() == 0, job.output
    assert reports_in(job.output) == []


def test_a_rank_that_recovers_withdraws_its_report(start):
    body = """
        hvd.init()
        if me == 0:
            with contextlib.suppress(hvd.HorovodInternalError): hvd.barrier()
            assert tap.delivered
        hvd.shutdown(); hvd.init(); hvd.barrier()
        assert not tap.delivered
    """
    job = start(body, "-np", "2")
    assert job.finish() == 0, job.output


def test_a_rank_whose_own_runtime_fails_is_named_by_all(start):
    body = """
        import resource
        hvd.init()
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        if me == 1: resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        done = hvd.allreduce_async(np.ones(100_000))
        while not hvd.poll(done): time.sleep(0.02)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        with failing(): hvd.synchronize(done)
    """
    job = start(body, "-np", "3", "--env", "HVDRUN_SHARED_MEMORY=0")
    assert blame_by_rank(job, 3) == dict.fromkeys(range(3), ("error", [1]))


@pytest.mark.parametrize(
    ("culprit", "action"),
    [
        (1, "wait_for('never')"),
        pytest.param(2, "stop()", marks=pytest.mark.full),
        pytest.param(0, "stop()", marks=pytest.mark.full),
    ],
)
def test_a_stall_names_the_rank_that_holds_the_others_up(start, culprit, action):
    body = f"""
        hvd.init()
        if me == {culprit}: {action}
        with failing(): hvd.barrier()
    """
    blame = blame_by_rank(start(body, "-np", "3", *STALL), 2)
    assert blame == {rank: ("stalled", [culprit]) for rank in range(3) if rank != culprit}


def test_a_deadlock_names_nobody(start):
    body = """
        hvd.init()
        with failing(): hvd.allreduce(x, name=str(me))
    """
    assert blame_by_rank(start(body, "-np", "2", *STALL), 2) == dict.fromkeys(
        range(2), ("unknown", [])
    )


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("ends", "when"),
    [
        ((0, 2), "before init"),
        pytest.param((0, 2), "after init", marks=pytest.mark.full),
        pytest.param((1, 2), "after init", marks=pytest.mark.full),
    ],
)
def test_a_cut_names_both_of_its_ends(start, make_cluster, ends, when):
    body = f"""
        def exchange(): hvd.alltoall(np.ones(300_000))
        if {when == "after init"}: hvd.init(); exchange(); hvd.barrier()
        tap.say("ready"); wait_for("go")
        with failing(): hvd.init(); exchange(); hvd.barrier()
    """
    cluster = make_cluster(3)
    job = start(body, "-H", cluster.host_list(), "--env", "HVDRUN_PEER_TIMEOUT=2", cluster=cluster)
    job.until("ready", 3)
    near, far = (cluster.hosts[end] for end in ends)
    near.firewall(f"ip saddr {far.address} drop")
    job.release("go")
    for report in reports_in(job.until("failed after 1", 3 if when == "after init" else 1)):
        assert report["kind"] == "unreachable"
        assert sorted([report["witness"], *report["culprits"]]) == list(ends)


ELASTIC = """
    from hvdrun.common import basics, exceptions
    hvd.init()
    def stop_once_placed(request):
        if b"/place/" in request: stop()
    @hvd.elastic.run
    def train(state):
        state.rounds += 1
        state.commit()
        if state.rounds == 1:
            if me == {culprit}: {action}
            {then}
        wait_for("never")
    train(hvd.elastic.ObjectState(rounds=0))
"""
RESET = "raise exceptions.HostsUpdatedInterrupt()"
PLACED = "tap.before_reply = stop_once_placed"


@pytest.mark.parametrize(
    ("culprit", "action", "then", "round_"),
    [
        (1, "wait_for('never')", "hvd.barrier()", 1),
        (2, PLACED, RESET, 2),
        pytest.param(0, PLACED, RESET, 2, marks=pytest.mark.full),
    ],
)
def test_an_elastic_worker_that_stalls_is_named(start, culprit, action, then, round_):
    body = ELASTIC.format(culprit=culprit, action=action, then=then)
    job = start(body, "-np", "3", "--min-np", "1", "-H", "localhost:3", *STALL)
    report = reports_in(job.until("report {"))[0]
    assert (report["kind"], report["culprits"], report["round"]) == ("stalled", [culprit], round_)


@pytest.mark.parametrize(
    ("culprit", "call"),
    [
        (1, "leave"),
        (1, "init"),
        pytest.param(0, "leave", marks=pytest.mark.full),
        pytest.param(0, "init", marks=pytest.mark.full),
    ],
)
def test_an_elastic_worker_that_stops_between_rounds_is_killed(start, culprit, call):
    """Whether the ranks or the launcher notice depends on how far the round's end had got."""
    body = ELASTIC.format(culprit=culprit, action=f"basics.{call} = lambda **_: stop()", then=RESET)
    job = start(body, "-np", "3", "--min-np", "1", "-H", "localhost:3", *STALL)
    news = f"hvdrun: rank {culprit} on localhost stalled the job, and was killed; now 2 ranks"
    assert news in job.until("; now ")


def test_an_error_that_did_not_abort_an_elastic_round_names_nobody(start):
    body = ELASTIC.format(culprit=0, action="pass", then="hvd.allreduce(np.ones(me + 1))")
    job = start(body, "-np", "2", "--min-np", "1", "-H", "localhost:2")
    reports = reports_in(job.until("report {", 2))
    assert sorted((r["key"], r["kind"], r["culprits"], r["round"]) for r in reports) == [
        (worker, "unknown", [], 1) for worker in range(2)
    ]
