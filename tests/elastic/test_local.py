"""The discovery script, the limits and the ways in which an elastic job ends."""

import os
import signal
import sys

import pytest

from tests.elastic.jobs import NO_RETURN, QUICK_RETURN, SCRIPT
from tests.support.launches import shell


def kill(worker):
    os.kill(worker["pid"], signal.SIGKILL)


def test_a_rank_is_replaced_in_its_own_slot_while_its_neighbours_live(job):
    job.start("-np", 3, "--min-np", 2, *QUICK_RETURN, "--output-filename", "logs")
    before = job.await_size(3)
    kill(before[0])
    after = job.await_size(3)
    assert [(w["pid"], w["local"]) for w in after[::2]] == [
        (w["pid"], w["local"]) for w in before[1:]
    ]
    assert after[1]["local"] == 0
    job.finish(3)
    # Output goes by the rank of the moment.
    assert f"[0]<stdout>:training host=localhost pid={before[1]['pid']} " in job.launch.stdout
    assert "result" in (job.site.folder / "logs/rank.0/stdout").read_text()


def test_two_names_of_one_machine_are_one_host(job):
    job.start("-np", 3, "--min-np", 1, hosts=["localhost:1", "127.0.0.1:2"])
    before = job.await_size(3)
    assert [(w["host"], w["local"]) for w in before] == [("localhost", n) for n in range(3)]
    job.list("127.0.0.1:2")
    assert [w["pid"] for w in job.await_size(2)] == [w["pid"] for w in before[:2]]
    job.list("127.0.0.1:2", "127.0.0.2:1")
    assert [w["local"] for w in job.await_size(3)] == [0, 1, 2]
    job.finish(3)


def test_a_faulty_script_leaves_the_last_list_in_force(job):
    script = job.site.folder / "script"

    def rewrite(text):
        script.with_suffix(".new").write_text(text)
        script.with_suffix(".new").replace(script)

    rewrite("printf '# workers\\r\\nlocalhost slots=2\\r\\n\\nlocalhost slots=2\\r\\n'")
    job.start("--host-discovery-script", "sh script", "--discovery-timeout", 3)
    job.await_size(2)
    for text, report in [
        ("echo localhost; echo no quota >&2; exit 3", "exited with code 3: no quota"),
        ("echo '<html>Bad Gateway</html>'", "printed no list of hosts: its output:1: "),
        ("yes", "printed over"),
        ("trap '' TERM; sleep 1000", "did not finish within 3 s"),
    ]:
        rewrite(text)
        job.launch.wait_for(f"warning: the discovery script {report}")
    rewrite("echo localhost:2")
    job.launch.wait_for("the discovery script works again")
    job.finish(2)
    assert job.changes() == []


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("--host-discovery-script ./missing true", 2, "script exited with code 127"),
        ("--host-discovery-script true --elastic-timeout 1 true", 255, "gave up waiting"),
        ("--min-np 1 no-such-program", 127, "cannot run no-such-program on localhost"),
        ("--min-np 3 -H localhost:2 -np 3 true", 2, "cannot place 3 ranks"),
        ("--min-np 3 -np 2 true", 2, "--min-np 3 is more than -np 2"),
        ("--min-np 3 --max-np 2 true", 2, "--max-np 2 is less than --min-np 3"),
        ("--min-np 0 true", 2, "--min-np: expected a whole number"),
        ("--min-np 1 --blacklist-cooldown-range 9 1 true", 2, "--blacklist-cooldown-range"),
        ("--host-discovery-script true --exclude a true", 2, "do not apply to a discovery"),
        ("--host-discovery-script true --dry-run true", 2, "lists no hosts at present"),
        ("--min-np 1 --mpi true", 0, "always uses Gloo"),
        ("--min-np 99 true", 2, "cannot place 99 ranks"),
    ],
)
def test_a_job_that_ends_at_once(job, line, status, words):
    assert words in job.site.run(*line.split(), status=status).stderr


def test_a_dry_run_shows_the_first_round(job):
    job.list("a", "b:3", "c")
    plan = job.site.run(*SCRIPT, "--slots-per-host", 2, "--max-np", 4, "--dry-run", "true").stdout
    assert plan.startswith("4 ranks on 2 hosts from the discovery script")


AFTER_TRAINING = """
import atexit, os, signal, sys, time
if os.environ["HOROVOD_RANK"] == "1":
    atexit.register(time.sleep, 1)  # Registered first, so it runs after the runtime's shutdown.
import numpy, hvdrun.numpy as hvd
hvd.init()
hvd.elastic.run(lambda state: state.commit())(hvd.elastic.ObjectState())
if hvd.rank() == 1:
    {}
else:
    {}
"""


@pytest.mark.parametrize(
    ("rank_1", "others", "status", "ending"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "pass", 137, "was killed by SIGKILL"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "pass", 143, "was killed by SIGTERM"),
        ("sys.exit(42)", "hvd.allreduce(numpy.ones(1))", 42, "exited with code 42"),
    ],
)
def test_a_failure_after_training_fails_the_job(job, rank_1, others, status, ending):
    script = [sys.executable, "-c", AFTER_TRAINING.format(rank_1, others)]
    launch = job.site.run("-np", 3, "--min-np", 1, *script, status=status)
    assert launch.headline() == f"rank 1 on localhost {ending}"


def test_the_reset_limit_ends_the_job_and_max_restarts_starts_it_again(job):
    job.start("-np", 3, "--min-np", 1, "--reset-limit", 1, "--max-restarts", 1, *NO_RETURN)
    kill(job.await_size(3)[2])
    kill(job.await_size(2)[1])
    job.launch.wait_for("but --reset-limit is 1\n  Before that, rank 1 on localhost was killed")
    job.step = 0
    assert job.await_size(3)[0]["step"] == 0
    job.finish(3)


def test_an_error_that_no_reset_cures_ends_the_job(job):
    job.touch("mismatch")
    job.start("-np", 2, "--min-np", 1).launch.finish(1)
    assert "5 resets in a row did not help" in job.launch.stderr
    assert "shape" in job.launch.stderr.splitlines()[-1]


def test_when_all_ranks_fail_the_first_is_reported(job):
    launch = job.site.run("--min-np", 1, *shell("echo out of luck >&2; exit 7"), status=7)
    assert launch.stderr.endswith("code 7\n  Its last lines of stderr:\n    out of luck\n")


SAVES_AFTER_TRAINING = """
import signal, time, numpy, hvdrun.numpy as hvd
told = []
signal.signal(signal.SIGTERM, lambda *_: told.append(1))
hvd.init()
@hvd.elastic.run
def train(state):
    print("training")
    while not hvd.allreduce(numpy.array([len(told)]), op=hvd.Sum)[0]:
        time.sleep(0.01)
    state.commit()
train(hvd.elastic.ObjectState())
print("saved")
"""


def test_after_sigterm_the_ranks_can_commit_return_and_save(job):
    launch = job.site.start("-np", 2, "--min-np", 1, sys.executable, "-c", SAVES_AFTER_TRAINING)
    launch.wait_for("training", 2).signal(signal.SIGTERM).finish(143)
    assert launch.stdout.count("saved") == 2
    assert launch.headline() == "stopped by SIGTERM"


def test_run_returns_the_results_of_the_last_ranks(job):
    script = """
import hvdrun, os
def work():
    import hvdrun.numpy as hvd
    hvd.init()
    @hvd.elastic.run
    def train(state):
        if hvd.size() == 3 and hvd.rank() == 0:
            os._exit(1)
        return hvd.allgather_object(hvd.local_rank()), hvd.rank()
    return train(hvd.elastic.NumpyState())
print(hvdrun.run(work, num_proc=3, min_num_proc=1, cooldown_range=(3600, 3600)))
"""
    process = job.site.popen([sys.executable, "-c", script], stdout=-1, text=True)
    assert process.communicate(timeout=120)[0] == "[([1, 2], 0), ([1, 2], 1)]\n"
