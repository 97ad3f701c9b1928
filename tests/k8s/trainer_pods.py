"""Pods as Kubeflow Trainer v2.3 lays them out for a runtime with the MPI policy."""

import shutil
from types import MappingProxyType

from tests.k8s.pods import Pods
from tests.support.cluster_files import GUEST_ID


class TrainerPods(Pods):
    """No variable names a role. The launcher is a node too, and its name never resolves."""

    # The shell stands for tini, whose variables the pod's user can read.
    worker_command = ("sh", "-c", '"$@"; exit', "sh", *Pods.worker_command)
    launcher_name, worker_name = "j-launcher-0-0", "j-node-0-{}"
    launcher_variables = MappingProxyType(
        {
            "KUBERNETES_SERVICE_HOST": "10.77.0.250",
            "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
            "OMPI_MCA_orte_set_default_slots": "2",
            "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
        }
    )

    def __init__(self, make_cluster, image, user=None):
        image = {name: value for name, value in image.items() if name != "K_MPI_JOB_ROLE"}
        super().__init__(make_cluster, image, "OpenMPI", user=user, launcher_works=True)
        self.env["HOME"] = self.cluster.home / (user or "")

    @staticmethod
    def name(pod):
        return f"{pod.name}.j"

    def with_launcher(self):
        return [*self.cluster.hosts, self.cluster.launcher]

    def set_key_mode(self, key):
        # Tests that need Python run as root, since its folder may be closed to others. They keep
        # mode 0600, because OpenSSH refuses Trainer's 0640 from the key's owner.
        if self.user:
            shutil.chown(key, group=GUEST_ID)
            key.chmod(0o640)
