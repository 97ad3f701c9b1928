"""Ranks that wait in init for one that is late, stuck or gone."""

import http.server
import json
import re
import sys
import threading

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import Launch

# The others call init together, however unevenly they have started.
LATE = """
    launched, late = int(os.environ["HOROVOD_RANK"]), int(os.environ["LATE"])
    open(f"{__file__}.{launched}", "w").close()
    for other in range(int(os.environ["HOROVOD_SIZE"])):
        wait_for(f"train.py.{other}")
    if launched == late:
        wait_for("go")
    hvd.init()
    print("sum", hvd.allreduce(1, op=hvd.Sum), "of", hvd.size())
"""
WARNING = ("--stall-check-warning-time-seconds", "1")
LIMIT = (*WARNING, "--stall-check-shutdown-time-seconds", "3")
HOSTS = ("-H", "node1:2,node2:2")


def warnings_of(job):
    return re.findall(r"warning: rank \d on \S+ has waited (\d+) s in init, for (.*)", job.output)


@pytest.mark.cluster
@pytest.mark.parametrize(("late", "name"), [(0, "rank 0 on node1"), (2, "rank 2 on node2")])
def test_one_rank_reports_the_late_one_and_status_shows_it(start_job, cluster, late, name):
    job = start_job(LATE, *HOSTS, *WARNING, cluster=cluster, env={"LATE": late})
    job.until(f"in init, for {name}\n", 2)
    # Had each rank given the first warning, the second line would say 1 s too.
    assert all(int(waited) > count for count, (waited, _) in enumerate(warnings_of(job)))

    def rows():
        (status,) = json.loads(cluster.run(["hvdrun", "status", "--json"]).stdout)["jobs"]
        return [(r["stage"], r["straggler"], r.get("waiting_in")) for r in status["ranks"]]

    expected = [("called_init", False, f"init, for {name}")] * 4
    expected[late] = ("before_init", True, None)
    wait_until(lambda: rows() == expected, "the status to name the late rank")
    table = cluster.run(["hvdrun", "status"], check=True).stdout
    assert re.search(
        rf"^{late} \* +node. +\d+% +\d+ MiB +none[ -]+has not called hvdrun's init$", table, re.M
    )
    assert re.search(
        rf"^1 +node1 +\d+% +\d+ MiB +(none|\d+ s ago)[ -]+[\d.]+ s in init, for {name}$",
        table,
        re.M,
    )
    job.release("go")
    assert job.finish() == 0
    assert job.output.count("sum 4 of 4") == 4


@pytest.mark.cluster
@pytest.mark.parametrize(("late", "name"), [(0, "rank 0 on node1"), (3, "rank 3 on node2")])
def test_the_stall_limit_ends_the_job_and_blames_the_stuck_rank(start_job, cluster, late, name):
    job = start_job(LATE, *HOSTS, *LIMIT, cluster=cluster, env={"LATE": late})
    assert job.finish() == 1
    assert f"\nhvdrun: {name} stalled the job\n" in job.output


@pytest.mark.cluster
def test_an_elastic_job_goes_on_without_the_stuck_rank(start_job, cluster):
    flags = ("-H", "node1:1,node2:2", "-np", "3", "--min-np", "2", *LIMIT)
    job = start_job(LATE, *flags, cluster=cluster, env={"LATE": 0})
    assert job.finish() == 0, job.output
    assert "rank 0 on node1 stalled the job, and was killed" in job.output
    assert job.output.count("sum 2 of 2") == 2


def test_an_elastic_job_names_a_rank_that_exits_with_0_before_init(start_job):
    job = start_job("os.environ['HOROVOD_RANK'] == '1' or hvd.init()", "-np", "2", "--min-np", "1")
    assert job.finish() == 1
    assert "hvdrun: rank 1 on localhost exited with code 0 while other ranks" in job.output


def test_a_job_of_some_ranks_waits_for_those_only(start_job):
    body = """
        launched = int(os.environ["HOROVOD_RANK"])
        if launched != 2:
            wait_for("go")
        if launched != 1:
            hvd.init(comm=[2, 0])
    """
    job = start_job(body, "-np", "3", *WARNING)
    job.until("in init, for")
    assert warnings_of(job)[0][1] == "rank 1 on localhost"  # As the job numbers its ranks.
    job.release("go")
    assert job.finish() == 0


@pytest.mark.parametrize("flags", [(), ("--min-np", "2")], ids=["fixed", "elastic"])
@pytest.mark.parametrize("late", [0, 1])
def test_signal_handlers_run_during_the_wait(start_job, flags, late):
    body = f"""
        def handle(*_):
            hvd.shutdown()  # As handlers of SIGTERM do, whatever they interrupt.
            open(__file__ + ".handled", "w").close()

        if os.environ["HOROVOD_RANK"] == "{late}":
            wait_for("train.py.handled")
        else:
            signal.signal(signal.SIGALRM, handle)
            signal.setitimer(signal.ITIMER_REAL, 0.3)
        hvd.init()
        hvd.barrier()
    """
    job = start_job(body, "-np", "2", *flags)
    assert job.finish() == 0, job.output


def test_rank_0_needs_no_request_for_each_rank(start_job):
    body = """
        from tests.runtime import report_tap as tap
        launched, requests = os.environ["HOROVOD_RANK"], []

        def note(request):
            if b"/hvdrun_status_" not in request:
                requests.append(request)
                open(f"{__file__}.{launched}", "w").close()

        tap.before_reply = note
        tap.install()
        if launched == "0":
            for other in range(1, 5):
                wait_for(f"train.py.{other}")
        hvd.init()
        print("rank", launched, "made", len(requests), "requests")
    """
    job = start_job(body, "-np", "5")
    assert job.finish() == 0, job.output
    assert "rank 0 made 3 requests" in job.output  # It signs in, calls the roll and invites.


class PlainStore(http.server.BaseHTTPRequestHandler):
    """Like Horovod's rendezvous, it has no waits and no list of arrivals."""

    def do_PUT(self):
        self.server.values[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def do_GET(self):
        self.server.depths.add(self.path.count("/"))
        value = self.server.values.get(self.path)
        self.send_response(404 if value is None else 200)
        self.send_header("Content-Length", str(len(value or b"")))
        self.end_headers()
        self.wfile.write(value or b"")

    def log_message(self, *_):
        pass


def test_under_horovods_launcher_the_missing_ranks_are_named_too(local):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), PlainStore) as store:
        store.values, store.depths = {}, set()
        threading.Thread(target=store.serve_forever, daemon=True).start()
        env = {
            "HOROVOD_GLOO_RENDEZVOUS_ADDR": "127.0.0.1",
            "HOROVOD_GLOO_RENDEZVOUS_PORT": store.server_port,
            "HOROVOD_SIZE": 4,
            "HOROVOD_STALL_CHECK_TIME_SECONDS": 1,
        }
        command = [sys.executable, "-c", "import hvdrun.numpy as hvd; hvd.init()"]
        first, _ = (Launch(local, command, env=env | {"HOROVOD_RANK": rank}) for rank in (1, 2))
        first.wait_for("s in init, for ranks 0, 3\n")
        local.close()
        store.shutdown()
    assert store.depths == {2}  # Horovod's server fails on any other path than /scope/key.
