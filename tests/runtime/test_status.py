"""`hvdrun status` on a running job."""

import json
import re
import signal
import subprocess

import pytest

from tests.support.cluster_host import wait_until

PROCESS = r" +\d+% +[\d.]+ .iB +\d+ s ago"
STRAGGLER = """
    hvd.init()
    for _ in range(3):
        hvd.allreduce(x)
    print("ready")
    if hvd.rank() == 2:
        wait_for("go")
    hvd.allreduce(x, name="grad")
"""


@pytest.mark.cluster
@pytest.mark.parametrize("back_end", ["--gloo", pytest.param("--mpi", marks=pytest.mark.full)])
def test_shows_each_rank_and_marks_the_straggler(start_job, cluster, back_end):
    job = start_job(STRAGGLER, back_end, "-H", "node1:2,node2:1", cluster=cluster)
    job.until("ready", 3)

    def ranks():
        result = cluster.run(["hvdrun", "status", "--json"], check=True)
        (only,) = json.loads(result.stdout)["jobs"]
        return only["ranks"]

    wait_until(lambda: [r["straggler"] for r in ranks()] == [False, False, True], "a straggler")
    waiting = "allreduce 'allreduce.grad' (float32 [2, 3])"
    assert [(r["host"], r["device"], r["operations"], r["waiting_in"]) for r in ranks()] == [
        ("node1", "CPU", 4, waiting),
        ("node1", "CPU", 4, waiting),
        ("node2", "CPU", 3, None),
    ]
    table = cluster.run(["hvdrun", "status"], check=True).stdout
    assert re.search(
        rf"^0 +node1 {PROCESS} +CPU +4 +[\d.]+ s \(\d+%\) +[\d.]+ s in {re.escape(waiting)}$",
        table,
        re.M,
    )
    assert re.search(rf"^2 \* +node2 {PROCESS} +CPU +3 .* running$", table, re.M)
    job.release("go")
    assert job.finish() == 0


def test_the_others_still_answer_after_a_rank_has_finished(start_job, clean_env):
    program = """
        hvd.init()
        if hvd.rank() == 1:
            sys.exit()
        if hvd.rank() == 2:
            hvd.shutdown()
            print("left")
        wait_for("go")
    """
    job = start_job(program, "--verbose", "-np", "3")
    job.until("rank 1 on localhost exited")
    job.until("left")
    command = ["hvdrun", "status", str(job.process.pid)]
    (status,) = json.loads(subprocess.check_output([*command, "--json"], env=clean_env))["jobs"]
    assert [(rank["answered"], rank["stage"]) for rank in status["ranks"]] == [
        (True, "initialized"),
        (False, "exited"),
        (True, "called_init"),
    ]
    table = subprocess.check_output(command, env=clean_env, text=True)
    assert re.search(r"^1 .* has exited\n2 .* running, after shutdown$", table, re.M), table
    job.release("go")
    assert job.finish() == 0


def test_watch_follows_a_job_of_any_program_to_its_end(start_job, clean_env):
    job = start_job("print('ready'); wait_for('go')", "-np", "1")
    job.until("ready")
    command = ["hvdrun", "status", "--watch", "--json", str(job.process.pid)]
    with subprocess.Popen(command, env=clean_env, stdout=subprocess.PIPE) as watcher:
        first, second = (json.loads(watcher.stdout.readline())["jobs"][0] for _ in range(2))
        job.release("go")
        assert watcher.wait(60) == 0
    assert second["running_seconds"] > first["running_seconds"]
    assert [rank["answered"] for rank in first["ranks"]] == [False]


def test_watch_goes_on_through_a_restart(start_job, clean_env):
    program = """
        attempt = os.environ["HVDRUN_RESTART_COUNT"]
        print("ready")
        wait_for("go" + attempt)
        sys.exit(attempt == "0")
    """
    job = start_job(program, "-np", "1", "--max-restarts", "1")
    job.until("ready")
    command = ["hvdrun", "status", "--watch", "--json", str(job.process.pid)]
    with subprocess.Popen(command, env=clean_env, stdout=subprocess.PIPE) as watcher:
        watcher.stdout.readline()
        job.release("go0")
        job.until("ready", 2)
        assert all(json.loads(watcher.stdout.readline())["jobs"] for _ in range(3))
        job.release("go1")
        assert watcher.wait(60) == 0


def test_a_suspended_job_hides_no_other(start_job, clean_env):
    stopped, running = (start_job("print('ready'); wait_for('go')", "-np", "1") for _ in range(2))
    for job in (stopped, running):
        job.until("ready")
    stopped.process.send_signal(signal.SIGSTOP)
    result = subprocess.run(["hvdrun", "status"], env=clean_env, capture_output=True, text=True)
    stopped.process.send_signal(signal.SIGCONT)
    assert result.returncode == 1
    assert str(stopped.process.pid) in result.stderr and str(running.process.pid) in result.stdout


@pytest.mark.parametrize(
    ("word", "status", "message"),
    [("999999999", 1, "no running job with the process id"), ("-np", 2, "does not take '-np'")],
)
def test_says_what_is_wrong(clean_env, word, status, message):
    result = subprocess.run(
        ["hvdrun", "status", word], env=clean_env, capture_output=True, text=True
    )
    assert result.returncode == status
    assert message in result.stderr
