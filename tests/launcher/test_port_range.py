"""With --port-range behind a firewall, a job works, is refused or ends with the cause."""

import json
import re
import sys

import pytest

from tests.support.launches import ClusterSite, by_rank, python

pytestmark = pytest.mark.cluster

RANGE = ("--port-range", "7000-7004")
NUMPY = "import os, sys, numpy as np, hvdrun.numpy as hvd\n"


def close_other_ports(site: ClusterSite, verdict: str = "drop") -> ClusterSite:
    for host in site.cluster.hosts:
        host.firewall(f"iif != lo tcp dport != {{ 22, 7000-7004 }} tcp flags == syn {verdict}")
    return site


@pytest.fixture
def walled(remote):
    return close_other_ports(remote)


def test_a_program_is_given_ports_within_the_range(remote):
    close_other_ports(remote, "reject")
    assert "--port-range" in remote.run(*remote.two, "true", status=255).stderr
    rank = remote.environments(*remote.two, *RANGE)[1]
    assert rank["HVDRUN_PORT_RANGE"] == "7000-7004"
    assert re.fullmatch(r"700[0-4]", rank["MASTER_PORT"])
    assert re.fullmatch(r"10\.77\.0\.2:700[0-4]", rank["JAX_COORDINATOR_ADDRESS"])
    assert remote.last.stderr == ""


EVERY_PAIR_TWICE = """
for _ in range(2):
    odd = hvd.ProcessSet([1, 3, 5])
    hvd.init(process_sets=[odd])
    mine = np.full(70_000, hvd.rank())
    if hvd.rank() == 2: hvd.send(mine, 6)
    if hvd.rank() == 6: assert (hvd.recv(mine.copy(), 2) == 2).all()
    if odd.included(): assert (hvd.allreduce(mine, op=hvd.Sum, process_set=odd) == 9).all()
    print(*hvd.alltoall(mine)[::10_000])
    hvd.shutdown()
if os.environ["HVDRUN_RESTART_COUNT"] == "0": sys.exit(1)
"""


def test_the_smallest_range_serves_every_pair_a_second_init_and_a_restart(make_cluster):
    site = close_other_ports(ClusterSite(make_cluster(3)))
    flags = ("-H", "node1:3,node2:3,node3:1", *RANGE, "--max-restarts", 1)
    job = site.run(*flags, sys.executable, "-c", NUMPY + EVERY_PAIR_TWICE)
    last_lines = {rank: lines[-2:] for rank, lines in by_rank(job.stdout).items()}
    assert last_lines == {rank: ["0 1 2 3 4 5 6"] * 2 for rank in range(7)}


def test_jobs_can_share_a_range(walled):
    script = f"""{NUMPY}hvd.init()
print(hvd.alltoall(np.full(60_000, hvd.rank()))[-1], flush=True)
while len(sys.argv) > 1 and not hvd.allreduce(np.array([os.path.exists("go")]), op=hvd.Max)[0]:
    pass"""
    words = ("-H", "node1:3,node2:3", *RANGE, sys.executable, "-c", script)
    first = walled.start(*words, "stay").wait_for("<stdout>:5", 6)
    assert walled.run(*words).stdout.count("<stdout>:5") == 6
    (walled.folder / "go").touch()
    first.finish()


ELASTIC = """
hvd.init()
@hvd.elastic.run
def train(state):
    print("ranks", hvd.allreduce(np.ones(100_000), op=hvd.Sum)[0], flush=True)
    if hvd.size() == 3 and hvd.rank() == 2: os._exit(1)
    hvd.barrier()
train(hvd.elastic.ObjectState())
"""


def test_each_round_of_an_elastic_job_stays_within_the_range(make_cluster):
    site = close_other_ports(ClusterSite(make_cluster(3)))
    flags = ("-np", 3, "--min-np", 2, "-H", "node1:1,node2:1,node3:1", *RANGE)
    job = site.run(*flags, sys.executable, "-c", NUMPY + ELASTIC)
    assert job.stdout.count("ranks 2.0") == 2


@pytest.mark.parametrize("kind", [(), ("--mpi",), ("--min-np", 2)], ids=["gloo", "mpi", "elastic"])
def test_a_range_that_is_too_small_is_refused(remote, kind):
    job = remote.run("-np", 5, "-H", "node1:1,node2:4", *RANGE, *kind, "touch", "ran", status=2)
    needed = 10 if "--mpi" in kind else 6
    assert f"--port-range 7000-7004 has 5 ports, but node2 needs {needed} for 4 ranks" in job.stderr
    assert not (remote.folder / "ran").exists()


def test_a_range_that_others_have_taken_is_refused(remote):
    job = remote.run(*remote.two, "--port-range", "22-24", "true", status=255)
    assert "--port-range 22-24 has 2 ports left, but node1 needs 3 for 1 rank" in job.stderr


# Rank 0 listens on a port that the kernel chooses, as NCCL does, and rank 1 connects to it.
ANY_PORT = """
import os, pathlib, socket, time
note = pathlib.Path("port")
if os.environ["HOROVOD_HOSTNAME"] == "node1":
    server = socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True, backlog=0)
    filler = socket.create_connection(("127.0.0.1", server.getsockname()[1]))
    pathlib.Path("draft").write_text(str(server.getsockname()[1]))
    os.rename("draft", note)
    time.sleep(float(os.environ.get("BUSY", 0)))
    server.accept(), server.accept()
else:
    while not note.exists(): time.sleep(0.02)
    socket.create_connection((os.environ["MASTER_ADDR"], int(note.read_text())))
"""


@pytest.mark.parametrize(
    ("subnet", "address", "kind"),
    [
        ("10.77.0.0/16", "10.77.0.2", ()),
        pytest.param("fd77::/64", "fd77::2", ("--max-restarts", 3), marks=pytest.mark.full),
        pytest.param("10.77.0.0/16", "10.77.0.2", ("--min-np", 1), marks=pytest.mark.full),
    ],
    ids=["fixed", "ipv6-with-restarts", "elastic"],
)
def test_a_connect_that_the_firewall_drops_ends_the_job(make_cluster, subnet, address, kind):
    site = close_other_ports(ClusterSite(make_cluster(2, ipv6=True)))
    flags = (*site.two, *RANGE, *kind, "--network-interface", subnet)
    job = site.run(*flags, "--env", "MASTER_ADDR=" + address, *python(ANY_PORT), status=255)
    assert "restart" not in job.stderr
    port = (site.folder / "port").read_text()
    cause = (
        rf"a firewall keeps python\S* \(pid \d+\) on node2 from {address}, port {port}, which is"
    )
    assert re.search(cause, job.stderr), job.stderr
    site.wait_until_idle()


METRICS = """
import os, socket, time
if os.environ["RANK"] == "1":
    push = socket.socket()
    push.setblocking(False)
    push.connect_ex((os.environ["MASTER_ADDR"], 9091))
while not os.path.exists("go"): time.sleep(0.05)
"""


def test_a_closed_port_that_the_job_can_do_without_is_only_named(walled):
    job = walled.start(*walled.two, *RANGE, *python(METRICS))
    job.wait_for("on node2 from 10.77.0.2, port 9091, which is outside --port-range")
    (walled.folder / "go").touch()
    job.finish()


@pytest.mark.full
def test_a_listener_that_is_too_busy_to_answer_is_no_firewall(remote):
    remote.run(*remote.two, *RANGE, "--env", "BUSY=12", *python(ANY_PORT))


@pytest.mark.full
def test_torch_distributed_works_without_a_firewall_and_ends_behind_one(remote):
    script = "import torch.distributed as d; d.init_process_group('gloo'); d.barrier()"
    words = (*remote.two, *RANGE, sys.executable, "-c", script)
    remote.run(*words)
    assert "a firewall keeps" in close_other_ports(remote).run(*words, status=255).stderr


def test_check_tells_what_the_range_is_good_for(remote):
    def check(hosts, status=0):
        job = remote.run("check", "--json", "-H", hosts, *RANGE, status=status)
        return json.loads(job.stdout)

    assert check("node1:3,node2:3")["warnings"] == []
    assert "node2 needs 6 for 4 ranks" in check("node1:3,node2:4", status=2)["errors"][0]
    close_other_ports(remote)
    (warning,) = check("node1:3,node2:3")["warnings"]
    assert "ports outside --port-range are closed" in warning
    assert "node2 cannot reach node1 at 10.77.0.2" in warning
