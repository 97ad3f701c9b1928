"""--sync: what arrives on hosts that have mounts of their own, and what it costs."""

import os
import random
import re
import shutil
import signal
import stat
import subprocess
import sys

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, Launch, by_rank, shell

pytestmark = pytest.mark.cluster

TRAIN = {"train.py": "import settings; print(settings.RATE)", "settings.py": "RATE = 0.1"}
AWAIT = "until [ -e {0} ]; do sleep 0.02; done"
MIB = 1 << 20
ELASTIC = """
import time, settings, hvdrun.numpy as hvd
hvd.init()

@hvd.elastic.run
def train(state):
    print("rates", hvd.allgather_object(settings.RATE), flush=True)
    while hvd.size() < 3:
        time.sleep(0.05)
        state.commit()

train(hvd.elastic.ObjectState())
"""


def tree(root):
    """All that a copy keeps, by path."""
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        if path.is_symlink():
            value = os.readlink(path)
        elif path.is_file():
            value = (path.read_bytes(), status.st_mtime_ns)
        else:
            value = None
        found[str(path.relative_to(root))] = (stat.filemode(status.st_mode), value)
    return found


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def test_ranks_run_the_current_version_and_never_touch_the_hosts_own_folder(project):
    project.write(TRAIN)
    project.write({"train.py": "print('stale')"}, "node2")
    project.run("check", *project.two, "python", "train.py", status=2)
    project.run("check", "--sync", *project.two, "python", "train.py")
    before = tree(project.at("node2", project.path))
    job = project.sync("python", "train.py")
    assert (project.lines(job), job.stderr) == (["0.1", "0.1"], "")
    # With the same size and time, Python would trust the byte code of the old version.
    status = (project.own / "settings.py").stat()
    project.write({"settings.py": "RATE = 0.2"})
    os.utime(project.own / "settings.py", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert project.lines(project.sync("train.py")) == ["0.2", "0.2"]
    assert tree(project.at("node2", project.path)) == before
    assert sorted(os.listdir(project.own)) == sorted(TRAIN)
    assert stat.filemode(project.store("node1").parent.stat().st_mode) == "drwx------"
    assert len(project.copies("node1")) == 1


def change_at_random(root, chance):
    path = root.joinpath(*chance.choices(["a", "b c", "é\n", "-d"], k=chance.randint(1, 3)))
    for place in [*reversed(path.parents[: len(path.relative_to(root).parts) - 1]), path]:
        if place.is_symlink() or (place.is_file() and (place != path or chance.random() < 0.5)):
            place.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = chance.choice(["file", "file", "file", "folder", "link", "nothing"])
    if path.is_file():
        path.chmod(chance.choice([0o600, 0o755, 0o444]))
        return
    shutil.rmtree(path, ignore_errors=True)
    if kind == "file":
        path.write_bytes(noise(chance.choice([0, 1, 5000, 600_000]), chance.randrange(3)))
    elif kind == "folder":
        path.mkdir(mode=chance.choice([0o700, 0o750]))
    elif kind == "link":
        path.symlink_to(chance.choice(["a", "missing", "/etc"]))


def test_a_copy_follows_any_series_of_changes(project, full):
    chance = random.Random(1)
    for turn in range(100 if full else 8):
        for _ in range(chance.randint(0, 10)):
            change_at_random(project.own, chance)
        rank = chance.choice(["true", "true", "rm -rf a", "touch -ch ./*", "chmod -R o+w ."])
        project.sync(*shell(rank), hosts="node1")
        project.sync("true", hosts="node1")
        (copy,) = project.copies("node1")
        assert tree(copy) == tree(project.own), turn


def test_links_keep_their_meaning_and_are_never_written_through(project):
    project.write({"sub/own": "new", "/run/project-data/set": "launcher's"})
    project.write({"sub/own": "stale", "/run/project-data/set": "host's"}, "node1")
    (project.own / "absolute").symlink_to("/run/project/sub/own")
    (project.own / "data").symlink_to("../project-data")
    job = project.sync(*shell("cat absolute; echo; cat data/set"), hosts="node1")
    assert project.lines(job) == ["new", "host's"]
    (project.own / "data").unlink()
    project.write({"data/set": "sent"})
    assert project.lines(project.sync("cat", "data/set", hosts="node1")) == ["sent"]
    assert project.at("node1", "/run/project-data/set").read_text() == "host's"


def test_only_what_changed_travels(project):
    def received(*words):
        before = project["node1"].traffic()[0]
        project.sync(*words, hosts="node1")
        return project["node1"].traffic()[0] - before

    project.run("-H", "node1", "true", cwd="/")  # The agent may have to be uploaded.
    project.write({"a": noise(2 * MIB), "b": noise(MIB, 1), "text": b"step " * MIB})
    assert 3 * MIB < received("true") < 4 * MIB
    assert received("true") < MIB / 4
    (project.own / "a").rename(project.own / "moved")
    assert received(*shell("echo >result; echo >>b")) < MIB / 4
    # The next job needs a new copy, and takes from the old one all that is still right.
    assert MIB < received("true") < 1.5 * MIB


def test_a_running_job_keeps_its_copy_while_the_next_is_sent(project):
    go = project.folder / "go"
    project.write({"rate": "0.1\n", "same": "as sent\n"})
    script = f"echo ready; {AWAIT.format(go)}; cat rate same"
    first = project.start("--sync", "-H", "node1", *shell(script)).wait_for("ready")
    project.write({"rate": "0.2\n"})
    for _ in range(3):
        second = project.sync(*shell("cat rate same; echo rewritten >same"), hosts="node1")
        assert project.lines(second) == ["0.2", "as sent"]
    go.touch()
    assert project.lines(first.finish()) == ["ready", "0.1", "as sent"]


def test_hosts_that_share_the_folder_run_in_it(project):
    job = project.sync("pwd", hosts="localhost,node1", cwd=project.folder)
    assert project.lines(job) == [str(project.folder)] * 2
    assert not project.store("node1").exists()
    assert not list(project.folder.glob(".hvdrun*"))


def test_paths_into_the_folder_lead_into_the_copy(project):
    project.write({"sub/train.py": TRAIN["train.py"], "src/settings.py": "RATE = 0.1"})
    project.write({"sub/train.py": "", "src/settings.py": "RATE = 'stale'"}, "node1")
    words = ["PYTHONPATH=/run/project/src", "python", "/run/project/sub/train.py"]
    for flags in ([], ["--cwd", "sub"], ["--cwd", "/run/project/src/"]):
        assert project.lines(project.sync(*flags, *words, hosts="node1")) == ["0.1"]


def test_programs_on_the_path_come_from_the_copy(project):
    project.write({"bin/tool": "#!/bin/sh\necho new"}, mode=0o755)
    project.write({"bin/tool": "#!/bin/sh\necho stale"}, "node1", mode=0o755)
    job = project.sync("A=1", "PATH=/run/project/bin:/usr/bin:/bin", "tool", hosts="node1")
    assert project.lines(job) == ["new"]


def test_other_absolute_paths_of_sent_files_are_refused(project):
    project.write({**TRAIN, "conf/a b.yaml": "", "data/big": "", ".gitignore": "/data"})
    for words, path in [
        (["bash", "-c", "ulimit -n 4096; python /run/project/train.py"], "/train.py"),
        (["sh", "-c", "cd /run/project && python train.py"], ""),
        (["env", "PYTHONPATH=/opt:/run/project", "python", "-c", "import settings"], ""),
        (["python", "train.py", "--config=/run/project/conf/a b.yaml"], "/conf/a b.yaml"),
        (["CONFIGS=/run/project/conf", "python", "train.py"], "/conf"),
    ]:
        headline = project.sync(*words, status=2).headline()
        assert headline.startswith(f"the command names /run/project{path}, which"), words
    others = ["/run/project/data", "/run/project/new.pt", "/run/project-2", "/mnt/run/project"]
    project.sync("python", "train.py", *others)


def test_a_large_folder_is_refused_with_its_biggest_files(project):
    project.write({"train.py": "", "data/b.bin": b"0" * 2 * MIB, "small": b"0" * MIB})
    with (project.own / "data/a.bin").open("wb") as sparse:
        sparse.truncate(300 * MIB)
    for words in ([], ["check"]):
        job = project.run(*words, "--sync", "-H", "node1", "true", status=2)
        assert re.search(r"300.0 MiB +data/a.bin\n +2.0 MiB +data/b.bin\n", job.stderr)
        assert "raise --sync-limit" in job.stderr
    (project.own / "data/a.bin").unlink()
    assert "limit is 2.5 MiB" in project.sync("--sync-limit=2.5M", "true", status=2).stderr
    assert not project.store("node1").exists()
    project.sync("--sync-limit", "4 MiB", "true")


def test_bad_input_is_explained(project):
    project.write({"train.py": "", "/run/project-other/x.py": "", ".gitignore": "train.py"})
    for words, fault in [
        (["--sync-limit", "5", "true"], "'5' is not a size"),
        (["--sync-back", "../x", "true"], "'../x' is not in the current folder"),
        (["--sync-back", "*.pt", "true"], "'*.pt' is a pattern"),
        (["--cwd", "~", "true"], "--cwd ~ is outside the current folder"),
        (["--cwd", "nowhere", "true"], "--cwd must name a folder that --sync sends"),
        (["train.py"], "train.py is missing on node1, node2\n  --sync left it out"),
        (["python", "/run/project-other/x.py"], "--sync sends only the current folder"),
    ]:
        assert fault in project.sync(*words, status=2).stderr
    assert "goes with --sync" in project.run("--sync-back", "x", "true", status=2).stderr


def test_a_full_or_foreign_store_stops_the_launch(project):
    project.write({"big": noise(2 * MIB)})
    node = project["node1"]
    node.run("mkdir /run/small && mount -t tmpfs -o size=1m tmpfs /run/small", check=True)
    options = {"hosts": "node1", "env": {"HVDRUN_SYNC_DIR": "/run/small"}}
    job = project.sync("true", status=255, **options)
    assert job.headline() == "cannot use 1 of 1 host, so no rank was started"
    assert "No space left on device" in job.stderr
    assert not node.run("find /run/small -type f -size +0").stdout
    node.run("chown 12345 /run/small/*", check=True)
    assert "not a folder of this user's" in project.sync("true", status=255, **options).stderr


def test_a_slow_transfer_can_be_stopped_shows_progress_and_keeps_the_heartbeat(make_cluster):
    site = ClusterSite(make_cluster(1))
    site.run("-H", "node1", "true")
    folder = site.cluster.home / "project"
    folder.mkdir()
    (folder / "big").write_bytes(noise(6 * MIB))
    site.cluster.run("tc qdisc add dev eth0 root tbf rate 10mbit burst 32k latency 1s", check=True)
    store = site["node1"].home / ".hvdrun/sync/v1"
    cut_short = site.start("--sync", "-H", "node1", "true", cwd=folder)
    wait_until(lambda: list(store.rglob("big")), "the transfer to begin")
    cut_short.signal(signal.SIGINT).finish(130)
    assert os.listdir(folder) == ["big"]
    job = site.run("--sync", "--host-timeout", 4, "-H", "node1", "wc", "-c", "big", cwd=folder)
    assert by_rank(job.stdout) == {0: [f"{6 * MIB} big"]}
    assert re.search(r"sync: \d+% of 6.0 MiB sent to 1 host", job.stderr)
    assert len(list(store.rglob("big"))) == 1


def test_a_host_that_joins_later_gets_the_version_that_the_job_started_with(project):
    hosts = project.folder / "hosts"
    project.write({**TRAIN, "train.py": ELASTIC})
    hosts.write_text("node1:1\n")
    job = project.start("--sync", "--host-discovery-script", f"cat {hosts}", "python", "train.py")
    job.wait_for("rates")
    project.write({"settings.py": "RATE = 0.2"})
    hosts.write_text("node1:1\nnode2:1\nlocalhost:1\n")
    assert job.finish().stdout.count("rates [0.1, 0.1, 0.1]") == 3


def test_a_restart_keeps_the_version_and_what_ranks_wrote(project):
    go, written = project.folder / "go", project.folder / "written"
    script = f"""echo "old $(cat saved 2>/dev/null)"; {AWAIT.format(go)}
        [ "$TORCHELASTIC_RESTART_COUNT" = 1 ] && exit
        echo 7 >saved; touch {written}$RANK; {AWAIT.format(f"{written}0")}; exit $RANK"""
    project.write({"x.sh": script})
    job = project.start("--sync", "--max-restarts", 1, "-H", "localhost,node1", "sh", "x.sh")
    job.wait_for("old", 2)
    (project.own / "x.sh").unlink()
    project.write({"x.sh": "echo edited"})
    go.touch()
    assert project.lines(job.finish()) == ["old ", "old 7", "old ", "old 7"]
    assert "--sync makes a copy on localhost too" in job.stderr


def test_a_spare_with_a_copy_does_not_join_a_shared_folder_that_was_edited(project):
    go, shared = project.folder / "go", project.folder / "shared"
    shared.mkdir()
    (shared / "lr.yaml").write_text("old\n")
    script = f'cat lr.yaml; {AWAIT.format(go)}; [ "$RANK$TORCHELASTIC_RESTART_COUNT" != 10 ]'
    healthy = ["--health-check", f'[ "$(hostname)" != node1 ] || [ ! -e {go} ]']
    words = ["-np", 2, "--max-restarts", 1, *healthy, "-H", "localhost,node1,node2", *shell(script)]
    project["node2"].run(f"mount -t tmpfs tmpfs {shared}", check=True)
    job = project.start("--sync", *words, cwd=shared).wait_for("<stdout>:old", 2)
    (shared / "lr.yaml").write_text("new\n")
    go.touch()
    assert project.lines(job.finish(2)) == ["old", "old"]
    assert "lr.yaml has been edited since the job started, so localhost would run" in job.stderr


def test_an_edit_that_only_some_ranks_could_see_is_reported(project):
    go = project.folder / "go"
    project.write({"x.sh": f"echo ready; {AWAIT.format(go)}", "settings.py": ""})
    job = project.start("--sync", "-H", "localhost,node1", "sh", "x.sh").wait_for("ready", 2)
    project.write({"settings.py": "RATE = 0.2"})
    go.touch()
    assert "warning: settings.py was edited while the job ran" in job.finish().stderr


@pytest.mark.parametrize("flags", [["--mpi"], ["--remote-exec", "ssh {host} {command}"]])
def test_other_ways_to_start(project, flags):
    project.write({"x": "#!/bin/sh\ncat rate; echo >out.$(hostname)", "rate": "0.1\n"}, mode=0o755)
    job = project.sync(*flags, "--sync-back", ".", "./x")
    assert project.lines(job) == ["0.1", "0.1"]
    assert {"out.node1", "out.node2"} < set(os.listdir(project.own))


def test_an_agent_that_listens_takes_and_returns_files(make_cluster):
    site = ClusterSite(make_cluster(1, sshd=False))
    key, folder = site.folder / "key", site.cluster.home / "project"
    key.write_bytes(noise(32))
    folder.mkdir()
    (folder / "in").write_bytes(noise(6 * MIB))
    agent = site["node1"].popen(["hvdrun-agent", "listen", "--key", key], stderr=subprocess.PIPE)
    assert b"listening" in agent.stderr.readline()
    flags = ["-H", "node1", "--agent-port", 7433, "--agent-key", key]
    site.run("--sync", "--sync-back=out", *flags, "cp", "in", "out", cwd=folder)
    assert (folder / "out").read_bytes() == noise(6 * MIB)


def test_jobs_that_start_together_get_a_copy_each(project):
    project.write({"sub/file": "sent\n"})
    script = shell("cat sub/file; echo rewritten >sub/file")
    jobs = [project.start("--sync", "-H", "node1", *script) for _ in range(4)]
    assert [project.lines(job.finish()) for job in jobs] == [["sent"]] * 4
    assert len(project.copies("node1")) == 4


def test_copies_on_each_node_run_the_leaders_folder(project):
    project.write({"x.sh": "echo leader"}, "node1")
    project.write({"x.sh": "echo stale"}, "node2")

    def start(*flags):
        copies = []
        for rank, host in enumerate(["node1", "node2"]):
            project.popen = project[host].popen
            words = ["--nnodes", 2, "--node-rank", rank, "--rdzv-endpoint", "node1:7000", *flags]
            options = {"cwd": project.path, "env": {"HVDRUN_SECRET": "s" * 32}}
            copies.append(Launch(project, ["hvdrun", *words, "sh", "x.sh"], **options))
        return copies

    for copy in start():
        assert "x.sh differs from the launcher's on node2" in copy.finish(2).stderr
    assert "".join(copy.finish().stdout for copy in start("--sync")).count("leader") == 2


def test_from_python(project):
    caller = """
import hvdrun, helper
print(hvdrun.run(helper.work, num_proc=2, hosts="node1,node2", sync=True, sync_back=["out"]))
"""
    helper = "def work():\n    open('out', 'w').write('done')\n    return {!r}"
    project.write({"src/caller.py": caller, "src/helper.py": helper.format("new")})
    project.write({"src/helper.py": helper.format("stale")}, "node2")
    result = project.cluster.run([sys.executable, "src/caller.py"], cwd=project.path, check=True)
    assert result.stdout == "['new', 'new']\n"
    assert (project.own / "out").read_text() == "done"
