"""A training job on three test hosts, whose ranks are killed to time its recovery."""

import os
import random
import re
import signal
import sys
import time
from typing import Any, NamedTuple

from benchmarks.setting import Command
from tests.support.cluster import Cluster
from tests.support.cluster_host import wait_until

HOSTS = 3
PATIENCE = 180


class Step(NamedTuple):
    """A rank's first finished step after a change."""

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

    def start_torchrun(self, *program: str) -> None:
        """On each host. It restarts all three ranks when one fails."""
        command = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={HOSTS}"]
        command += ["--max-restarts=1000", "--rdzv-backend=c10d", "--rdzv-endpoint=node1:29400"]
        # With a shared store, restarted ranks read the addresses of the dead ones, and fail.
        variables = ["GLOO_SOCKET_IFNAME=eth0", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
        for host in self.cluster.hosts:
            self.start(["env", *variables, *command, "--rdzv-id=recovery", *program], host)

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

    def kill(self, victim: Step) -> float:
        """Returns the time of the signal."""
        (process,) = (p for p in self.cluster[victim.host].processes() if p.inner_pid == victim.pid)
        killed = time.monotonic()
        os.kill(process.pid, signal.SIGKILL)
        return killed

    def pause_after_killing(self, victim: Step, size_afterwards: int) -> tuple[float, float]:
        """Returns the pause, and when it ended."""
        time.sleep(0.2 + 0.1 * random.random())
        killed = self.kill(victim)
        end = max(step.time for step in self.first_steps(killed, size_afterwards))
        return end - killed, end
