"""Pods as the operator lays them out for MPIJob v2beta1, with the SSH settings of k8s/."""

import shutil
import subprocess
from types import MappingProxyType

from tests.support.cluster_files import GUEST_ID, make_key
from tests.support.cluster_host import HostSpec, tool
from tests.support.jobs import ROOT
from tests.support.launches import ClusterSite, Launch

HOSTFILE = "/etc/mpi/hostfile"
IMPLEMENTATIONS = {
    "OpenMPI": ("{} slots=2", {"OMPI_MCA_orte_default_hostfile": HOSTFILE}),
    "Intel": ("{}:2", {"I_MPI_HYDRA_HOST_FILE": HOSTFILE, "I_MPI_PERHOST": "2"}),
    "MPICH": ("{}:2", {"HYDRA_HOST_FILE": HOSTFILE}),
}

TRAIN = """
import os, socket, numpy as np, horovod.numpy as hvd
hvd.init()
x = np.random.default_rng(hvd.rank()).normal(size=(64, 2))
weights = np.zeros(2)
for _ in range(40):
    weights -= 0.5 * hvd.allreduce(x.T @ (x @ weights - x @ [3, -1]) / len(x))
print(socket.gethostname(), *weights.round(3), os.environ.get("NVIDIA_VISIBLE_DEVICES"))
"""


class Pods:
    """No name resolves and no sshd runs until `become_ready`."""

    init = HostSpec.init
    worker_command = (tool("sshd"), "-De")
    launcher_name, worker_name = "j-launcher", "j-worker-{}"
    launcher_variables = MappingProxyType({"K_MPI_JOB_ROLE": "launcher"})

    def __init__(self, make_cluster, image, implementation, user=None, launcher_works=False):
        container = {"sshd": False, "init_env": image, "init": self.init}
        workers = [HostSpec(self.worker_name.format(i), **container) for i in range(2)]
        launcher = HostSpec(self.launcher_name, sshd=False)
        self.cluster = cluster = make_cluster(workers, launcher=launcher)
        self.site = ClusterSite(cluster)
        self.user = user
        self.sshd_configs = dict.fromkeys(cluster.hosts, (ROOT / "k8s/sshd_config").read_text())
        self.listed = self.with_launcher() if launcher_works else cluster.hosts
        cluster.set_names({})
        self.provide_access()

        line, variables = IMPLEMENTATIONS[implementation]
        lines = "".join(line.format(self.name(pod)) + "\n" for pod in self.listed)
        cluster.launcher.write("/etc/mpi/..2026_01_01/hostfile", lines, mode="444")
        links = "cd /etc/mpi && ln -s ..2026_01_01 ..data && ln -s ..data/hostfile ."
        cluster.run(links, check=True)
        self.env = {**self.launcher_variables, **variables}
        if not launcher_works:
            self._use_launcher_image()

    @staticmethod
    def name(pod):
        return f"{pod.name}.j.default.svc"

    def with_launcher(self):
        return [self.cluster.launcher, *self.cluster.hosts]

    def set_key_mode(self, key):
        if self.user:
            key.chmod(0o644)

    def provide_access(self):
        self.cluster.launcher.write("/etc/ssh/ssh_config", (ROOT / "k8s/ssh_config").read_text())
        secret = self.cluster.folder / "secret"
        secret.mkdir()
        make_key(secret / "id_rsa", "-t", "ecdsa", "-b", "521", "-m", "PEM")
        shutil.copy(secret / "id_rsa.pub", secret / "authorized_keys")
        self.set_key_mode(secret / "id_rsa")
        folder = self.cluster.home / (self.user or "") / ".ssh"
        for pod in (self.cluster.launcher, *self.cluster.hosts):
            pod.run(["mount", "-n", "--bind", "-o", "ro", secret, folder], check=True)

    def _use_launcher_image(self):
        programs = self.cluster.folder / "launcher-image"
        programs.mkdir()
        for name in ("hvdrun", "hvdrun-agent"):
            shutil.copy(shutil.which(name, path=self.cluster.env["PATH"]), programs)
        (programs / "horovodrun").symlink_to("hvdrun")
        (programs / "ssh").symlink_to(tool("ssh"))
        for name in ("python", "python3"):
            (programs / name).write_text("#!/bin/sh\n: >python-started\nkill -SEGV $$\n")
            (programs / name).chmod(0o755)
        self.env |= {"PATH": programs, "PYTHONPATH": None, "NVIDIA_VISIBLE_DEVICES": ""}
        self.env["HOME"] = self.cluster.home / (self.user or "")

    def become_ready(self):
        self.cluster.set_names({self.name(pod): pod.address for pod in self.cluster.hosts})
        for pod in self.cluster.hosts:
            self.start_worker(pod)

    def start_worker(self, pod):
        pod.write("/etc/ssh/sshd_config", self.sshd_configs[pod])
        pod.popen(
            self.worker_command, env=pod.spec.init_env, user=self.user, stderr=subprocess.DEVNULL
        )

    def in_new_container(self, command):
        container = [tool("unshare"), "--pid", "--fork", "--mount-proc"]
        if self.user:
            container += [f"--setuid={GUEST_ID}", f"--setgid={GUEST_ID}"]
        return [*container, *command]

    def start(self, command):
        """Starts the launcher's container. The launcher is the only child of the process."""
        return Launch(self.site, self.in_new_container(command), env=self.env)

    def run(self, command):
        """Starts the launcher first, and the workers once it has said whom it waits for."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        launcher = self.cluster.popen(self.in_new_container(command), env=self.env, **pipes)
        said = ""
        while "waiting" not in said:
            said += (line := launcher.stderr.readline())
            assert line, said
        assert self.name(self.cluster.hosts[0]) in said
        self.become_ready()
        stdout, stderr = launcher.communicate(timeout=300)
        assert launcher.returncode == 0, said + stderr
        assert not (self.cluster.work / "python-started").exists()
        return [line.partition(">:")[2] for line in sorted(stdout.splitlines())]
