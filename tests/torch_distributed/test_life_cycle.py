"""How groups of the back end "hvdrun" start, end and fail, in programs that do not import it."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.cluster_host import wait_until
from tests.support.jobs import run_bare
from tests.support.launches import ClusterSite, Launch, by_rank

PROGRAM = Path(__file__).with_name("program.py")


def program(name):
    return [sys.executable, str(PROGRAM), name]


def place(comment):
    before = PROGRAM.read_text().split(f"  # {comment}\n")[0]
    return f"{PROGRAM}:{len(before.splitlines())}"


def test_groups_come_and_go_under_torchrun(local):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr"]
    command = [*torchrun, "127.0.0.1", "--nproc-per-node", 2, PROGRAM, "again_and_again"]
    assert Launch(local, command).finish().stdout.count("done") == 2


@pytest.mark.cluster
def test_torchrun_on_two_hosts_needs_no_secret_and_exit_handlers_may_call(make_cluster):
    site, jobs = ClusterSite(make_cluster(2)), []
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "node1"]
    for number, name in enumerate(site.names):
        site.popen = site[name].popen
        flags = ["--nnodes", 2, "--node-rank", number]
        jobs.append(Launch(site, [*torchrun, *flags, PROGRAM, "exit_handler"]))
    assert [job.finish().stdout for job in jobs] == ["the total is 2\n"] * 2


def test_ranks_with_different_secrets_do_not_meet(local):
    script = 'HVDRUN_SECRET=$(printf %040d "$RANK") exec "$@"'
    job = local.run("-np", 2, "sh", "-c", script, "sh", *program("start"), status=1)
    assert "does not know the secret" in job.stderr


TORCHRUN_ON_EACH_HOST = """exec "$0" -m torch.distributed.run --nnodes 2 --node-rank $RANK \\
--nproc-per-node 2 --master-addr $MASTER_ADDR --master-port $MASTER_PORT "$@" """
PRIVATE_LAUNCHES = {
    "mpi": (["--mpi", *program("private_groups")], "the total is 2", 2),
    "restart": (
        ["--max-restarts", 1, *program("private_groups_after_restart")],
        "the total is 2",
        4,
    ),
    "elastic": (["--min-np", 2, *program("private_groups_of_elastic_workers")], "total is 2", 2),
    "torchrun": (["sh", "-c", TORCHRUN_ON_EACH_HOST, *program("private_groups")], "total is 4", 4),
}


@pytest.mark.full
@pytest.mark.cluster
@pytest.mark.parametrize("launch", PRIVATE_LAUNCHES)
def test_under_hvdrun_the_secret_stays_out_of_the_store(cluster, launch):
    site, (words, line, count) = ClusterSite(cluster), PRIVATE_LAUNCHES[launch]
    assert site.run("-np", 2, *site.two, *words).stdout.count(line) == count


@pytest.mark.full
@pytest.mark.cluster
def test_ranks_that_cannot_reach_the_rendezvous_still_meet(local):
    """As in a container, they have hvdrun's variables but a network of their own."""
    both = 'ip link set lo up; for n in 0 1; do HOROVOD_RANK=$n RANK=$n "$@" & done; wait'
    script = f"[ $RANK = 1 ] || exec unshare --net sh -c '{both}' sh \"$@\""
    job = local.run("-np", 2, "sh", "-c", script, "sh", *program("private_groups"))
    assert job.stdout.count("the total is 2") == 2


def test_a_subgroup_goes_on_after_rank_0_has_finished(local):
    lines = by_rank(local.run("-np", 3, *program("without_rank_0")).stdout)
    assert all("lost rank 0" in lines[rank][0] for rank in (1, 2))


def test_forked_children_make_groups_of_their_own(local):
    assert "done" in local.run("-np", 1, *program("forked_children")).stdout


def test_ranks_that_never_come_are_named(local):
    job = Launch(local, program("absent_rank")).finish(1)
    assert "timed out after 0.2 s, waiting for ranks 1, 2 of 3 to make the group" in job.stderr


@pytest.mark.parametrize("name", ["unseen_mismatch", "unseen_mismatch_in_child"])
def test_a_mismatch_that_nothing_waits_for_fails_the_job(local, name):
    job = local.run("-np", 2, *program(name), status=1)
    assert "never waited for has failed" in job.stderr
    assert "the ranks disagree on the shape: [1] from rank 0" in job.stderr


def test_a_deadlock_across_groups_is_explained_and_ended(local):
    flags = ("-np", 2, "--stall-check-shutdown-time-seconds", 1)
    report = local.run(*flags, *program("deadlock"), status=1).stderr
    assert "deadlock: every rank is waiting" in report
    assert re.search(rf"rank 0 on \S+ waits in all_reduce .*, at {place('in backward')}", report)
    group = r"collective 1 of group 1 \(evaluation\)"
    assert re.search(rf"rank 1 on \S+ waits in barrier, {group}, at {place('in barrier')}", report)


def test_an_idle_rank_is_named_by_the_runtime_and_by_the_launcher(local):
    os.mkfifo(local.folder / "go")  # Reading it keeps the rank on one line, and uses no CPU.
    job = local.start("-np", 2, "--stall-check-warning-time-seconds", 4, *program("slow_rank"))
    job.wait_for("rank 1 on localhost is busy elsewhere")
    job.wait_for(f"rank 1 on localhost is idle, at {place('idle')}")
    wait_until(lambda: "rank 1 on localhost keeps other ranks waiting" in job.stderr, "the blame")
    (local.folder / "go").write_bytes(b"")
    assert "every rank is waiting," not in job.finish().stderr.replace("Not every", "")


def test_a_future_may_complete_after_the_profiler_has_stopped(local, build_dir):
    fence = f"LD_PRELOAD={build_dir}/tests/libfence_freed.so"
    local.run("-np", 2, "env", fence, *program("future_outlives_profiler"))


def test_a_timeout_holds_while_rank_0_is_stopped(local):
    job = local.start("-np", 2, *program("stopped_rank_0"))
    job.wait_for("timed out after 0.5 s, without an answer from rank 0")
    assert job.process.wait(60) != 0
    assert "rank 0 on localhost" in job.headline()


def test_ddp_raises_when_a_rank_is_killed(clean_env):
    survivor, _ = run_bare(program("killed_rank"), 2, clean_env, timeout=120)
    assert survivor.returncode == 1
    assert "lost rank 1" in survivor.stdout


@pytest.mark.parametrize("looks_for_back_ends", [True, False])
def test_an_old_pytorch_gets_a_clear_message(local, looks_for_back_ends):
    """The installed PyTorch poses as an old one."""
    script = f"""
import torch, torch.distributed as dist
from importlib.metadata import entry_points
torch.__version__ = torch.torch_version.TorchVersion("2.13.0+cpu")
if not {looks_for_back_ends}:
    del dist.Backend._ensure_backend_registered
    entry_points(group="torch.backends")["hvdrun"].load()()
    dist.Backend._ensure_backend_registered = lambda name: None
dist.init_process_group("hvdrun", store=dist.HashStore(), rank=0, world_size=1)
"""
    job = Launch(local, [sys.executable, "-c", script]).finish(1)
    assert "needs PyTorch 2.16 or later, and this is 2.13.0+cpu" in job.stderr
