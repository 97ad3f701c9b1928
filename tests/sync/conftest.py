import re
import shutil
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.launches import ClusterSite, by_rank

#: Each host has a /run of its own.
PROJECT = "/run/project"


class Project(ClusterSite):
    """Jobs start in a folder that only the launcher has."""

    path = PROJECT

    def __init__(self, cluster):
        super().__init__(cluster)
        self.popen = lambda argv, cwd=PROJECT, **options: cluster.popen(argv, cwd=cwd, **options)
        self.own = self.at("launcher", PROJECT)
        self.own.mkdir()

    def at(self, host, path):
        """Where the test finds a path of that host."""
        return Path(f"/proc/{self[host].pid}/root{path}")

    def write(self, files, host="launcher", mode=0o644):
        """Relative names are in the host's folder at the project's path."""
        for name, content in files.items():
            path = self.at(host, Path(PROJECT) / name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            path.chmod(mode)

    def store(self, host):
        return self[host].home / ".hvdrun/sync/v1"

    def copies(self, host):
        return sorted(self.store(host).glob("[!.]*"))

    def sync(self, *words, hosts="node1,node2", **options):
        return self.run("--sync", "-H", hosts, *words, **options)

    def lines(self, job):
        """What all ranks have printed, by rank."""
        return [line for _, lines in sorted(by_rank(job.stdout).items()) for line in lines]

    def results_folder(self, job):
        return self.own / re.search(r"hvdrun-results-[\w-]+", job.stderr)[0]


@pytest.fixture(scope="package")
def three_hosts(cluster_available, clean_env):
    cluster = Cluster(clean_env, 3)
    yield cluster
    cluster.close()


@pytest.fixture
def project(three_hosts):
    site = Project(three_hosts)
    yield site
    site.close()
    site.wait_until_idle()
    for host in (three_hosts.launcher, *three_hosts.hosts):
        for folder in (*site.at(host.name, "/run").glob("project*"), host.home / ".hvdrun/sync"):
            shutil.rmtree(folder, ignore_errors=True)
    for left in three_hosts.work.iterdir():
        shutil.rmtree(left) if left.is_dir() else left.unlink()
