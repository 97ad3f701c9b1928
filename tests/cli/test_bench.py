import json

import pytest


def test_alone_it_measures_two_local_ranks(hvdrun):
    lines = hvdrun("bench").stdout.splitlines()
    assert lines[0] == "Allreduce of float32 on the CPU: 2 ranks on one host"
    assert lines[2].split()[:2] == ["4", "B"]
    assert lines[-2].split() == ["HOST", "MEMORY", "COPY"]


def test_it_takes_no_program(hvdrun):
    assert "takes no program, but got 'python'" in hvdrun.refusal("bench", "python")


@pytest.mark.cluster
@pytest.mark.parametrize("controller", ["Gloo", "MPI"])
def test_it_names_a_host_whose_link_is_throttled(make_cluster, controller):
    cluster = make_cluster(3)
    cluster["node2"].run(
        "tc qdisc add dev eth0 root tbf rate 8mbit burst 32kb latency 50ms", check=True
    )
    command = [
        "hvdrun",
        "bench",
        "--json",
        f"--{controller.lower()}",
        "-H",
        "node1:2,node2:1,node3:1",
    ]
    report = json.loads(cluster.run(command, check=True).stdout)
    assert (report["ranks"], report["controller"]) == (4, controller)
    assert [host["name"] for host in report["hosts"]] == ["node1", "node2", "node3"]
    rates = {"-".join(link["hosts"]): link["bytes_per_second"] for link in report["links"]}
    assert list(rates) == ["node1-node2", "node1-node3", "node2-node3"]
    assert rates["node1-node2"] < 2e6
    assert any(slow["text"].startswith("node2: all of its links") for slow in report["slow"])
