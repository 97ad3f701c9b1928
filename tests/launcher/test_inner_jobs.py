"""A job that is started from inside another, or from a scheduler's task."""

import sys

import pytest

from tests.support.launches import by_rank, shell

ELASTIC = ("-np", 1, "--min-np", 1)
DEFAULTS = ("OMP_NUM_THREADS", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "PYTHONUNBUFFERED")


def defaults_of(rank):
    return {name: rank[name] for name in DEFAULTS}


@pytest.mark.cluster
def test_an_inner_job_chooses_its_own_defaults(remote):
    # The outer job has one host, and so chooses loopback and a smaller share of the cores.
    outer = ["hvdrun", "-np", "2", *shell('[ $RANK = 1 ] || exec "$@"'), "sh"]
    hosts = ("-H", "localhost:1,node1:1")
    alone = remote.environments(*hosts)
    inside = remote.environments(*hosts, prefix=outer)
    assert list(map(defaults_of, inside)) == list(map(defaults_of, alone))
    assert inside[1]["GLOO_SOCKET_IFNAME"] == "eth0"


def test_the_users_values_pass_through_both_jobs(local):
    outer = ["hvdrun", "-np", "1", "--env", "GLOO_SOCKET_IFNAME=flag", "env", "OMP_NUM_THREADS=77"]
    (rank,) = local.environments("-np", 1, prefix=outer, env={"NCCL_SOCKET_IFNAME": "ib9"})
    assert [rank[name] for name in DEFAULTS] == ["77", "flag", "ib9", "1"]


def test_an_elastic_worker_has_no_place_for_torch_or_jax_not_even_an_outer_jobs(local):
    (alone,) = local.environments(*ELASTIC)
    (inside,) = local.environments(*ELASTIC, prefix=["hvdrun", "-np", "1"])
    assert inside.keys() == alone.keys()
    assert not {"LOCAL_RANK", "RANK", "WORLD_SIZE", "MASTER_ADDR", "JAX_PROCESS_ID"} & alone.keys()


def test_no_rank_takes_itself_for_a_task_of_srun_or_a_node_of_torchrun(site):
    names = ("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS", "PET_NNODES")
    env = {**dict.fromkeys(names, 1), "PET_NODE_RANK": 0}
    assert not env.keys() & site.environments(*site.two, env=env)[1].keys()
    assert site.environments(*site.two, "-x", "SLURM_NTASKS", env=env)[1]["SLURM_NTASKS"] == "1"


SHOW = shell("echo $OMP_NUM_THREADS $TORCH_NCCL_ASYNC_ERROR_HANDLING $TORCHELASTIC_RUN_ID")


@pytest.mark.parametrize(
    "users",
    [
        pytest.param({}, id="default"),
        pytest.param({"TORCH_NCCL_ASYNC_ERROR_HANDLING": 1}, id="own", marks=pytest.mark.full),
    ],
)
def test_what_torchrun_chose_is_dropped_but_the_same_value_from_the_user_is_not(local, users):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--no-python"]
    torchrun.append("--local-addr=127.0.0.1")
    outer = [*torchrun, "--nproc-per-node=2", *shell('[ $RANK = 1 ] || "$@"; exit'), "sh"]
    job = local.run(*ELASTIC, *SHOW, prefix=outer, env=users)
    assert by_rank(job.stdout) == by_rank(local.run(*ELASTIC, *SHOW, env=users).stdout)
