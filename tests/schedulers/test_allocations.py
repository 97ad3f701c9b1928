"""Jobs in an allocation, given by its variables alone. test_slurm.py has the real scheduler."""

import pytest

from tests.support.launches import ClusterSite, by_rank

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("PBS_NODEFILE", "node2\nnode2\nnode1\n"),
        ("LSB_DJOB_HOSTFILE", "node2\nnode2\nnode1\n"),
        ("PE_HOSTFILE", "node2 2 all.q@node2 UNDEFINED\nnode1 1 all.q@node1 UNDEFINED\n"),
    ],
)
def test_the_other_schedulers_hosts_are_reached_over_ssh_without_their_program(
    cluster, variable, text
):
    (cluster.work / "nodes").write_text(text)
    job = ClusterSite(cluster).run("hostname", env={variable: cluster.work / "nodes"})
    assert by_rank(job.stdout) == {0: ["node2"], 1: ["node2"], 2: ["node1"]}
