"""A connect that gets no answer is reported, shown by `hvdrun status`, and ended by the limit."""

import pytest

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.parametrize(
        ("deaf", "wait"),
        [
            ("node1", "init, for the link to rank 0 on node1"),
            ("node2", "a connect, for the link to rank 1 on node2"),
        ],
        ids=["to-rank-0", "between-peers"],
    ),
]

PROGRAM = """
    print("ready", flush=True)
    wait_for("go")
    hvd.init()
    hvd.alltoall(np.ones(3_000_000, np.uint8))
"""


def start_with_connects_dropped(start_job, cluster, deaf, *flags):
    flags += ("--stall-check-warning-time-seconds", "1")
    job = start_job(PROGRAM, "-H", cluster.host_list(), *flags, cluster=cluster)
    job.until("ready", 3)
    cluster[deaf].firewall(f"ip saddr {cluster['node3'].address} tcp flags == syn drop")
    job.release("go")
    return job


def test_the_wait_names_the_link_and_the_job_goes_on(start_job, make_cluster, deaf, wait):
    cluster = make_cluster(3)
    job = start_with_connects_dropped(start_job, cluster, deaf)
    job.until(wait)
    assert wait in cluster.run(["hvdrun", "status", "--json"], check=True).stdout
    cluster[deaf].ignore()
    assert job.finish() == 0, job.output


def test_the_stall_limit_ends_the_wait(start_job, make_cluster, deaf, wait):
    limit = ("--stall-check-shutdown-time-seconds", "2")
    job = start_with_connects_dropped(start_job, make_cluster(3), deaf, *limit)
    assert job.finish() == 1
    assert wait in job.output and "timed out" not in job.output, job.output
