import contextlib
import os
import signal

import pytest

from tests.record.records import Jobs
from tests.support.launches import ClusterSite, LocalSite


@pytest.fixture
def jobs(clean_env, tmp_path):
    """This machine, with a home and a TMPDIR in which no other test has left a record."""
    folders = {name: tmp_path.resolve() / name.lower() for name in ("HOME", "TMPDIR", "WORK")}
    for folder in folders.values():
        folder.mkdir()
    work = folders.pop("WORK")
    site = LocalSite({**clean_env, **folders}, work)
    yield Jobs(site, folders["HOME"])
    site.close()
    for process in site.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


@pytest.fixture
def make_cluster_jobs(make_cluster):
    """Takes Cluster's arguments."""

    def make(*args, **options):
        cluster = make_cluster(*args, **options)
        cluster.env["TMPDIR"] = str(cluster.work)
        return Jobs(ClusterSite(cluster), cluster.home)

    return make
