"""What a job leaves on disk, and `hvdrun logs`."""

import os
import random
import re
import shutil
import stat
import struct
import time

import pytest

from tests.record.records import WAIT, WAITING
from tests.support.cluster_host import wait_until
from tests.support.launches import by_rank, python, shell

SMALL_LOG = {"HVDRUN_JOB_LOG_SIZE": "1M"}
DROPPED = re.compile(r"^hvdrun: (\d+) bytes of output were dropped here", re.MULTILINE)


def log_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("**/log.*"))


def test_an_ordinary_job_leaves_its_record(jobs):
    before = time.time()
    program = shell('echo "attempt $HVDRUN_RESTART_COUNT"; echo broken >&2; exit 3')
    shown = jobs.run("-np", 1, "--max-restarts", 1, *program, status=3)
    (job,) = jobs.recent()
    assert before <= job["launched"] <= job["started"] <= job["ended"] <= time.time()
    assert (job["state"], job["status"], job["restarts"], job["size"]) == ("failed", 3, 1, 1)
    assert (job["command"], job["hosts"]) == (program, ["localhost"])
    assert shown.stderr.endswith(f"hvdrun: {job['failure']}\n") and "broken" in job["failure"]
    log = jobs.run("logs")
    assert (log.stdout, log.stderr) == (shown.stdout, shown.stderr)
    row = rf"^{job['id']} +- +failed \(3\) +[\d: -]+ 1 +localhost +sh -c "
    assert re.search(row, jobs.run("status", "--recent").stdout, re.MULTILINE)
    assert job["failure"] in jobs.run("status", job["id"]).stdout


def test_the_files_are_private_and_hold_no_variable(jobs):
    words = ["--verbose", "-x", "FLAG=sesame", "-x", "NAMED", "first=sesame", "env", "LATER=sesame"]
    variables = {"NAMED": "sesame", "INHERITED": "sesame"}
    jobs.run("-np", 1, *words, "echo", "lr=0.1", env=variables, umask=0)
    assert jobs.recent()[0]["command"] == ["first=...", "env", "LATER=...", "echo", "lr=0.1"]
    paths = list(jobs.home.rglob("*"))
    assert {"record.json", "log.0"} <= {path.name for path in paths}
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
        assert path.is_dir() or not re.search(b"sesame|INHERITED", path.read_bytes())


@pytest.mark.parametrize(
    ("text", "recorded"),
    [
        ("export A_KEY=sesame; true x=1", "export A_KEY=...; true x=1"),
        ("cd . && mine='open sesame' true lr=1 B=sesame", "cd . && mine=... true lr=1 B=..."),
        ("a=sesame true", "a=... true"),
        ("env -i b=sesame true hf_token=sesame", "env -i b=... true hf_token=..."),
        ('export "C=open sesame"\nsh -c "D=sesame true"', 'export "C=..."\nsh -c "D=... true"'),
    ],
)
def test_variables_in_a_shells_text_are_masked_too(jobs, text, recorded):
    jobs.run("-np", 1, "env", "https_proxy=open sesame", "sh", "-c", text)
    assert jobs.recent()[0]["command"] == ["env", "https_proxy=...", "sh", "-c", recorded]


def test_logs_choose_ranks_and_lines_and_attach_obeys_the_jobs_flags(jobs):
    jobs.run("-np", 3, "--show-ranks", 0, *shell("echo a$RANK; echo b$RANK; printf c$RANK"))
    lines = {rank: [f"{letter}{rank}" for letter in "abc"] for rank in range(3)}
    assert by_rank(jobs.run("logs").stdout) == lines
    assert by_rank(jobs.run("attach").stdout) == {0: lines[0]}
    assert by_rank(jobs.run("logs", "--rank", "1-2").stdout) == {1: lines[1], 2: lines[2]}
    assert jobs.run("logs", "--rank", 2, "--tail", 1, "--no-prefix").stdout == "b2\nc2"
    assert "the last rank of job" in jobs.run("logs", "--rank", 3, status=2).stderr


def test_any_bytes_come_back_unchanged(jobs):
    data = random.Random(1).randbytes(3_000_000)
    (jobs.folder / "data").write_bytes(data)
    job = jobs.detach("-np", 1, "--no-prefix", "cat", "data")
    assert jobs.run("attach", job).raw == data


def test_follow_goes_on_to_the_end_and_succeeds_whatever_the_job_did(jobs):
    job = jobs.detach("-np", 1, *shell(f"echo ready; {WAIT}; echo last; exit 5"))
    follower = jobs.start("logs", "--follow").wait_for("ready")
    assert by_rank(jobs.run("logs", job).stdout) == {0: ["ready"]}
    jobs.release()
    assert by_rank(follower.finish().stdout) == {0: ["ready", "last"]}


def test_a_long_log_keeps_its_start_and_end_and_says_what_is_missing(jobs):
    printed = jobs.run("-np", 1, "--no-prefix", "seq", 500000, env=SMALL_LOG).stdout
    assert log_bytes(jobs.place) <= 1 << 20
    log = jobs.run("logs")
    (dropped,) = map(int, DROPPED.findall(log.stderr))
    assert log.stdout.startswith(printed[:1000]) and log.stdout.endswith(printed[-400_000:])
    # The line that the gap cuts gets a newline.
    assert len(log.stdout) + dropped - len(printed) in (0, 1)


def test_a_job_without_a_log_still_has_its_failure(jobs):
    jobs.run("-np", 1, *shell("echo hi; exit 4"), env={"HVDRUN_JOB_LOG_SIZE": 0}, status=4)
    assert not list(jobs.place.glob("*/log.*"))
    log = jobs.run("attach", status=4)
    assert DROPPED.search(log.stderr) and log.headline().endswith("exited with code 4")
    refusal = jobs.run("-np", 1, "true", env={"HVDRUN_JOB_LOG_SIZE": "lots"}, status=2)
    assert "HVDRUN_JOB_LOG_SIZE: expected" in refusal.stderr


def test_the_oldest_logs_and_jobs_go_but_never_a_running_one(jobs):
    limits = {**SMALL_LOG, "HVDRUN_ALL_LOGS_SIZE": "3M"}
    running = jobs.detach("-np", 1, *shell(f"seq 100000; echo ready; {WAIT}"), env=limits)
    jobs.await_log(running, "ready")
    for name in "abcdef":
        jobs.run("--name", name, "-np", 1, "seq", 100000, env=limits)
        assert log_bytes(jobs.place) <= 3 << 20
    assert DROPPED.search(jobs.run("logs", "a").stderr)
    assert jobs.run("logs", "f").stdout.count("\n") == 100000

    oldest = jobs.record("a")["id"]
    for number in range(200):
        copy = f"a{number:015x}"
        shutil.copytree(jobs.place / oldest, jobs.place / copy)
        jobs.edit_record(copy, id=copy, name="", ended=number)
    jobs.run("-np", 1, "true")
    kept = {job["id"] for job in jobs.recent()}
    assert len(kept) == 160 and {running, oldest, f"a{199:015x}"} <= kept
    assert "and 139 more" in jobs.run("status", "--recent").stdout
    jobs.release()
    assert jobs.run("attach", running).stdout.count("\n") == 100001


def test_version_1_stays_readable(jobs):
    folder = jobs.place / "abcdef0123456789"
    folder.mkdir(parents=True)
    record = """{"version":1,"id":"abcdef0123456789","name":"old","command":["true"],
        "directory":"/","hosts":["node1"],"ranks":4,"restarts":0,"detached":true,"prefix":true,
        "launcher_host":"login","boot_id":"b","pid_namespace":"1","pid":7,"start_ticks":1,
        "launched":1.5,"started":2,"ended":3,"status":9,"stopped":false,"failure":"why",
        "timestamps":false,"log_error":"","output_bytes":3}"""
    (folder / "record.json").write_text(record)
    entry = struct.pack("<BQq?i?i??I3s", 0, 0, 86400, False, 3, True, 3, False, False, 3, b"hi\n")
    (folder / "log.0").write_bytes(b"hvdrun-log 1\n" + struct.pack("<I", len(entry)) + entry)
    assert jobs.run("attach", "old", status=9).stdout == "[3]<stdout>:hi\n"
    timed = jobs.run("logs", "--timestamps", env={"TZ": "UTC"})
    assert timed.stdout == "Fri Jan  2 00:00:00 1970[3]<stdout>:hi\n"


def test_a_newer_or_damaged_file_gets_a_clear_message(jobs):
    for name in ("fine", "new"):
        jobs.run("--name", name, "-np", 1, "echo", "hi")
    job = jobs.record("new")["id"]
    (jobs.place / job / "log.0").write_bytes(b"hvdrun-log 2\n")
    assert "log.0 has format version 2" in jobs.run("logs", job, status=1).stderr
    jobs.edit_record(job, version=2)
    assert "record.json has format version 2" in jobs.run("logs", job, status=1).stderr
    listing = jobs.run("status", "--recent")
    assert "fine" in listing.stdout and "format version 2" in listing.stderr
    (jobs.place / job / "record.json").write_text('{"version": 1, "id"')
    assert "holds no whole record" in jobs.run("stop", job, status=1).stderr


def test_a_torn_end_of_the_log_is_harmless(jobs):
    program = "import os, time\nfor i in range(20): os.write(1, b'%d\\n' % i), time.sleep(0.005)"
    printed = jobs.run("-np", 1, *python(program)).stdout
    (segment,) = jobs.place.glob("*/log.0")
    whole, chance = segment.read_bytes(), random.Random(2)
    for size in [0, 5, *chance.sample(range(len(whole)), 20)]:
        segment.write_bytes(whole[:size])
        log = jobs.run("logs")
        assert printed.startswith(log.stdout)
        assert bool(DROPPED.search(log.stderr)) == (log.stdout != printed)
    segment.write_bytes(whole + bytes(4096))
    assert jobs.run("logs").stdout == printed


@pytest.mark.parametrize("home", ["missing", "file", ""])
def test_without_a_home_a_job_runs_and_a_detached_one_is_kept_in_tmpdir(jobs, home):
    (jobs.folder / "file").touch()
    env = {"HOME": home and jobs.folder / home}
    assert jobs.run("-np", 1, "true", env=env).stderr == ""
    detached = jobs.run("--detach", "-np", 1, "echo", "hi", env=env)
    assert f"go to {jobs.site.env['TMPDIR']}/hvdrun-jobs-{os.geteuid()}" in detached.stderr
    assert jobs.run("attach", env=env).stdout == "[0]<stdout>:hi\n"
    assert not (jobs.folder / "missing").exists()


def test_with_no_place_at_all_a_detached_job_goes_by_its_process_id(jobs):
    env = {"HOME": jobs.folder / "missing", "TMPDIR": jobs.folder / "missing"}
    detached = jobs.run("--detach", "-np", 1, *WAITING, env=env)
    assert "the job has no record and no log" in detached.stderr
    jobs.run("status", int(detached.stdout), env=env)
    jobs.run("stop", int(detached.stdout), env=env)
    jobs.site.wait_until_idle()


def test_a_limit_on_file_size_does_not_end_the_job(jobs):
    limit = ["prlimit", "--fsize=100000"]
    job = jobs.detach("-np", 1, "seq", 100000, prefix=limit)
    assert "File too large" in jobs.run("attach", job).stderr


def test_a_disk_that_does_not_answer_holds_up_no_rank(jobs):
    job = jobs.start("-np", 1, *shell(f"{WAIT}; seq 300000; echo done"))
    (folder,) = wait_until(lambda: list(jobs.place.glob("*")), "the job's folder")
    # Opening a pipe that nobody reads never returns.
    os.mkfifo(folder / "log.0")
    jobs.release()
    assert job.finish().stdout.count("\n") == 300001


@pytest.mark.cluster
def test_a_full_disk_ends_no_job_and_loses_no_status(make_cluster_jobs):
    jobs = make_cluster_jobs(0)
    on_launcher = jobs.site.cluster.run
    jobs.place.mkdir(parents=True)
    on_launcher(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", jobs.place], check=True)
    script = f'echo ready; {WAIT}; seq 20000; until [ -e "$0" ]; do sleep 0.02; done; exit 6'
    early, late = (jobs.detach("-np", 1, *shell(script), name) for name in ("early", "late"))
    viewer = jobs.start("attach", late).wait_for("ready")
    jobs.await_log(early, "ready")
    on_launcher(f"cat /dev/zero >{jobs.place}/ballast")
    assert jobs.run("-np", 1, "echo", "hi").stdout == "[0]<stdout>:hi\n"

    jobs.release()
    viewer.wait_for("cannot be written at present: No space left on device")
    (jobs.folder / "early").touch()
    log = jobs.run("attach", early, status=6)
    assert DROPPED.search(log.stderr) and log.headline().endswith("exited with code 6")

    on_launcher(["rm", jobs.place / "ballast"], check=True)
    (jobs.folder / "late").touch()
    lines = by_rank(jobs.run("attach", late, status=6).stdout)[0]
    assert lines == ["ready", *map(str, range(1, 20001))]

    on_launcher(["mount", "-o", "remount,ro", jobs.place], check=True)
    assert jobs.run("-np", 1, "true").stderr == ""
    assert "Read-only file system" in jobs.run("--detach", "-np", 1, "true").stderr
