"""Unchanged scripts for Trainer, accelerate, Lightning and FSDP2, on two SSH hosts and a spare.

`--trainers ENV` names an environment with torch, transformers, accelerate and lightning.
"""

import re
from pathlib import Path

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, Launch

pytestmark = [pytest.mark.cluster, pytest.mark.needs("--trainers")]

SCRIPTS = Path(__file__).with_name("scripts")
HANG_LINE = (SCRIPTS / "task.py").read_text().split("# The planted hang")[0].count("\n") + 1
FLAGS = ["--nnodes", "2", "--nproc-per-node", "1"]


def results(*outputs):
    """The host, whether it resumed, and the weights of each rank."""
    pattern = r"rank (\d) on (\w+): resumed=(\w+) weights=([\d.]+)"
    return [found[1:] for found in sorted(re.findall(pattern, "".join(outputs)))]


def weights_under_torchrun(site, python, script):
    folder = site.folder / "torchrun"
    folder.mkdir()
    command = [python, "-m", "torch.distributed.run", *FLAGS, "--master-addr", "node1"]
    launches = []
    for number, name in enumerate(site.names):
        site.popen = site[name].popen
        launches.append(Launch(site, [*command, "--node-rank", number, script], cwd=folder))
    site.popen = site.cluster.popen
    (_, _, weights), _ = results(*(launch.finish().stdout for launch in launches))
    return weights


@pytest.mark.parametrize("name", ["trainer", "accelerate", "lightning", "fsdp2"])
def test_a_hang_is_explained_and_a_spare_finishes_the_training(make_cluster, pytestconfig, name):
    site = ClusterSite(make_cluster(3))
    python = pytestconfig.getoption("--trainers").absolute() / "bin/python"
    script = SCRIPTS / f"with_{name}.py"
    weights = weights_under_torchrun(site, python, script)

    job = site.start(
        *("-H", "node1,node2,node3", *FLAGS, "--max-restarts", 1, "--host-timeout", 5),
        *("--stall-check-warning-time-seconds", 5, script),
        env={"PYTHON_EXEC": str(python), "HANG": "1"},
    )
    job.wait_for(f"task.py:{HANG_LINE}")
    wait_until(lambda: re.search(rf"rank 1 on node2.*task.py:{HANG_LINE}", job.stderr), "its host")
    stacks = site.cluster.run(["hvdrun", "status", "--stacks"], check=True).stdout
    assert re.search(rf"\n\nrank 1 on node2.*task.py:{HANG_LINE}.*\n\nrank 0 on", stacks, re.S)

    site["node2"].cut()
    assert results(job.finish().stdout) == [("node1", "True", weights), ("node3", "True", weights)]
