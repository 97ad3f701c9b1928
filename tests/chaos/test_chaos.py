"""Jobs with a random fault at a random moment. Each must end in time, with the right status and the
true cause named, and leave no process, file or shared memory. scripts/chaos runs hundreds."""

import contextlib
import random
import re
import time
from pathlib import Path

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.moments import MOMENTS
from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite

pytestmark = pytest.mark.cluster

WAYS = {"libssh": [], "ssh": ["--ssh-client", "program"], "mpi": ["--mpi"]}


class Job:
    """Four ranks, of which node1 has two. The seed picks the rank to strike, and so the host."""

    DEADLINE = 60
    size = 4

    def __init__(self, site, command, seed, hold):
        self.site, self.random = site, random.Random(seed)
        self.rank = self.random.randrange(self.size)
        hosts = site.cluster.hosts
        self.host = (hosts[0], hosts[0], hosts[1], hosts[-1])[self.rank]
        self.holds = [site.folder / f"hold-{hold}.{rank}" for rank in range(self.size)]
        for file in self.holds if hold else []:
            file.touch()
        self.on_resume = contextlib.ExitStack()
        layout = "node1:2,node2:2" if len(hosts) == 2 else "node1:2,node2:1,node3:1"
        self.launch = site.start("-H", layout, "--grace-time", 0.5, *command)

    def let_go(self, ranks):
        for rank in ranks:
            self.holds[rank].unlink(missing_ok=True)

    def resume(self):
        """Takes away whatever has kept the job at the moment of its fault."""
        self.on_resume.close()
        self.let_go(range(self.size))

    def pause(self):
        """From 3 ms to a second, as often within the start-up as after it."""
        time.sleep(10 ** self.random.uniform(-2.5, 0))

    def _find(self, what, matches):
        def found():
            assert self.launch.process.poll() is None, self.launch.stderr
            for process in self.host.processes():
                with contextlib.suppress(OSError):
                    if matches(Path(f"/proc/{process.pid}")):
                        return process.pid

        return wait_until(found, what)

    def _is_child_of(self, entry, name):
        parent = (entry / "stat").read_text().rpartition(")")[2].split()[1]
        return Path(f"/proc/{parent}/comm").read_text() == f"{name}\n"

    def rank_pid(self):
        marker = f"\0HOROVOD_RANK={self.rank}\0".encode()
        return self._find(
            "the rank",
            lambda p: (
                marker in (p / "environ").read_bytes() and self._is_child_of(p, "hvdrun-agent")
            ),
        )

    def agent_pid(self):
        return self._find(
            "the agent",
            lambda p: (
                (p / "comm").read_text() == "hvdrun-agent\n" and self._is_child_of(p, "rank-keeper")
            ),
        )

    def release(self):
        (self.site.folder / "done").touch()
        self.resume()

    def ends(self, status, headline, details=""):
        """The launcher's last message must begin with `headline`, and hold `details`."""
        self.resume()
        assert self.launch.process.wait(self.DEADLINE) == status, self.launch.stderr
        last = re.split(r"^hvdrun: ", self.launch.stderr, flags=re.MULTILINE)[-1]
        assert re.match(headline, last) and re.search(details, last), self.launch.stderr

    def loses_host(self, reason, name=None):
        """Before the ranks have started, the hosts at fault are listed below the headline."""
        name = name or self.host.name
        cause = r"cannot (reach|use) \d of 2 hosts|the hosts cannot all reach each other"
        start = f"({cause}), so no rank"
        self.ends(255, rf"(lost|cannot use) {name}\b.*({reason})|{start}", rf"{name}\b.*({reason})")

    def succeeds(self):
        self.release()
        assert self.launch.process.wait(self.DEADLINE) == 0, self.launch.stderr
        assert self.launch.stdout.count("finished") == self.size


def pytest_generate_tests(metafunc):
    first, _, end = metafunc.config.getoption("--chaos").partition(":")
    cases = [
        (
            seed,
            list(FAULTS)[seed % len(FAULTS)],
            list(WAYS)[(seed + seed // len(FAULTS)) % len(WAYS)],
            list(MOMENTS)[(seed + seed // len(FAULTS)) % len(MOMENTS)],
        )
        for seed in range(int(first), int(end or int(first) + 1))
    ]
    metafunc.parametrize(("seed", "fault", "way", "moment"), cases)


def test_a_job_with_a_fault(make_cluster, build_dir, seed, fault, way, moment):
    strike, flags, hosts = FAULTS[fault]
    reach, hold = MOMENTS[moment]
    site = ClusterSite(make_cluster(hosts, sshd_config=("SetEnv TMPDIR=/run/tmp",)))
    site["launcher"].run(
        "mkdir /run/logs && mount -t tmpfs -o size=16m tmpfs /run/logs", check=True
    )
    for host in site.cluster.hosts:
        host.run(["mkdir", "/run/tmp"], check=True)
    records = ("--env", f"HVDRUN_RECORD_DIR={site.folder}")

    job = Job(site, [*WAYS[way], *flags, *records, build_dir / "tests/chaos_worker"], seed, hold)
    reach(job)
    strike(job)

    site.wait_until_idle()
    find = "find /run/tmp /dev/shm -mindepth 1 ! -name hvdrun-0"  # That is the agent's cache.
    for host in site.cluster.hosts:
        assert host.run(find, check=True).stdout == ""
