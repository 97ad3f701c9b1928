"""A job of PBS, Torque, LSF or Grid Engine on the test cluster, with stand-ins for their programs.

The job's script runs on `launcher`, and its other host is node1. Each has four made-up GPUs.
"""

import json
import sys
from pathlib import Path

from tests.support.cluster import HostSpec
from tests.support.cluster_host import wait_until
from tests.support.doubles import library_path
from tests.support.launches import ClusterSite

STAND_IN = Path(__file__).parents[1] / "doubles" / "batch_tasks.py"
COOKIE = "6B8B4567327B23C6643C986966334873"
# Only pbsdsh is on PATH. The launcher is listed with a domain, and each host has 3 CPUs.
NODES = "launcher.site\n" * 3 + "node1\n" * 3
PBS_JOB = {"PBS_JOBID": "1", "PBS_JOBCOOKIE": COOKIE, "PBS_NODEFILE": "/run/job/nodes"}
JOBS = {
    "pbs_tmrsh": ("/run/pbs/bin", PBS_JOB),
    "pbsdsh": ("/run/torque", {**PBS_JOB, "PBS_VERSION": "TORQUE-6.1.3"}),
    "blaunch": (
        "/run/lsf",
        {"LSB_JOBID": "1", "LSF_BINDIR": "/run/lsf", "LSB_MCPU_HOSTS": "launcher.site 3 node1 3"},
    ),
    "qrsh": (
        "/run/sge/bin/lx-amd64",
        {"JOB_ID": "1", "SGE_ROOT": "/run/sge", "ARC": "lx-amd64", "PE_HOSTFILE": "/run/job/pe"},
    ),
}


class BatchSite(ClusterSite):
    """`here` and `there` are the variables that the scheduler adds on the launcher and on node1."""

    def __init__(self, make_cluster, build_dir, program, here=None, there=None, sshd=False):
        super().__init__(make_cluster([HostSpec("node1", sshd=sshd)]))
        cluster, launcher = self.cluster, self.cluster.launcher
        self.state = cluster.folder / "scheduler"
        self.state.mkdir()
        self.stand_in = stand_in = [sys.executable, "-IS", str(STAND_IN), str(self.state)]
        folder, job = JOBS[program]
        self.program = f"{folder}/{program}"
        script = f'#!/bin/sh\nexec {" ".join(stand_in)} {program} "$@"\n'
        launcher.write(self.program, script, mode="755")
        if program == "qrsh":
            launcher.write("/run/job/pe", "launcher.site 3 q@l UNDEFINED\nnode1 3 q@n UNDEFINED\n")
        elif program != "blaunch":
            launcher.write("/run/job/nodes", NODES)
            launcher.write("/etc/pbs.conf", "PBS_SERVER=launcher\nPBS_EXEC=/run/pbs\n")

        daemon = [*stand_in, "daemon", "node1"]
        self["node1"].popen(daemon, env={"PBS_JOBCOOKIE": COOKIE, **(there or {})})
        wait_until((self.state / "node1").exists, "the scheduler's daemon")
        cluster.env |= {
            **job,
            **(here or {}),
            "DOUBLE_NVIDIA_GPUS": 4,
            "LD_LIBRARY_PATH": library_path(build_dir, "nvml", "cuda_driver"),
        }
        if program == "pbsdsh":
            cluster.env["PATH"] += f":{folder}"

    def tasks(self):
        """The command lines that the scheduler's program was given."""
        audit = self.state / "audit"
        return list(map(json.loads, audit.read_text().splitlines())) if audit.exists() else []

    def signal_task(self, number):
        """Signals the session of the task on node1, as PBS does."""
        self["node1"].run([*self.stand_in, "signal", "node1", int(number)], check=True)

    def processes(self, *names):
        return [p for p in super().processes(*names) if "daemon" not in p.argv]
