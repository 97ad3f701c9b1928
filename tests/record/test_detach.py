"""--detach, attach and stop."""

import os
import random
import signal
import subprocess

import pytest

from tests.record.records import WAIT, WAITING
from tests.support.cluster_host import wait_until
from tests.support.launches import by_rank, python, shell

STUBBORN = shell("trap '' TERM; echo ready; while :; do sleep 0.02; done")


def test_attach_follows_a_job_and_ends_with_its_status_even_afterwards(jobs):
    script = (
        f'echo "$HVDRUN_JOB_ID"; {WAIT}; echo late; [ $RANK = 0 ] || {{ echo bad >&2; exit 7; }}'
    )
    job = jobs.detach("-np", 2, *shell(script))
    viewers = [jobs.start("attach", job).wait_for(job, 2) for _ in range(3)]
    jobs.release()
    for viewer in [*(viewer.finish(7) for viewer in viewers), jobs.run("attach", status=7)]:
        assert by_rank(viewer.stdout)[1] == [job, "late"]
        assert by_rank(viewer.stderr, "stderr") == {1: ["bad"]}
        assert viewer.headline() == "rank 1 on localhost exited with code 7"
    jobs.site.wait_until_idle()


def test_the_ranks_run_when_it_returns_and_no_descriptor_of_the_caller_is_held(jobs):
    ours, theirs = os.pipe()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    caller = jobs.start("--detach", "-np", 3, "sleep", 900, pass_fds=[theirs], **streams).process
    os.close(theirs)
    with open(ours, "rb") as extra:
        assert (len(caller.stdout.read()), caller.stderr.read(), extra.read()) == (17, b"", b"")
    with pytest.raises(BrokenPipeError):
        assert caller.wait() == 0
        os.write(caller.stdin.fileno(), b"x")
    assert len(jobs.site.named("sleep")) == 3
    assert "has ended, with status 143" in jobs.run("stop").stderr
    assert not jobs.site.named("sleep")
    assert jobs.run("attach", status=143).headline() == "stopped by SIGTERM"
    assert jobs.recent()[0]["state"] == "stopped"


@pytest.mark.parametrize(
    ("words", "status"),
    [(["-np", 1, "./missing"], 127), (["-H", "localhost:1", "-np", 2, "true"], 2)],
)
def test_a_failed_start_reads_as_it_does_without_detach(jobs, words, status):
    plain, detached = (jobs.run(*flag, *words, status=status) for flag in ([], ["--detach"]))
    assert (detached.stdout, detached.stderr) == ("", plain.stderr)
    assert jobs.run("attach", status=status).stderr.endswith(plain.stderr)
    assert [(job["state"], job["started"]) for job in jobs.recent()] == [("failed", None)] * 2
    jobs.site.wait_until_idle()


def test_a_file_as_input_reaches_rank_0_and_a_pipe_is_warned_of(jobs):
    (jobs.folder / "input").write_text("skipped\nwanted\n")
    with (jobs.folder / "input").open("rb", buffering=0) as file:
        file.seek(8)
        job = jobs.detach("-np", 1, "cat", stdin=file)
        assert (jobs.run("attach", job).stdout, file.tell()) == ("[0]<stdout>:wanted\n", 8)
    theirs, ours = os.pipe()
    os.write(ours, b"data")
    assert "does not get this input" in jobs.run("--detach", "-np", 1, "cat", stdin=theirs).stderr
    os.close(ours), os.close(theirs)


def test_what_cannot_be_detached_is_refused(jobs):
    copies = ["--nnodes", 2, "--node-rank", 0, "--rdzv-endpoint", "localhost:29400"]
    assert "this is one of 2 copies" in jobs.run("--detach", *copies, "true", status=2).stderr
    call = ["--python-call", jobs.folder]
    assert "cannot take --detach" in jobs.run("--detach", *call, "true", status=2).stderr


def test_100_kills_of_the_attached_client_lose_no_step_and_no_line(jobs):
    program = """
import os, time
step = 0
while not os.path.exists("go"):
    os.write(1, b"step "), os.write(1, b"%d\\n" % step)
    step += 1
    time.sleep(0.002)
open("steps." + os.environ["RANK"], "w").write(str(step))
"""
    job = jobs.detach("-np", 2, *python(program))
    chance = random.Random(21)
    for _ in range(100):
        viewer = jobs.start("attach", "--tail", chance.choice([1, "all"]), job)
        if chance.random() < 0.8:
            viewer.wait_for("step")
        number = chance.choice([signal.SIGKILL, signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
        assert viewer.signal(number).process.wait() in (-number, 128 + number)
    last = jobs.start("attach", job).wait_for("step")
    jobs.release()
    for output in (last.finish().stdout, jobs.run("logs", job).stdout):
        for rank in range(2):
            steps = int((jobs.folder / f"steps.{rank}").read_text())
            lines = by_rank(output)[rank]
            # A terminal or file is shown a line's start if the rest takes over a second.
            assert [line for line in lines if line != "step "] == [
                f"step {i}" for i in range(steps)
            ]
    assert jobs.record(job)["restarts"] == 0


def test_a_stopped_viewer_and_one_that_is_not_read_hold_nothing_up(jobs):
    job = jobs.detach("-np", 1, *shell(f"echo ready; {WAIT}; seq 300000"))
    stopped = jobs.start("attach", job).wait_for("ready").signal(signal.SIGSTOP)
    unread = jobs.start("attach", job, stdout=subprocess.PIPE)
    jobs.release()
    jobs.await_state(job, "succeeded")
    expected = ["ready", *map(str, range(1, 300001))]
    assert by_rank(stopped.signal(signal.SIGCONT).finish().stdout)[0] == expected
    assert by_rank(unread.process.communicate()[0].decode())[0] == expected


def test_a_launcher_that_was_killed_is_reported(jobs):
    job = jobs.detach("-np", 1, *WAITING)
    viewer = jobs.start("attach").wait_for("ready")
    os.kill(jobs.record(job)["pid"], signal.SIGKILL)
    for ended in (viewer.finish(255), jobs.run("logs", "-f"), jobs.run("stop", job)):
        assert ended.headline().endswith("was killed and left no status")
    assert jobs.record(job)["state"] == "lost"
    jobs.site.wait_until_idle()


@pytest.mark.parametrize(
    ("fields", "status", "reason"),
    [
        ({}, 0, "was killed"),
        ({"boot_id": "earlier", "launched": 1}, 0, "when that machine was restarted"),
        ({"boot_id": "other", "launcher_host": "login2", "launched": 1}, 255, "no sign of life"),
    ],
)
def test_a_process_id_that_is_used_again_gets_no_signal(jobs, fields, status, reason):
    job = jobs.detach("-np", 1, *WAITING)
    os.kill(jobs.record(job)["pid"], signal.SIGKILL)
    jobs.site.wait_until_idle()
    with jobs.site.popen(["cat"], stdin=subprocess.PIPE) as bystander:
        jobs.edit_record(job, pid=bystander.pid, **fields)
        os.utime(jobs.place / job / "heartbeat", (1, 1))
        assert reason in jobs.run("stop", job, status=status).stderr
        assert reason in jobs.run("attach", job, status=255).stderr
    assert bystander.returncode == 0


def test_stop_waits_while_the_ranks_save_even_if_the_job_was_suspended(jobs):
    script = shell(
        f"trap 'echo saving; {WAIT}; exit' TERM; echo ready; while :; do sleep 0.02; done"
    )
    job = jobs.start("-np", 1, *script).wait_for("ready").signal(signal.SIGSTOP)
    stop = jobs.start("stop", job.process.pid)
    job.wait_for("saving")
    assert stop.process.poll() is None
    jobs.release()
    stop.finish()
    job.finish(143)
    assert "you have no running job" in jobs.run("stop", status=1).stderr
    assert "had already ended" in jobs.run("stop", jobs.recent()[0]["id"]).stderr


def test_stop_kill_does_not_wait_out_the_grace_time(jobs):
    job = jobs.detach("-np", 1, "--grace-time", 900, *STUBBORN)
    jobs.await_log(job, "ready")
    assert "with status 143" in jobs.run("stop", "--kill").stderr
    jobs.site.wait_until_idle()


def test_jobs_are_found_by_name_id_prefix_or_process_id(jobs):
    assert "no record of any job" in jobs.run("logs", status=1).stderr
    jobs.run("--name", "big", "-np", 1, "echo", "old")
    first, second = (jobs.detach("--name", name, "-np", 1, *WAITING) for name in ("big", "small"))
    pid = jobs.record(first)["pid"]
    for word in ("big", first, first[:6], pid):
        assert jobs.record(word)["id"] == first
        assert f"job {first} (big), process {pid}: sh, 1 rank" in jobs.run("status", word).stdout
    for command in ("attach", "logs", "stop"):
        assert f"{second} (small), {first} (big)" in jobs.run(command, status=2).stderr
    assert "Did you mean small?" in jobs.run("logs", "smal", status=1).stderr
    third = jobs.detach("--name", "big", "-np", 1, *WAITING)
    assert "2 jobs named big are running" in jobs.run("stop", "big", status=2).stderr
    for word in (first, "small", "big"):
        jobs.run("stop", word)
    assert f"job {third} (big): stopped (143)" in jobs.run("status", "big").stdout
    assert f"this is job {third} (big), the latest" in jobs.run("logs").stderr


@pytest.mark.parametrize("name", ["attach", "logs", "stop"])
def test_a_subcommands_name_is_a_program_anywhere_but_first(jobs, name):
    (jobs.folder / name).write_text("#!/bin/sh\necho mine\n")
    (jobs.folder / name).chmod(0o755)
    path = f"{jobs.folder}:{jobs.site.env['PATH']}"
    assert jobs.run("-np", 1, name, env={"PATH": path}).stdout == "[0]<stdout>:mine\n"


@pytest.mark.cluster
def test_another_login_node_that_shares_the_home_follows_and_stops_the_job(make_cluster_jobs):
    jobs = make_cluster_jobs(2, shared_home=True)
    over_ssh = [
        "ssh",
        "node1",
        f"cd {jobs.folder} &&",
        "env",
        f"PATH={jobs.site.cluster.env['PATH']}",
    ]
    job = jobs.detach("-H", "node1,node2", "--name", "far", "sleep", 900, prefix=over_ssh)
    assert len(jobs.site.named("sleep")) == 2
    viewer = jobs.start("attach", "far")
    status = jobs.run("status", "far")
    assert "node1, node2" in status.stdout and "run this on node1" in status.stderr
    heartbeat = jobs.place / job / "heartbeat"
    first = heartbeat.stat().st_mtime
    wait_until(lambda: heartbeat.stat().st_mtime > first, "a heartbeat")
    jobs.run("stop")
    assert viewer.finish(143).headline() == "stopped by SIGTERM"
    jobs.site.wait_until_idle()


@pytest.mark.cluster
@pytest.mark.parametrize(
    "flags",
    [
        ["--min-np", 2],
        ["--max-restarts", 1],
        ["--remote-exec", "ssh {host}"],
    ],
    ids=lambda flags: flags[0],
)
def test_each_kind_of_job_can_be_detached(make_cluster_jobs, flags):
    jobs = make_cluster_jobs(2)
    job = jobs.detach(*jobs.site.two, *flags, *WAITING)
    viewer = jobs.start("attach").wait_for("ready", 2)
    jobs.release()
    assert by_rank(viewer.finish().stdout) == {0: ["ready"], 1: ["ready"]}
    assert sorted(jobs.record(job)["hosts"]) == ["node1", "node2"]
    jobs.site.wait_until_idle()


@pytest.mark.cluster
def test_an_mpi_job_has_started_only_once_mpirun_has_started_its_ranks(make_cluster_jobs):
    jobs = make_cluster_jobs(2)
    flags = [*jobs.site.two, "--mpi"]
    failed = jobs.start("--detach", *flags, "--mpi-args=--no-such-option", "sleep", 900)
    assert failed.process.wait(120) != 0 and failed.stdout == ""
    assert failed.headline().startswith("mpirun on node1 exited")
    jobs.run("attach", jobs.detach(*flags, *shell("exit 7")), status=7)
    jobs.detach(*flags, "sleep", 900)
    assert len(jobs.site.named("sleep")) == 2
    jobs.run("stop")
    jobs.site.wait_until_idle()


@pytest.mark.full
@pytest.mark.cluster
def test_stop_kill_reaches_a_launcher_on_another_login_node(make_cluster_jobs):
    jobs = make_cluster_jobs(1, shared_home=True)
    command = ["hvdrun", "--detach", "-np", 1, "--grace-time", 900, *STUBBORN]
    jobs.await_log(jobs.site["node1"].run(command, check=True).stdout.strip(), "ready")
    assert "with status 143" in jobs.run("stop", "--kill").stderr
    jobs.site.wait_until_idle()


@pytest.mark.cluster
def test_process_1_of_a_container_is_not_detached(make_cluster_jobs):
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    refused = make_cluster_jobs(0).run("--detach", "-np", 1, "true", prefix=container, status=2)
    assert "would end this container" in refused.stderr


@pytest.mark.cluster
def test_copies_on_each_node_leave_one_record(make_cluster_jobs):
    jobs = make_cluster_jobs(2, shared_home=True)
    flags = ["--nnodes", 2, "--rdzv-endpoint", "node1:29400", "echo", "hi"]
    copies = [host.popen(["hvdrun", *flags]) for host in jobs.site.cluster.hosts]
    assert [copy.wait(120) for copy in copies] == [0, 0]
    assert [sorted(job["hosts"]) for job in jobs.recent()] == [["node1", "node2"]]
    assert by_rank(jobs.run("logs").stdout) == {0: ["hi"], 1: ["hi"]}
