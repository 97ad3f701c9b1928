"""PyTorch's store does not let a stranger into a group of the back end "hvdrun".

The stranger runs the job's own program on another host, and knows only the store's address."""

import sys

import pytest

from tests.support.launches import ClusterSite, Launch

pytestmark = pytest.mark.cluster

# The rank in ABSENT leaves its place open. With SPAWNED, the process spawns the ranks listed there.
PROGRAM = """
import os, signal, torch, torch.distributed as dist
def join(index, ranks):
    if str(ranks[index]) == os.getenv("ABSENT"):
        signal.pause()
    size = int(os.environ["SIZE"])
    dist.init_process_group("hvdrun", os.environ["STORE"], rank=ranks[index], world_size=size)
    dist.all_reduce(total := torch.ones(1))
    assert "ABSENT" not in os.environ or "HVDRUN_SECRET" in os.environ, "a stranger has joined"
    os.write(1, b"the total is %d;" % int(total))
if __name__ == "__main__" and "SPAWNED" in os.environ:
    ranks = [int(rank) for rank in os.environ["SPAWNED"].split()]
    torch.multiprocessing.spawn(join, (ranks,), len(ranks))
elif __name__ == "__main__":
    join(0, [int(os.environ["RANK"]) + int(os.getenv("FIRST", "0"))])
"""
COMMAND = [sys.executable, "program.py"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "node1"]
REFUSED = "could not get the group's secret from rank 0"
SECRET = "the-given-secret-of-32-bytes-or-more"
full = pytest.mark.full


@pytest.fixture
def site(make_cluster):
    site = ClusterSite(make_cluster(2))
    (site.folder / "program.py").write_text(PROGRAM)
    return site


def start(site, host, command, store, **variables):
    site.popen = site[host].popen
    return Launch(site, command, env={"STORE": f"tcp://{store}:29777", "SIZE": 2} | variables)


def test_a_stranger_cannot_take_the_place_of_a_late_rank(site):
    start(site, "launcher", ["hvdrun", *site.two, *COMMAND], "node1", ABSENT=1)
    assert REFUSED in start(site, "launcher", COMMAND, "node1", RANK=1).finish(1).stderr


@pytest.mark.parametrize(
    "starter",
    [
        ["hvdrun", "-np", 2, *COMMAND],
        pytest.param([*TORCHRUN, "--nproc-per-node", 2, "program.py"], marks=full),
    ],
    ids=["hvdrun", "torchrun"],
)
def test_a_rank_does_not_follow_an_invitation_that_a_stranger_posts(site, starter):
    start(site, "node2", COMMAND, "node2", RANK=0)
    assert REFUSED in start(site, "node1", starter, "node2", ABSENT=0).finish(1).stderr


@full
def test_separate_launches_form_one_world_without_a_secret(site):
    command = ["hvdrun", "-np", 2, "--network-interface", "eth0", *COMMAND]
    hosts = {"node1": 0, "node2": 2}
    jobs = [start(site, host, command, "node1", SIZE=4, FIRST=hosts[host]) for host in hosts]
    assert [job.finish().stdout.count("the total is 4") for job in jobs] == [2, 2]


@full
def test_spawn_on_two_hosts_needs_no_secret_though_the_first_calls_itself_localhost(site):
    first = start(site, "node1", COMMAND, "localhost", SIZE=3, SPAWNED="0 1")
    second = start(site, "node2", COMMAND, "node1", SIZE=3, SPAWNED="2")
    assert [job.finish().stdout.count("the total is 3") for job in (first, second)] == [2, 1]


@full
def test_a_given_secret_lets_in_a_rank_from_outside_the_launch(site):
    start(
        site, "launcher", ["hvdrun", *site.two, *COMMAND], "node1", ABSENT=1, HVDRUN_SECRET=SECRET
    )
    outsider = start(site, "launcher", COMMAND, "node1", RANK=1, HVDRUN_SECRET=SECRET)
    assert "the total is 2" in outsider.finish().stdout
