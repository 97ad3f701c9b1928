"""A real Slurm on the test cluster: three nodes without sshd, each with 8 CPUs and 4 made-up GPUs.

The partition `urgent` pre-empts the default one.
"""

import contextlib
import shutil
import subprocess

from tests.k8s.pods import TRAIN
from tests.support.cluster import Cluster
from tests.support.cluster_host import wait_until

CONFIGURATION = """
ClusterName=test
SlurmctldHost=launcher
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
ProctrackType=proctrack/{tracking}
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=1,sched_interval=1
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=30
BatchStartTimeout=120
Prolog=/etc/slurm/prolog
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu,nic
NodeName=node[1-3] CPUs=8 Gres=gpu:4,nic:1
PartitionName=all Nodes=ALL Default=YES PriorityTier=1 GraceTime=3
PartitionName=urgent Nodes=ALL PriorityTier=10 PreemptMode=off
"""
GRES = "Name=gpu File=/run/gpu/nvidia[0-3] Flags=nvidia_gpu_env\nName=nic File=/run/gpu/nic0\n"
PROLOG = "#!/bin/sh\n[ ! -e /run/prolog-seconds ] || /bin/sleep $(/bin/cat /run/prolog-seconds)\n"
DEVICES = """mkdir /run/gpu && cd /run/gpu || exit
for name in nvidia0 nvidia1 nvidia2 nvidia3 nic0; do mknod $name c 1 3; done"""
PLACE = 'echo "$SLURMD_NODENAME $WORLD_SIZE ${CUDA_VISIBLE_DEVICES-none}"'


class Slurm:
    """`tracking` says whom Slurm signals: with "linuxproc" every process of a step, and with "pgid"
    only those in the task's process group. The usual "cgroup" also signals little but the task."""

    def __init__(self, env, tracking):
        assert shutil.which("slurmd", path=env["PATH"]), "Slurm is missing; run scripts/setup"
        self.cluster = Cluster(env, 3, sshd=False, shared_home=True)
        self.folder = self.cluster.work
        self.output = self.folder / "output"
        try:
            self._start(tracking)
        except BaseException:
            self.close()
            raise

    def _start(self, tracking):
        (self.folder / "train.py").write_text(TRAIN)
        (self.folder / "place").write_text(PLACE)
        for host in (self.cluster.launcher, *self.cluster.hosts):
            host.write("/etc/slurm/slurm.conf", CONFIGURATION.format(tracking=tracking))
            host.write("/etc/slurm/gres.conf", GRES)
            # No cgroup is used. This keeps Slurm from looking for them.
            host.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
            host.write("/etc/slurm/prolog", PROLOG, mode="755")
            host.run(DEVICES, check=True)
            daemon = "slurmctld" if host is self.cluster.launcher else "slurmd"
            with (host.folder / "slurm.log").open("w") as log:
                host.popen([daemon, "-D"], stdout=log, stderr=subprocess.STDOUT)
        self.wait_until_idle()

    def close(self):
        self.cluster.close()

    def command(self, line):
        return self.cluster.run(line, check=True).stdout.strip()

    def submit(self, flags, line):
        self.output.write_text("")
        command = ["sbatch", "--parsable", "--open-mode=append", "--output", self.output]
        script = f"#!/bin/bash\n{line}\n"
        return self.cluster.run([*command, *flags.split()], input=script, check=True).stdout.strip()

    def batch(self, flags, line, status=0):
        """Runs a batch script to its end, and returns its output."""
        self.submit(flags, f"{line}; echo status $?")
        output = self.wait_until_idle()
        assert output.endswith(f"status {status}\n"), output
        return output.removesuffix(f"status {status}\n")

    def wait_for(self, text, count=1):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.output.read_text().count(text) >= count, repr(text), 120)
        assert self.output.read_text().count(text) == count, self.output.read_text()

    def wait_until_idle(self):
        """Returns what the last job printed, once no process of it is left."""
        wait_until(lambda: not self.cluster.run("squeue -h 2>&1").stdout, "an empty queue", 120)
        wait_until(lambda: self.cluster.run("sinfo -p all -ho %T").stdout == "idle\n", "idle nodes")
        hosts = self.cluster.hosts
        wait_until(lambda: all(len(host.processes()) == 1 for host in hosts), "only slurmd")
        return self.output.read_text() if self.output.exists() else ""

    def reset(self):
        self.command("scancel --signal=KILL --full --user=root; scancel --user=root")
        self.cluster.run("scontrol update NodeName=node3 State=RESUME")
        self.wait_until_idle()
