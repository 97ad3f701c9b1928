"""The launcher as a container's first process, and workers whose images differ from its own."""

import os
import signal

import pytest

from tests.support.cluster_host import HostSpec, wait_until
from tests.support.launches import ClusterSite, by_rank, shell

pytestmark = pytest.mark.cluster

NEW_CONTAINER = ("unshare", "--pid", "--fork", "--mount-proc")
LAUNCHER_POD = {"K_MPI_JOB_ROLE": "launcher", "NVIDIA_VISIBLE_DEVICES": "", "POD_NAME": "launcher"}
WORKER_POD = {
    "PATH": "/run/image/bin:/usr/bin:/bin",
    "LD_LIBRARY_PATH": "/run/image/lib",
    "IMAGE": "worker",
    "NVIDIA_VISIBLE_DEVICES": "all",
    "POD_NAME": "worker",
    "NCCL_DEBUG": "WARN",
}


def pods(make_cluster, init_env):
    init = ("env", "--chdir=/usr", "--ignore-signal=CHLD", "sleep", "infinity")
    return ClusterSite(make_cluster([HostSpec("node1", init=init, init_env=init_env)]))


def test_ranks_keep_their_own_containers_variables_under_the_users(make_cluster):
    site = pods(make_cluster, {**WORKER_POD, "TYPED": "worker", "FLAG": "worker"})
    pod = {"IMAGE": "launcher", "PYTHONHOME": "/none", "EPOCHS": "3", "NCCL_DEBUG": "INFO"}
    prefix = [*NEW_CONTAINER, *shell('TYPED=user "$@"; exit'), "sh"]
    flags = ("-H", "node1:1", "--env", "FLAG=user")
    (rank,) = site.environments(*flags, env={**LAUNCHER_POD, **pod}, prefix=prefix)
    users = {"TYPED": "user", "FLAG": "user", "EPOCHS": "3", "NCCL_DEBUG": "INFO"}
    assert {**WORKER_POD, **users}.items() <= rank.items()
    assert "PYTHONHOME" not in rank and "K_MPI_JOB_ROLE" not in rank


def test_the_program_and_folder_come_from_the_workers_image(make_cluster):
    site = pods(make_cluster, WORKER_POD)
    site["node1"].write("/run/image/bin/train", "#!/bin/sh\npwd\n", mode="755")
    for name in ("bin/python", "bin/train"):
        site["launcher"].write(f"/run/launcher-only/{name}", "#!/bin/sh\n", mode="755")
    env = {**LAUNCHER_POD, "PATH": f"/run/launcher-only/bin:{site.cluster.env['PATH']}"}
    job = site.run("-H", "node1:1", "train", "bin", env=env, cwd="/run/launcher-only")
    assert by_rank(job.stdout) == {0: ["/usr"]}
    assert "cannot run train on node1" in site.run("-H", "node1:1", "train", status=127).stderr


def test_without_the_containers_variables_the_launchers_serve_and_the_user_is_told(make_cluster):
    # Like an sshd that is process 1, this leaves no copy of the container's variables.
    init = ("env", "-i", "--ignore-signal=CHLD", "sleep", "infinity")
    login = "SetEnv PATH=/usr/bin:/opt/own/bin:/bin IMAGE=worker"
    site = ClusterSite(make_cluster(1, init=init, sshd_config=(login,)))
    env = {**LAUNCHER_POD, "LD_LIBRARY_PATH": "/lib", "IMAGE": "launcher"}
    (rank,) = site.environments("-H", "node1:1", env=env, prefix=NEW_CONTAINER)
    assert rank["PATH"] == f"/opt/own/bin:{site.cluster.env['PATH']}:/usr/bin:/bin"
    assert (rank["LD_LIBRARY_PATH"], rank["IMAGE"]) == ("/lib", "worker")
    job = site.run("-H", "node1:1", "train", env=LAUNCHER_POD, status=127)
    assert "sshd has erased its container's variables" in job.stderr


def test_a_retried_launcher_clears_its_last_attempt_and_nothing_else(make_cluster):
    site = pods(make_cluster, WORKER_POD)
    site["node1"].popen(["sleep", "1003"])
    script = shell("(setsid env -i sleep 1001 &); echo ready; exec sleep 1002")
    flags = ("-H", "node1:1", "--host-timeout", 1000)
    site.start(*flags, *script, env=LAUNCHER_POD, prefix=NEW_CONTAINER).wait_for("ready")
    wait_until(lambda: len(site.named("sleep")) == 3, "the first attempt's processes")

    job = site.run(*flags, "true", env=LAUNCHER_POD, prefix=NEW_CONTAINER)
    assert job.stderr == "hvdrun: ended what an earlier launcher left on node1\n"
    left = [["sleep", "1003"]]
    wait_until(lambda: [p.argv for p in site.processes("node1")] == left, "the clean-up")


def test_a_retried_launcher_lets_its_last_attempt_save_first(make_cluster):
    site = pods(make_cluster, WORKER_POD)
    script = shell("trap 'sleep 1; touch saved; exit' TERM; echo ready; sleep 1000")
    flags = ("-H", "node1:1", "--host-timeout", 1000)
    site.start(*flags, *script, env=LAUNCHER_POD, prefix=NEW_CONTAINER).wait_for("ready")
    site.run(*flags, "test", "-e", site.folder / "saved", env=LAUNCHER_POD, prefix=NEW_CONTAINER)


def test_two_jobs_from_one_launcher_container_leave_each_other_alone(make_cluster):
    site = pods(make_cluster, WORKER_POD)
    script = shell("echo ready; until [ -e done ]; do sleep 0.02; done")
    first = site.start("-H", "node1:1", *script, env=LAUNCHER_POD).wait_for("ready")
    assert site.run("-H", "node1:1", "touch", "done", env=LAUNCHER_POD).stderr == ""
    first.finish()


def test_as_process_1_it_reaps_orphans_and_obeys_sigterm(remote):
    # The container's entry point leaves a child behind, which hvdrun inherits.
    entry = shell('(until [ -e go ]; do sleep 0.02; done) & echo $! >orphan; exec "$@"')
    script = """
trap 'echo saved; exit' TERM; touch go
while [ -e /proc/$(cat orphan) ]; do sleep 0.02; done; echo reaped; sleep 1000 & wait"""
    job = remote.start("-np", 1, *shell(script), prefix=[*NEW_CONTAINER, *entry, "sh"])
    job.wait_for("reaped")
    with open(f"/proc/{job.process.pid}/task/{job.process.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGTERM)
    assert by_rank(job.finish(143).stdout) == {0: ["reaped", "saved"]}


def test_the_failure_goes_to_the_termination_log(remote):
    log = remote.folder / "termination-log"
    log.touch()
    mounts = """
mount -t tmpfs none /dev; mknod /dev/null c 1 3; mknod /dev/urandom c 1 9
ln -s "$PWD/termination-log" /dev; exec "$@"
"""
    prefix = ["unshare", "--mount", "sh", "-ec", mounts, "sh"]
    remote.run("-np", 1, "true", prefix=prefix)
    assert log.read_text() == ""
    job = remote.run("-np", 1, *shell("echo why >&2; exit 3"), prefix=prefix, status=3)
    assert log.read_text() == job.stderr.removeprefix("[0]<stderr>:why\n")
    other = remote.folder / "other"
    remote.run("-np", 3, *remote.two, "true", env={"HVDRUN_TERMINATION_LOG": other}, status=2)
    assert other.read_text().startswith("hvdrun: cannot place 3 ranks")
