"""What ranks write into their copies is kept, reported and, on request, brought back."""

import os
import random
import signal

import pytest

from tests.support.launches import ClusterSite, by_rank, shell

pytestmark = pytest.mark.cluster


def files_in(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def test_old_copies_lose_only_what_was_sent(project):
    project.write({"code/train.py": "code", "log": "empty"})
    for turn in range(5):
        script = f"pwd; test ! -e out && mkdir out && printf {turn} >out/model && printf full! >log"
        job = project.sync(*shell(script), hosts="node1")
        assert f"node1: {project.lines(job)[0]} (log, out/)" in job.stderr
    kept = sorted(map(files_in, project.copies("node1")), key=lambda files: files["out/model"])
    assert kept == [
        {"out/model": str(turn), "log": "full!", **({"code/train.py": "code"} if turn > 2 else {})}
        for turn in range(5)
    ]


def test_every_kind_of_change_is_seen_at_any_depth(project):
    project.write({"a/b/file": "sent"})
    through_mmap = "import mmap; f = open('file', 'r+b'); mmap.mmap(f.fileno(), 0)[:] = b'SENT'"
    for script in [
        "touch new",
        "mkdir new",
        "mv file new",
        "ln -s file new",
        "touch -r file /run/time; printf SENT 1<>file; touch -r /run/time file",
        f'python -c "{through_mmap}"',
    ]:
        job = project.sync(*shell(f"cd a/b; test ! -e new && grep sent file && {script}"))
        assert " (a/)\n" in job.stderr, script


def test_a_copy_that_was_edited_between_jobs_is_kept_and_not_run(project):
    project.write({"a/file": "sent"})
    project.sync("true", hosts="node1")
    (copy,) = project.copies("node1")
    (copy / "a/file").write_text("edit")
    assert project.lines(project.sync("cat", "a/file", hosts="node1")) == ["sent"]
    assert files_in(copy) == {"a/file": "edit"}


@pytest.mark.full
def test_files_come_back_when_a_job_gives_up_restarting(project):
    script = "echo $TORCHELASTIC_RESTART_COUNT >count; exit 3"
    words = ["--max-restarts", 20, "--sync-back=count", *shell(script)]
    job = project.sync(*words, hosts="node1", status=3)
    assert "not restarting the job again" in job.stderr
    assert int((project.own / "count").read_text()) == job.stderr.count("hvdrun: restart ")


def test_unchanged_copies_of_many_projects_are_bounded(project):
    for number in range(10):
        project.write({f"{number}/file": "code"})
        project.sync("true", hosts="node1", cwd=f"{project.path}/{number}")
    assert [copy.name[0] for copy in project.copies("node1")] == list("23456789")


def test_a_copy_with_a_record_of_another_format_is_left_alone(project):
    project.write({"file": "code"})
    project.sync("true", hosts="node1")
    (copy,), (record,) = project.copies("node1"), (project.store("node1") / ".records").iterdir()
    assert record.read_bytes().startswith(b"hvdrun sync record 1\n")
    record.write_bytes(record.read_bytes().replace(b"record 1", b"record 2"))
    for _ in range(3):
        project.sync("touch", "out", hosts="node1")
    assert files_in(copy) == {"file": "code"}


def test_named_paths_come_back_even_from_a_job_that_fails(project):
    big = random.Random(0).randbytes(6 << 20)
    project.write({"big": big, "out/old": "sent"})
    script = """echo $RANK >out/shard$RANK; echo same >out/config; ln -s shard0 out/latest
        cp big out/big; chmod 750 out/big; echo >other; touch {0}/$RANK
        until [ -e {0}/0 ] && [ -e {0}/1 ]; do sleep 0.02; done; exit 3"""
    words = ["--sync-back", "out/", "--sync-back", "out/big", "--sync-back", "typo"]
    job = project.sync(*words, *shell(script.format(project.folder)), status=3)
    out = project.own / "out"
    assert sorted(os.listdir(project.own)) == ["big", "out"]
    assert sorted(os.listdir(out)) == ["big", "config", "latest", "old", "shard0", "shard1"]
    assert ((out / "big").read_bytes(), (out / "big").stat().st_mode & 0o777) == (big, 0o750)
    assert (os.readlink(out / "latest"), (out / "shard1").read_text()) == ("shard0", "1\n")
    assert "brought back out\n" in job.stderr
    assert "no rank wrote typo" in job.stderr
    assert (project.copies("node2")[0] / "out/shard1").exists()


def test_a_path_is_brought_back_from_where_its_link_leads(project):
    project.write({"real/sent": "", "idle/sent": ""})
    (project.own / "out").symlink_to("real")
    (project.own / "scratch").symlink_to("/tmp")
    job = project.sync("--sync-back", "out", "--sync-back", "idle", *shell("echo >out/$RANK"))
    assert sorted(os.listdir(project.own / "real")) == ["0", "1", "sent"]
    assert "no rank wrote idle" in job.stderr
    job = project.sync("--sync-back", "scratch", "true", status=2)
    assert "'scratch' is not in the current folder" in job.stderr


def test_nothing_is_overwritten_and_runs_are_not_mixed(project):
    project.write({"out/model": "precious"})
    script = "printf new >out/model; printf new >out/extra; hostname >log"
    job = project.sync("--sync-back", "out", "--sync-back", "log", *shell(script))
    assert "since another out/model is here" in job.stderr
    assert "since log differs between the hosts" in job.stderr
    results = project.results_folder(job)
    for host in ("node1", "node2"):
        expected = {"out/model": "new", "out/extra": "new", "log": f"{host}\n"}
        assert files_in(results / host) == expected
    assert files_in(project.own / "out") == {"model": "precious"}
    listed = project.sync("find", "-type", "f", "!", "-name", ".gitignore", hosts="node1")
    assert project.lines(listed) == ["./out/model"]


@pytest.mark.parametrize("flags", [[], ["--max-restarts", 1]])
def test_a_job_that_is_stopped_brings_back_what_it_saved(project, flags):
    script = "trap 'echo saved >model; exit' TERM; echo ready; while :; do sleep 0.1 & wait; done"
    job = project.start("--sync", "--sync-back=model", *flags, "-H", "node1", *shell(script))
    job.wait_for("ready").signal(signal.SIGTERM).finish(143)
    assert (project.own / "model").read_text() == "saved\n"


def test_a_full_disk_on_the_launcher_fails_the_job_and_loses_nothing(project):
    project.cluster.run(
        "mkdir /run/small && mount -t tmpfs -o size=1m tmpfs /run/small", check=True
    )
    words = ["--sync-back", "big", *shell("head -c 9000000 /dev/zero >big")]
    job = project.sync(*words, hosts="node1", cwd="/run/small", status=1)
    assert job.headline() == "--sync-back did not get everything"
    assert "No space left on device" in job.stderr
    assert "No space left on device" in project.run("status", "--recent", "--json").stdout
    assert not list(project.at("launcher", "/run/small").rglob("big"))
    assert (project.copies("node1")[0] / "big").stat().st_size == 9_000_000


def test_the_copy_of_a_lost_host_is_named_and_kept(project):
    job = project.start("--sync", "-H", "node1", *shell("echo >model; pwd; exec sleep 600"))
    job.wait_for("/.hvdrun/")
    for process in project.processes("node1"):
        if "hvdrun" in process.argv[0]:
            os.kill(process.pid, signal.SIGKILL)
    assert f"it stays in:\n  node1: {project.lines(job)[0]}" in job.finish(255).stderr
    for _ in range(3):
        project.sync("touch", "other", hosts="node1")
    assert len(list(project.store("node1").glob("*/model"))) == 1


def test_hosts_with_one_home_share_one_copy(make_cluster):
    site = ClusterSite(make_cluster(2, shared_home=True))
    site["launcher"].write("/run/project/x.sh", "pwd; echo $RANK >out$RANK")
    job = site.run("--sync", "--sync-back=.", *site.two, "sh", "x.sh", cwd="/run/project")
    assert by_rank(job.stdout)[0] == by_rank(job.stdout)[1]
    assert site.cluster.run("cat /run/project/out*").stdout == "0\n1\n"
