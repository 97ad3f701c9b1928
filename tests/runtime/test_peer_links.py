"""A link between two ranks that fails ends the job, although both still reach rank 0."""

import re

import pytest

pytestmark = pytest.mark.cluster

FIRST_EXCHANGE = """
    hvd.init()
    print("ready", flush=True)
    wait_for("go")
    hvd.alltoall(np.ones(3_000_000, np.uint8))
"""


NO_CONNECTION = r"cannot connect to rank 1 at 10\.77\.0\.3, port \d+: "


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("tcp flags == syn drop", NO_CONNECTION + "Connection timed out"),
        ("tcp flags == syn reject", NO_CONNECTION + "Connection refused"),
        ("tcp flags & psh == psh drop", r"its link to rank 1 on node2 at \S+ has been silent"),
    ],
    ids=["unanswered", "refused", "cut-after-connecting"],
)
def test_a_connect_that_fails_names_the_peer(start_job, make_cluster, rule, cause):
    cluster = make_cluster(3)
    flags = ("-H", cluster.host_list(), "--env", "HVDRUN_PEER_TIMEOUT=2")
    job = start_job(FIRST_EXCHANGE, *flags, cluster=cluster)
    job.until("ready", 3)
    cluster["node2"].firewall(f"ip saddr {cluster['node3'].address} {rule}")
    job.release("go")
    assert job.finish() == 1
    assert re.search(cause, job.output), job.output


ONE_LONG_SEND = """
    hvd.init()
    print("ready", flush=True)
    wait_for("go")
    if hvd.rank() == 1:
        hvd.send(np.ones(30_000_000, np.uint8), 2)
    if hvd.rank() == 2:
        hvd.recv(np.ones(30_000_000, np.uint8), 1)
    hvd.barrier()
"""


def test_a_reset_in_the_middle_of_a_transfer_ends_the_job(start_job, make_cluster):
    cluster = make_cluster(3)
    job = start_job(ONE_LONG_SEND, "-H", cluster.host_list(), cluster=cluster)
    job.until("ready", 3)
    sender = f"ip saddr {cluster['node2'].address} meta l4proto tcp"
    cluster["node3"].firewall(f"{sender} quota over 1 mbytes reject with tcp reset")
    job.release("go")
    assert job.finish() == 1
    assert "its link to rank 2 at 10.77.0.4 was closed" in job.output, job.output
