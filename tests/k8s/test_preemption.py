"""The recipe for pre-emption: examples/numpy_preemptible.py, with the manifests' preStop hooks."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest
import yaml

from tests.k8s.pods import ROOT, Pods
from tests.k8s.trainer_pods import TrainerPods
from tests.support.launches import ClusterSite, Launch

pytestmark = pytest.mark.cluster

ROLES = yaml.safe_load((ROOT / "k8s/jobs/preemptible.yaml").read_text())["spec"]["mpiReplicaSpecs"]
LAUNCHER, WORKER = (ROLES[role]["template"]["spec"]["containers"][0] for role in ROLES)
RUNTIME, _ = yaml.safe_load_all((ROOT / "k8s/trainer/mpi.yaml").read_text())
NODE_JOB = RUNTIME["spec"]["template"]["spec"]["replicatedJobs"][0]
(NODE,) = NODE_JOB["template"]["spec"]["template"]["spec"]["containers"]
COMMAND = [word.replace("/opt/", f"{ROOT}/") for word in LAUNCHER["command"][:-1]]


class Attempts:
    """One job, which the operator starts again after each pre-emption."""

    def __init__(self, pods, container):
        self.pods, self.saved_step = pods, 0
        self.hook = [
            "unshare",
            "--mount-proc",
            *container["lifecycle"]["preStop"]["exec"]["command"],
        ]
        self.missing = pods.cluster.hosts
        pods.cluster.set_names({pods.name(pod): pod.address for pod in pods.cluster.hosts})

    def start(self, *words):
        """Starts the launcher, and new pods for the workers that were pre-empted."""
        job = self.pods.start([*COMMAND, "model.npz", *words])
        for pod in self.missing:
            self.pods.start_worker(pod)
        return job.wait_for(f"starting at step {self.saved_step}\n", 2 * len(self.pods.listed))

    def preempt(self, *, workers=(), launcher=False, status):
        """As the kubelet does: a worker's hook runs, and then all of its processes end."""
        job = self.start("--steps=1000000000", "--save-every=1000000000")
        hooks = [pod.popen(self.hook) for pod in workers]
        if launcher:
            pid = job.process.pid
            os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
        for pod, hook in zip(workers, hooks, strict=True):
            assert hook.wait(120) == 0
            for process in pod.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            pod.wait_until_idle()
        assert job.process.wait(120) in status, job.stdout + job.stderr
        (step,) = map(int, re.findall(r"saved step (\d+)", job.stdout))
        assert step > self.saved_step
        self.saved_step, self.missing = step, workers

    def finish_like_a_job_that_never_stopped(self):
        steps = f"--steps={self.saved_step + 3}"
        resumed = self.start(steps).finish()
        whole = self.pods.start([*COMMAND, "other.npz", steps]).finish()
        (result,) = re.findall(r"weights after .*\n", whole.stdout)
        assert result in resumed.stdout


def test_an_mpijob_saves_and_resumes_whichever_pod_is_preempted(make_cluster, image):
    attempts = Attempts(Pods(make_cluster, image, "OpenMPI"), WORKER)
    with_rank_0, other = attempts.pods.cluster.hosts
    attempts.preempt(workers=[with_rank_0], status=[255])
    attempts.preempt(workers=[other], status=[255])
    attempts.preempt(launcher=True, status=[143])
    attempts.finish_like_a_job_that_never_stopped()


def test_a_trainjob_saves_and_resumes_when_all_pods_are_preempted(make_cluster, image):
    attempts = Attempts(TrainerPods(make_cluster, image), NODE)
    # The status is that of whichever signal the launcher learns of first.
    attempts.preempt(workers=attempts.pods.cluster.hosts, launcher=True, status=[143, 255])
    attempts.finish_like_a_job_that_never_stopped()


def test_torch_pods_save_and_resume_when_one_is_preempted(make_cluster):
    cluster = make_cluster(2, sshd=False)
    site = ClusterSite(cluster)
    runtime, job = yaml.safe_load_all((ROOT / "k8s/trainer/torch.yaml").read_text())
    pod = runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    (secret,) = pod["spec"]["containers"][0]["env"]
    trainer = job["spec"]["trainer"]
    env = {secret["name"]: "0123456789abcdef" * 4, "PET_NNODES": trainer["numNodes"]}
    env |= {"PET_NPROC_PER_NODE": trainer["numProcPerNode"], "PET_MASTER_ADDR": "node1"}

    def start(*words):
        as_process_1 = ["unshare", "--pid", "--fork", "--mount-proc"]
        pods = []
        for rank, host in enumerate(cluster.hosts):
            site.popen = host.popen
            variables = {**env, "PET_NODE_RANK": rank, "PET_MASTER_PORT": 29500}
            pods.append(Launch(site, [*as_process_1, *COMMAND, *words], env=variables))
        return pods

    def weights(*words):
        leader, _ = (pod.finish() for pod in start(*words))
        return re.findall(r"starting at step (\d+)", leader.stdout), leader.stdout.split("after")[1]

    leader, follower = start("model.npz", "--steps=1000000000", "--save-every=1000000000")
    leader.wait_for("starting at step 0\n", 4)
    pid = follower.process.pid
    os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
    assert follower.process.wait(120) in (143, 255)
    (step,) = re.findall(r"saved step (\d+)", leader.finish(255).stdout)
    steps = f"--steps={int(step) + 3}"
    starts, resumed = weights("model.npz", steps)
    assert starts == [step] * 4
    assert resumed.splitlines()[0] == weights("other.npz", steps)[1].splitlines()[0]
