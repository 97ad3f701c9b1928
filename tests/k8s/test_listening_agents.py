"""Restricted pods, whose only command is `hvdrun-agent listen`, as in k8s/jobs/restricted.yaml."""

import os
import shutil
import signal
from pathlib import Path

import pytest
import yaml

from tests.k8s.pods import ROOT, TRAIN, Pods
from tests.support.cluster_files import GUEST, GUEST_ID
from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, shell

pytestmark = pytest.mark.cluster

REPLICAS = yaml.safe_load((ROOT / "k8s/jobs/restricted.yaml").read_text())["spec"][
    "mpiReplicaSpecs"
]
LAUNCHER, WORKER = (
    REPLICAS[role]["template"]["spec"]["containers"][0]["command"]
    for role in ("Launcher", "Worker")
)


class ListeningPods(Pods):
    """The agent becomes process 1 of each worker."""

    init = shell("until [ -x /run/command ]; do sleep 0.02; done; exec /run/command")

    def start_worker(self, pod):
        agent = shutil.which("hvdrun-agent", path=self.cluster.env["PATH"])
        pod.run(["install", "-D", "-t", "/run/image", agent], check=True)
        user = GUEST_ID if self.user else 0
        restrict = f"setpriv --reuid={user} --regid={user} --clear-groups --no-new-privs"
        variables = f"HOME={self.env['HOME']} PATH=/run/image:$PATH"
        command = f"#!/bin/sh\nexport {variables}\nexec {restrict} {' '.join(WORKER)}\n"
        pod.write("/run/command", command, mode="755")


def test_a_launcher_without_python_trains_on_listening_agents(make_cluster, image):
    pods = ListeningPods(make_cluster, image, "OpenMPI")
    lines = pods.run([*LAUNCHER[:-1], "-c", TRAIN])
    assert lines == [f"j-worker-{rank // 2} 3.0 -1.0 None" for rank in range(4)]


def test_they_need_no_root_serve_job_after_job_and_end_at_sigterm(make_cluster):
    pods = ListeningPods(make_cluster, {"PATH": os.defpath, "IMAGE": "own"}, "MPICH", user=GUEST)
    command = [*LAUNCHER[:-2], *shell("(sleep 1000 &); echo $(id -un) $IMAGE")]
    assert pods.run(command) == [f"{GUEST} own"] * 4
    again = pods.cluster.run(command, env=pods.env, user=GUEST, check=True)
    assert again.stdout.count(f"{GUEST} own") == 4
    pod = pods.cluster.hosts[0]
    children = Path(f"/proc/{pod.pid}/task/{pod.pid}/children")
    wait_until(lambda: not children.read_text(), "process 1 to reap")
    os.kill(pod.pid, signal.SIGTERM)
    wait_until(lambda: not children.exists(), "the pod to end")


def test_sigterm_to_a_pod_lets_its_ranks_save(make_cluster):
    pods = ListeningPods(make_cluster, {"PATH": os.defpath}, "MPICH")
    assert pods.run([*LAUNCHER[:-2], "echo", "up"]) == ["up"] * 4
    script = shell("trap 'sleep 0.5; echo saved; exit' TERM; echo ready; sleep 1000")
    job = ClusterSite(pods.cluster).start(*LAUNCHER[1:-2], *script, env=pods.env)
    job.wait_for("ready", 4)
    os.kill(pods.cluster.hosts[0].pid, signal.SIGTERM)
    job.finish(255)
    assert job.stdout.count("saved") == 4
