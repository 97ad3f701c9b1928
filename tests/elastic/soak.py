"""One elastic job through hundreds of random kills, hangs, joins and partitions.

Run it as root: python -m tests.elastic.soak [--events 200] [--seed 1]

Events come in bursts, so that some fall into the recovery from another. Each burst spares one host,
since no job outlives the last copy of its state. The job must then return to its full size and
commit again. In the end it must have the weights of an undisturbed run, and leave no process.
The launcher must name a rank or host for each loss, and only those that were struck.
"""

import argparse
import contextlib
import random
import re
import signal
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from tests.elastic.jobs import QUICK_RETURN, ElasticJob
from tests.support.cluster import Cluster
from tests.support.cluster_host import wait_until
from tests.support.jobs import ROOT
from tests.support.launches import ClusterSite

HOSTS, SLOTS, HOST_TIMEOUT, PEER_TIMEOUT, STALL_LIMIT = 4, 2, 4, 6, 10
WEIGHTS = {"kill": 5, "kill agent": 1, "preempt": 1, "unlist": 2, "list": 4, "partition": 2}


class Soak:
    def __init__(self, job, seed):
        self.job, self.random = job, random.Random(seed)
        self.names = [host.name for host in job.site.cluster.hosts]
        self.listed = set(self.names)
        self.counts = Counter()
        self.single_faults = 0
        self.struck = set()

    def publish(self):
        self.job.list(*sorted(self.listed))

    def happen(self, kind, name):
        """False if it does not apply to this host at present."""
        host = self.job.site[name]
        if kind in ("list", "unlist"):
            if (name in self.listed) == (kind == "list"):
                return False
            self.listed ^= {name}
            self.publish()
        elif name not in self.listed:
            return False
        elif kind == "partition":
            host.cut()
            time.sleep(self.random.uniform(0.5, 1.75) * HOST_TIMEOUT)
            host.reconnect()
        else:
            agents = [p for p in self.job.site.named("hvdrun-agent") if p in host.processes()]
            workers = [p for p in host.processes() if "tests.elastic.worker" in p.argv]
            if not (victims := workers if kind == "kill" else agents):
                return False
            number = signal.SIGTERM if kind == "preempt" else signal.SIGKILL
            with contextlib.suppress(ValueError, ProcessLookupError):  # It has just ended.
                host.kill(self.random.choice(victims).inner_pid, number)
        return True

    def burst(self, most):
        spared = self.random.choice(sorted(self.listed))
        others = [name for name in self.names if name != spared]
        for _ in range(min(most, self.random.randint(1, 3))):
            while True:
                (kind,) = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
                if self.happen(kind, name := self.random.choice(others)):
                    break
            self.counts[kind] += 1
            self.struck.add(name)
            time.sleep(self.random.uniform(0, 0.05))

    def workers(self):
        """The last line of each worker that is alive."""
        alive = {(n, p.inner_pid) for n in self.listed for p in self.job.site[n].processes()}
        latest = {(line["host"], line["pid"]): line for line in self.job.lines("training")}
        return [line for key, line in latest.items() if key in alive]

    def single_fault(self):
        """Strikes one rank of a whole job. The next line must begin with that rank or its host."""
        kind = self.random.choice(["kill", "kill", "hang", "cut link"])
        victim, *others = self.random.sample(self.workers(), SLOTS + 1)
        host, name = self.job.site[victim["host"]], f"rank {victim['rank']} on {victim['host']}"
        seen = len(self.job.changes())
        if kind == "cut link":
            peer = next(w["host"] for w in others if w["host"] != host.name)
            for other in self.listed - {host.name}:
                host.ignore(self.job.site[other])
            either = f"({host.name}|{peer})" if len(self.listed) == 2 else host.name
            headline = f"{either} left: it is cut off"
        else:
            host.kill(victim["pid"], signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
            headline = f"{name} {'was killed by SIGKILL' if kind == 'kill' else 'stalled the job'}"
        line = wait_until(lambda: self.job.changes()[seen:], f"a line on the {kind}", 120)[0]
        match = re.match(headline, line)
        assert match, f"{line!r} is not {headline!r}"
        self.counts[kind] += 1
        self.single_faults += 1
        self.struck |= {host.name, *match.groups()}
        if kind != "kill":
            host.ignore()
            self.list_anew(*match.groups() or [host.name])

    def list_anew(self, name):
        """A host that has held the job up twice stays out until then."""
        self.happen("unlist", name)
        self.job.site[name].wait_until_idle()
        time.sleep(2.5)  # For two runs of the discovery script.
        self.happen("list", name)

    def check_blame(self, since):
        said = self.job.launch.stderr[since:]
        losses = r"(node\d)(?= was killed| was lost| stalled| exited| left| did not)"
        blamed = {
            n for line in re.findall(r"(?m)^hvdrun: .*", said) for n in re.findall(losses, line)
        }
        assert blamed <= self.struck, f"{blamed - self.struck} did nothing wrong:\n{said}"

    def is_whole(self):
        assert self.job.launch.process.poll() is None, self.job.output()
        size = SLOTS * len(self.listed)
        return sum(line["size"] == size for line in self.workers()) == size

    def await_recovery(self):
        mark = self.job.site.folder / "committed"
        while True:
            wait_until(self.is_whole, "the full size")
            for _ in range(2):
                mark.unlink(missing_ok=True)
                wait_until(mark.exists, "a commit")
            if self.is_whole():
                return

    def run(self, events):
        self.publish()
        flags = ["--host-discovery-script", "cat hosts", "--slots-per-host", SLOTS, "--min-np", 2]
        flags += ["--host-timeout", HOST_TIMEOUT, "--connect-timeout", 3, *QUICK_RETURN]
        flags += ["--stall-check-warning-time-seconds", STALL_LIMIT]
        flags += ["--stall-check-shutdown-time-seconds", STALL_LIMIT]
        self.job.start(*flags, env={"HVDRUN_PEER_TIMEOUT": PEER_TIMEOUT})
        self.await_recovery()
        while (left := events - self.counts.total()) > 0:
            since = len(self.job.launch.stderr)
            self.struck = set()
            if len(self.listed) > 1 and self.random.random() < 0.25:
                self.single_fault()
            else:
                self.burst(left)
            self.await_recovery()
            self.check_blame(since)
        return self.job.finish()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    parser.add_argument("--events", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    build = args.build.resolve()
    env = {"PATH": f"{build}/bin:/usr/bin:/bin:/usr/sbin", "PYTHONPATH": f"{build}/python"}

    began = time.monotonic()
    with contextlib.closing(Cluster(env, HOSTS)) as cluster:
        soak = Soak(ElasticJob(ClusterSite(cluster), env), args.seed)
        try:
            steps = soak.run(args.events)
        except AssertionError:
            print(soak.counts, soak.job.output(), sep="\n", file=sys.stderr)
            raise
        pauses = [float(s) for s in re.findall(r"a pause of (\S+) s", soak.job.launch.stderr)]
    print(", ".join(f"{count} {kind}" for kind, count in soak.counts.most_common()))
    print(f"{soak.single_faults} single faults, each with the right headline")
    print(f"{steps} steps in {time.monotonic() - began:.0f} s; right weights, no process left")
    print(f"{len(pauses)} pauses: median {statistics.median(pauses):.2f} s, worst {max(pauses)} s")


if __name__ == "__main__":
    main()
