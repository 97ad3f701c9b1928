"""Jobs in an allocation, given by its variables alone. test_slurm.py has the real scheduler."""

import pytest

from tests.k8s.exec_pods import ExecPods
from tests.k8s.pods import TRAIN
from tests.support.launches import ClusterSite, by_rank

pytestmark = pytest.mark.cluster

# Runs the last three words on each node of --nodelist, as one step with a shared stdout.
SRUN = """#!/bin/bash
echo step >>steps
for word; do [[ $word = --nodelist=* ]] && IFS=, read -ra nodes <<<"${word#*=}"; done
for node in "${nodes[@]}"; do
  /run/kube/kubectl exec "$node" -- env SLURMD_NODENAME="$node" "${@: -3}" &
done
wait
"""


@pytest.fixture
def slurm(make_cluster, clean_env):
    pods = ExecPods(make_cluster, clean_env).become_ready()
    pods.cluster.launcher.write("/run/slurm/srun", SRUN, mode="755")
    allocation = {"SLURM_JOB_NODELIST": "j-worker-[0-1]", "SLURM_TASKS_PER_NODE": "2,1"}
    pods.cluster.env |= {**allocation, "PATH": "/run/slurm:" + clean_env["PATH"]}
    return ClusterSite(pods.cluster)


def test_under_slurm_one_srun_starts_all_agents_whatever_the_fan_out(slurm):
    job = slurm.run("--fan-out", 1, "python3", "-c", TRAIN)
    assert by_rank(job.stdout) == {r: [f"j-worker-{r // 2} 3.0 -1.0 None"] for r in range(3)}
    assert (slurm.folder / "steps").read_text() == "step\n"


def test_a_failing_srun_is_quoted(slurm):
    refusal = "#!/bin/sh\necho 'srun: error: Job has expired' >&2; exit 1"
    slurm["j-launcher"].write("/run/slurm/srun", refusal, mode="755")
    stderr = slurm.run("true", status=255).stderr
    assert "j-worker-0, j-worker-1: srun exited with code 1: srun: error: Job has expired" in stderr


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
