"""What a rank starts with: arguments, variables, folder and CPUs."""

import os
import re
import socket
import subprocess
import sys

import pytest

from tests.support.cluster_host import wait_until
from tests.support.doubles import FakeSystem
from tests.support.launches import ClusterSite, Launch, by_rank, python, shell

AWKWARD = ["", " two  words ", "a'b\"c", "$(touch x) `y` ;|&*~", "new\nline", "-np", "\udcff\x01é"]


def pick(variables, *names):
    return [variables.get(name) for name in names]


def test_arguments_and_variables_arrive_byte_for_byte(site):
    words = [*AWKWARD, "x" * 100_000]
    script = shell('printf "%s\\0" "$@" >args.$RANK')
    site.run(*site.two, *script, "sh", *words)
    assert (site.folder / "args.1").read_bytes().split(b"\0")[:-1] == list(map(os.fsencode, words))
    sent = {f"V{index}": word for index, word in enumerate(words)}
    assert sent.items() <= site.environments(*site.two, env=sent)[1].items()


@pytest.mark.cluster
def test_only_the_rank_shows_its_arguments_and_nothing_shows_its_variables(remote):
    script = [*shell("echo ready; sleep 1000; :"), "marked-argument"]
    remote.start(*remote.two, *script, env={"KEY": "marked-value"}).wait_for("ready", 2)
    # Until it has become sleep, the shell's child has the same arguments.
    wait_until(lambda: len(remote.named("sleep")) == 2, "both ranks to sleep")
    shown = [p.argv for host in remote.cluster.hosts for p in host.processes()]
    assert [argv for argv in shown if "marked" in " ".join(argv)] == [script, script]


@pytest.mark.cluster
def test_ranks_get_horovods_and_torchruns_places(make_cluster):
    site = ClusterSite(make_cluster(3))
    ranks = site.environments("-np", 5, "-H", "node1:1,node2:3,node3:2")
    names = ("HOSTNAME", "RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE")
    assert [" ".join(each[f"HOROVOD_{name}"] for name in names) for each in ranks] == [
        "node1 0 5 0 1 0 3",
        "node2 1 5 0 3 1 3",
        "node2 2 5 1 3 0 1",
        "node2 3 5 2 3 0 1",
        "node3 4 5 0 1 2 3",
    ]
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "MASTER_ADDR")
    assert pick(ranks[3], *names) == ["3", "5", "2", "3", "1", site["node1"].address]
    assert pick(ranks[3], "HOROVOD_CONTROLLER", "HOROVOD_CPU_OPERATIONS") == ["gloo", "gloo"]
    for name in ("MASTER_PORT", "HVDRUN_JOB_ID", "JAX_COORDINATOR_ADDRESS"):
        assert len({each[name] for each in ranks}) == 1


def test_the_coordinators_ports_are_free_and_differ(local):
    (rank,) = local.environments("-np", 1)
    jax_port = rank["JAX_COORDINATOR_ADDRESS"].removeprefix("127.0.0.1:")
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", int(rank["MASTER_PORT"])))
        second.bind(("127.0.0.1", int(jax_port)))


def test_another_jobs_variables_give_way_but_the_users_choices_stand(site):
    inherited = {"HOROVOD_RANK": 9, "RANK": 9, "OMPI_COMM_WORLD_RANK": 9, "PMI_RANK": 9}
    chosen = {"OMP_NUM_THREADS": "7", "NCCL_SOCKET_IFNAME": "ib9", "PYTHONUNBUFFERED": ""}
    words = ["--env", "MASTER_PORT=1234", "--env", "A=flag", "--env", "B=flag", "B=word=2"]
    rank = site.environments(*site.two, *words, env={**inherited, **chosen, "A": "old"})[1]
    assert pick(rank, *inherited) == ["1", "1", None, None]
    assert chosen.items() <= rank.items()
    assert pick(rank, "MASTER_PORT", "A", "B") == ["1234", "flag", "word=2"]


@pytest.mark.cluster
def test_what_describes_the_launchers_machine_stays_there(remote):
    own = {
        "CUDA_VISIBLE_DEVICES": "",
        "NVIDIA_VISIBLE_DEVICES": "",
        "ZE_AFFINITY_MASK": "0",
        "HOSTNAME": "launcher",
        "DISPLAY": ":0",
        "SSH_TTY": "/dev/pts/9",
        "KUBERNETES_SERVICE_HOST": "10.77.0.1",
        "TMPDIR": "/run/only-here",
    }
    remote["launcher"].write("/run/only-here/file", "")
    env = {**own, "HIP_VISIBLE_DEVICES": "3", "WANDB_MODE": "offline"}
    here, there = remote.environments(
        "-H", "localhost:1,node1:1", "-x", "HIP_VISIBLE_DEVICES", env=env
    )
    assert env.items() <= here.items()
    assert own.keys() & there.keys() == set()
    assert pick(there, "HIP_VISIBLE_DEVICES", "WANDB_MODE", "PATH") == [
        "3",
        "offline",
        here["PATH"],
    ]


def test_omp_num_threads_is_the_ranks_share_of_the_cores(local):
    alone = local.environments("--verbose", "-np", 1)[0]
    cores = int(re.search(r"(\d+) cores?", local.last.stderr)[1])
    assert alone["OMP_NUM_THREADS"] == str(cores)
    for ranks in (2, 3):
        assert local.environments("-np", ranks)[1]["OMP_NUM_THREADS"] == str(max(cores // ranks, 1))


def test_omp_num_threads_counts_a_core_once_whatever_its_hardware_threads(local):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    system = FakeSystem(local.folder / "root")
    for cpu in cpus:
        topology = f"/sys/devices/system/cpu/cpu{cpu}/topology"
        system.write(f"{topology}/thread_siblings_list", ",".join(map(str, cpus)))
    for binding in ("none", "cores"):
        words = ("-np", 1, "--cpu-bind", binding)
        (rank,) = local.environments(*words, env={"HVDRUN_PROBE_ROOT": system.root})
        assert rank["OMP_NUM_THREADS"] == "1"


@pytest.mark.cluster
def test_exported_shell_functions_reach_every_host(remote):
    prefix = ["bash", "-c", 'module() {\n echo "loaded $2"\n}; export -f module; exec "$@"', "bash"]
    job = remote.run(*remote.two, "bash", "-c", "module load cuda", prefix=prefix)
    assert by_rank(job.stdout) == {0: ["loaded cuda"], 1: ["loaded cuda"]}


AFFINITY = python("import os; print(*sorted(os.sched_getaffinity(0)))")


def test_binding_divides_the_cpus_and_is_off_by_default(local):
    allowed = sorted(os.sched_getaffinity(0))
    free = by_rank(local.run("-np", 2, *AFFINITY).stdout)
    assert free[0] == free[1] == [" ".join(map(str, allowed))]
    bound = by_rank(local.run("-np", 2, "--cpu-bind", "cores", *AFFINITY).stdout)
    taken = sorted(int(cpu) for (line,) in bound.values() for cpu in line.split())
    assert taken == (allowed if len(allowed) > 1 else allowed * 2)


def test_ranks_run_in_the_launchers_folder_or_the_one_named(site):
    (site.folder / "sub folder").mkdir()
    (site.folder / "sub folder/run").write_text('#!/bin/sh\necho "$PWD"\n')
    (site.folder / "sub folder/run").chmod(0o755)
    assert by_rank(site.run(*site.two, "pwd").stdout)[1] == [str(site.folder)]
    job = site.run(*site.two, "--cwd", "sub folder", "./run")
    assert by_rank(job.stdout)[1] == [str(site.folder / "sub folder")]


@pytest.mark.cluster
def test_a_missing_folder_is_named_with_its_host(remote):
    for name in ("launcher", "node1"):
        remote[name].write("/run/project/file", "")
    fault = "cannot enter /run/project on node2: No such file or directory"
    job = remote.run(*remote.two, "--cwd", "/run/project", "pwd", status=2)
    assert job.stdout == "" and fault in job.stderr
    job = remote.run(*remote.two, "pwd", cwd="/run/project")
    assert by_rank(job.stdout) == {0: ["/run/project"], 1: [str(remote.cluster.home)]}
    assert job.stderr == f"hvdrun: warning: {fault}; running in {remote.cluster.home}\n"


def test_more_ranks_than_the_soft_limit_has_descriptors_for(local):
    job = Launch(local, shell("ulimit -Sn 64; exec hvdrun -np 60 --output-filename logs echo hi"))
    assert len(by_rank(job.finish().stdout)) == 60


DEAD_PROXY = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), "http://127.0.0.1:9")

AS_HOROVOD_DOES = """
import os, urllib.request
url = "http://{HOROVOD_GLOO_RENDEZVOUS_ADDR}:{HOROVOD_GLOO_RENDEZVOUS_PORT}/a/b".format(**os.environ)
print(urllib.request.urlopen(urllib.request.Request(url, b"value", method="PUT")).status)
"""


@pytest.mark.cluster
def test_the_rendezvous_is_reached_past_a_sites_proxy(remote):
    job = remote.run(*remote.two, *python(AS_HOROVOD_DOES), env=DEAD_PROXY)
    assert by_rank(job.stdout) == {0: ["200"], 1: ["200"]}


@pytest.mark.cluster
def test_our_addresses_join_the_users_exceptions_to_a_proxy(remote):
    ours = f"127.0.0.1,{remote['node1'].address}"
    proxy = {"HTTPS_PROXY": "http://127.0.0.1:9"}
    for env, expected in [
        ({"no_proxy": "a"}, ["a", None]),
        ({**proxy, "NO_PROXY": ".site"}, [f".site,{ours}", None]),
        ({**proxy, "no_proxy": "127.0.0.1", "no_grpc_proxy": "b"}, [ours, f"b,{ours}"]),
        ({**proxy, "no_proxy": "*"}, ["*", ours]),
    ]:
        rank = remote.environments(*remote.two, env=env)[1]
        assert pick(rank, "no_proxy", "no_grpc_proxy") == expected
        assert rank.get("HTTPS_PROXY") == env.get("HTTPS_PROXY")


TORCH = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print("sum", total.item())
dist.destroy_process_group()
"""

JAX = """
import os, jax
from jax.experimental import multihost_utils
jax.distributed.initialize(
    num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
    process_id=int(os.environ["JAX_PROCESS_ID"]))
print("sum", multihost_utils.process_allgather(jax.numpy.array(jax.process_index() + 1)).sum())
"""


@pytest.mark.cluster
@pytest.mark.parametrize(
    "script", [pytest.param(TORCH, id="torch"), pytest.param(JAX, id="jax", marks=pytest.mark.full)]
)
def test_a_frameworks_own_distributed_script_runs_unchanged(remote, script):
    command = (sys.executable, "-c", script)
    job = remote.run(*remote.two, *command, stderr=subprocess.STDOUT, env=DEAD_PROXY)
    assert [lines[-1] for lines in by_rank(job.stdout).values()] == ["sum 3", "sum 3"]
