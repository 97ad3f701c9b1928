"""Agents find addresses that work, or name the pair that is blocked."""

import re

import pytest

from tests.support.cluster import DOCKER_DECOY
from tests.support.cluster_host import HostSpec
from tests.support.launches import ClusterSite

pytestmark = pytest.mark.cluster


def chosen(site, *flags):
    ranks = site.environments("-H", site.cluster.host_list(), *flags)
    for each in ranks:
        assert (
            each["HOROVOD_GLOO_IFACE"] == each["NCCL_SOCKET_IFNAME"] == each["GLOO_SOCKET_IFNAME"]
        )
    return [f"{each['HOROVOD_GLOO_IFACE']} {each['HVDRUN_ADDRESS']}" for each in ranks]


def test_nccl_is_given_an_exact_name_where_a_prefix_would_match_two(make_cluster):
    site = ClusterSite(
        make_cluster([HostSpec("a", decoys={"eth01": "172.17.0.1/16"}), HostSpec("b")])
    )
    ranks = site.environments("-H", "a:1,b:1")
    assert [each["NCCL_SOCKET_IFNAME"] for each in ranks] == ["=eth0", "eth0"]


@pytest.fixture
def two_networks(make_cluster):
    """Each host also has an address in 10.99.0.0/24, on an interface called fast0."""
    site = ClusterSite(make_cluster(2, ipv6=True))
    for index, host in enumerate(site.cluster.hosts):
        add = f"ip address add 10.99.0.{index + 1}/24 dev eth0 label fast0"
        host.run(add, check=True)
    return site


def test_names_may_differ_and_bridges_are_passed_over(make_cluster):
    # The decoys in 10.0.0.0/24 look like the cluster's best network, but lead nowhere.
    hosts = [
        HostSpec(f"node{n}", interface=name, decoys={**DOCKER_DECOY, "eth0": f"10.0.0.{n}/24"})
        for n, name in [(1, "enp3s0"), (2, "bond7")]
    ]
    assert chosen(ClusterSite(make_cluster(hosts))) == ["enp3s0 10.77.0.2", "bond7 10.77.0.3"]


def test_an_address_at_which_another_host_answers_is_not_taken(make_cluster):
    hosts = [HostSpec(f"node{n}", decoys=DOCKER_DECOY) for n in (1, 2)]
    site = ClusterSite(make_cluster(hosts))
    flags = ("--network-interface", "docker0", "--port-range", "7000-7010")
    job = site.run(*site.two, *flags, "true", status=255)
    assert (
        "node1 cannot reach node2 at 172.17.0.1 (docker0), port 7000: Another machine" in job.stderr
    )


def test_the_flag_takes_names_subnets_and_exclusions(two_networks):
    def choice(entries):
        return chosen(two_networks, "--network-interface", entries)

    assert choice("eth0") == ["eth0 10.77.0.2", "eth0 10.77.0.3"]
    for entries in ("fast*", "nothing,fast0,eth0", "10.99.0.0/24", "^10.77.0.0/16", "^eth0"):
        assert choice(entries) == ["fast0 10.99.0.1", "fast0 10.99.0.2"], entries
    assert choice("fd77::/64") == ["eth0 fd77::2", "eth0 fd77::3"]


def test_a_flag_that_leaves_no_address_lists_what_there_is(remote):
    job = remote.run(*remote.two, "--network-interface", "ib0", "true", status=2)
    assert "--network-interface ib0 leaves no usable address on node1, node2" in job.stderr
    assert "node2 has lo 127.0.0.1, eth0 10.77.0.3" in job.stderr
    job = remote.run(*remote.two, "--network-interface", "10.0.0.0/40", "true", status=2)
    assert "'10.0.0.0/40' is neither a name nor a subnet" in job.stderr


def test_ipv6_is_used_when_ipv4_is_blocked(two_networks):
    two_networks["node2"].firewall("meta nfproto ipv4 tcp dport != 22 drop")
    assert chosen(two_networks) == ["eth0 fd77::2", "eth0 fd77::3"]


@pytest.mark.parametrize(
    ("verdict", "error"), [("drop", "No answer"), ("reject with tcp reset", "Connection refused")]
)
def test_a_blocked_pair_is_named_before_launch(make_cluster, verdict, error):
    site = ClusterSite(make_cluster(3))
    site["node3"].firewall(f"ip saddr {site['node1'].address} tcp flags == syn {verdict}")
    job = site.run("-H", site.cluster.host_list(), "--start-timeout", 4, "touch", "ran", status=255)
    pairs = re.findall(r"^  (.*), port \d+: (.*)$", job.stderr, re.MULTILINE)
    assert pairs == [("node1 cannot reach node3 at 10.77.0.4 (eth0)", error)]
    assert not (site.folder / "ran").exists()


def test_the_launcher_needs_no_open_port(remote):
    remote["launcher"].firewall("tcp flags == syn drop")
    assert chosen(remote) == ["eth0 10.77.0.2", "eth0 10.77.0.3"]
