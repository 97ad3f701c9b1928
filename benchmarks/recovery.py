"""The pause of a job on three SSH hosts, from SIGKILL of a rank to the next finished step.

Run it as root: python -m benchmarks.recovery [--horovod ENVIRONMENT]
"""

import argparse
import os
import random
import re
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.setting import ROOT, Command, Setting
from benchmarks.table import Table
from tests.support.cluster import Cluster
from tests.support.cluster_host import wait_until

HOSTS = 3
WORKER = ["-m", "benchmarks.workers.recovering"]
ELASTIC = ["-np", "3", "--min-np", "2", "--host-discovery-script", "cat hosts"]
PATIENCE = 120


class Step(NamedTuple):
    host: str
    pid: int
    rank: int
    size: int
    time: float


class Job:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.log = cluster, cluster.work / "log"
        (cluster.work / "hosts").write_text(cluster.host_list().replace(",", "\n") + "\n")
        self.log.touch()

    def start(self, command: Command, host: Any = None) -> None:
        with self.log.open("ab") as log:
            (host or self.cluster).popen(command, stdout=log, stderr=log)

    def first_steps(self, after: float, size: int) -> list[Step]:
        """Waits until every rank of a job of this size has finished a step, and sorts by rank."""

        def all_ranks() -> list[Step] | None:
            found = re.findall(r"STEPPED (\S+) (\d+) (\d+) (\d+) (\d+\.\d+)", self.log.read_text())
            steps = [Step(h, int(p), int(r), int(s), float(t)) for h, p, r, s, t in found]
            ranks = {step.rank: step for step in steps if step.time > after and step.size == size}
            return [ranks[rank] for rank in range(size)] if len(ranks) == size else None

        try:
            return wait_until(all_ranks, f"a step on {size} ranks", PATIENCE)
        except AssertionError as error:
            raise SystemExit(f"{error}:\n{self.log.read_text()[-4000:]}") from None

    def pause_after_killing(self, victim: Step, size_afterwards: int) -> tuple[float, float]:
        """Returns the pause, and when it ended."""
        time.sleep(0.2 + 0.1 * random.random())
        (process,) = (p for p in self.cluster[victim.host].processes() if p.inner_pid == victim.pid)
        killed = time.monotonic()
        os.kill(process.pid, signal.SIGKILL)
        end = max(step.time for step in self.first_steps(killed, size_afterwards))
        return end - killed, end


def with_hvdrun(setting: Setting, tries: int) -> list[float]:
    """One job, which grows back to three ranks after each try."""
    pauses, end = [], 0.0
    with setting.cluster(HOSTS) as cluster:
        job = Job(cluster)
        cooldown = ["--blacklist-cooldown-range", "1", "1"]
        job.start(["hvdrun", *ELASTIC, *cooldown, sys.executable, *WORKER, "hvdrun"])
        for attempt in range(tries):
            victim = job.first_steps(end, HOSTS)[attempt % HOSTS]
            pause, end = job.pause_after_killing(victim, HOSTS - 1)
            pauses.append(pause)
    return pauses


def with_horovod(setting: Setting, rank: int) -> float:
    with setting.cluster(HOSTS) as cluster:
        job = Job(cluster)
        program = [f"{setting.horovod}/bin/python", *WORKER, "horovod"]
        job.start(setting.with_horovod("horovodrun", *ELASTIC, *program))
        return job.pause_after_killing(job.first_steps(0, HOSTS)[rank], HOSTS - 1)[0]


def with_torchrun(setting: Setting, rank: int) -> float:
    """It restarts all three ranks."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=3", "--max-restarts=3"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=node1:29400", "--rdzv-id=recovery"]
    # With a shared store, restarted ranks read the addresses of the dead ones, and fail.
    variables = ["GLOO_SOCKET_IFNAME=eth0", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
    with setting.cluster(HOSTS) as cluster:
        job = Job(cluster)
        for host in cluster.hosts:
            job.start(["env", *variables, *command, *WORKER, "torch"], host)
        return job.pause_after_killing(job.first_steps(0, HOSTS)[rank], HOSTS)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    parser.add_argument("--horovod", type=Path, help="an environment with Horovod 0.28.1 and Gloo")
    parser.add_argument("--tries", type=int, default=50, help="for hvdrun")
    parser.add_argument("--peer-tries", type=int, default=3, help="for each of the others")
    args = parser.parse_args()
    horovod = args.horovod and args.horovod.resolve()
    setting = Setting(args.build.resolve(), horovod, rounds=1, rehearsal=False)

    ranks = [attempt % HOSTS for attempt in range(args.peer_tries)]
    pauses = {"hvdrun": with_hvdrun(setting, args.tries)}
    pauses["Horovod"] = [with_horovod(setting, rank) for rank in ranks if args.horovod]
    pauses["torchrun"] = [with_torchrun(setting, rank) for rank in ranks]
    table = Table("From SIGKILL of a rank to the next finished step")
    for name, values in pauses.items():
        for row, pick in [("best", min), ("median", statistics.median), ("worst", max)]:
            if values:
                table.add(f"{name}, {len(values)} tries", row, pick(values))
    print(table.markdown())


if __name__ == "__main__":
    main()
