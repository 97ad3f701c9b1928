"""Failures to connect, retries, the fan-out, and the stream once it is up."""

import hashlib
import os
import signal
import subprocess

import pytest

from tests.support.cluster_files import make_key
from tests.support.cluster_host import HostSpec, wait_until
from tests.transport.launching import causes, configure, launch, rank_lines

pytestmark = pytest.mark.cluster


def test_every_failing_host_gets_its_own_cause_at_once(make_cluster, client):
    names = ["good", "silent", "locked", "changed"]
    cluster = make_cluster([*map(HostSpec, names), HostSpec("closed", sshd=False)])
    cluster.run(["ssh", "silent", "true"], check=True)  # Its address is now known.
    cluster["silent"].cut()
    (cluster["locked"].home / ".ssh" / "authorized_keys").unlink()
    (cluster.home / ".ssh" / "known_hosts").write_text(f"changed {make_key(cluster.work / 'k')}\n")
    configure(cluster, "Host silent\n ConnectTimeout 1\n")

    hosts = cluster.host_list() + ",typo:1"
    result = cluster.run(["hvdrun", *client, "-H", hosts, "touch", "started"])

    expected = {
        "silent": "timed out",
        "locked": "permission denied",
        "changed": "the host key has changed",
        "closed": "connection refused",
        "typo": "unknown host name",
    }
    found = causes(result)
    assert {host: cause[: len(expected[host])] for host, cause in found.items()} == expected
    assert not (cluster.work / "started").exists()
    cluster["good"].wait_until_idle()
    cluster.launcher.wait_until_idle()


def stall_sshd(host):
    os.kill(host.sshd_pid, signal.SIGSTOP)


def test_a_server_that_accepts_and_says_nothing_times_out(cluster, client):
    stall_sshd(cluster["node2"])
    result = launch(cluster, *client, "--connect-timeout", "1", hosts="node2:1")
    assert causes(result)["node2"].startswith("timed out")


def test_an_interrupt_cancels_a_login_that_hangs(cluster, client):
    stall_sshd(cluster["node2"])
    patient = ["--connect-timeout", "500", "--start-timeout", "500"]
    job = cluster.popen(["hvdrun", *client, *patient, "-H", cluster.host_list(), "true"])
    wait_until(lambda: cluster["node2"].run("ss -Htn sport 22").stdout, "the connection")
    job.send_signal(signal.SIGINT)

    assert job.wait(60) == 128 + signal.SIGINT
    cluster.wait_until_idle()


def test_late_names_and_a_late_sshd_are_waited_for(make_cluster, client):
    cluster = make_cluster(1, sshd=False)
    names = cluster.names
    cluster.set_names({})
    command = [
        "hvdrun",
        *client,
        "--log-level",
        "DEBUG",
        "--wait-for-hosts",
        "300",
        "-H",
        "node1:1",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    job = cluster.popen([*command, "hostname"], **pipes)

    assert any("unknown host name" in line for line in job.stderr)
    cluster.set_names(names)
    assert any("connection refused" in line for line in job.stderr)
    cluster["node1"].start_sshd()
    assert job.communicate(timeout=60)[0] == "[0]<stdout>:node1\n"


def names_for_one_sshd(make_cluster):
    """Eight names of a host whose sshd drops a connection while another is logging in."""
    cluster = make_cluster(1, sshd_config=["MaxStartups 1"])
    names = [f"name{i}" for i in range(8)]
    cluster.set_names(dict.fromkeys(names, cluster["node1"].address))
    return cluster, ",".join(f"{name}:1" for name in names)


def test_connections_that_a_busy_sshd_drops_are_retried(make_cluster, client):
    cluster, hosts = names_for_one_sshd(make_cluster)
    assert rank_lines(launch(cluster, *client, hosts=hosts)) == ["node1"] * 8
    assert "MaxStartups" in cluster["node1"].sshd_log()


def test_the_fan_out_bounds_logins_in_progress(make_cluster):
    cluster, hosts = names_for_one_sshd(make_cluster)
    assert rank_lines(launch(cluster, "--fan-out", "1", hosts=hosts)) == ["node1"] * 8
    assert "MaxStartups" not in cluster["node1"].sshd_log()


def test_bytes_arrive_intact_both_ways_across_key_renewals(make_cluster, client):
    cluster = make_cluster(1, sshd_config=["RekeyLimit 1M"])
    data = os.urandom(6 << 20)
    command = ["hvdrun", *client, "--no-prefix", "-H", "node1:1", "cat"]
    result = cluster.run(command, input=data, text=False, check=True)
    assert hashlib.sha256(result.stdout).digest() == hashlib.sha256(data).digest()


@pytest.mark.full
def test_thirty_two_hosts_that_share_a_home(make_cluster):
    cluster = make_cluster(32, shared_home=True)
    assert rank_lines(launch(cluster)) == [host.name for host in cluster.hosts]
    assert len(list((cluster.home / ".cache" / "hvdrun").iterdir())) == 2
    cluster.wait_until_idle()


@pytest.mark.full
def test_a_login_can_be_cancelled_at_any_moment(make_cluster):
    """The job ends while the launcher is logging in to its spare."""
    cluster = make_cluster(3)
    for number in range(100):
        flags = ["-H", cluster.host_list(), "-np", "2", "--max-restarts", "1"]
        cluster.run(["hvdrun", *flags, "sleep", f"0.0{number:02}"], check=True, timeout=30)
