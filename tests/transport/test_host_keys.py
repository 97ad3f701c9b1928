"""Host keys follow the user's configuration, alike through both clients."""

import re
import subprocess

import pytest

from tests.support.cluster_files import make_key
from tests.support.cluster_host import HostSpec
from tests.transport.launching import (
    add_host_key,
    carriers,
    causes,
    configure,
    launch,
    only_hvdrun_on_path,
    rank_lines,
)

pytestmark = pytest.mark.cluster
BOTH = ["node1", "node2"]


@pytest.fixture
def known_hosts(cluster):
    path = cluster.home / ".ssh" / "known_hosts"
    path.unlink()
    return path


@pytest.mark.parametrize("hashing", ["no", "yes"])
def test_a_new_key_is_accepted_and_recorded_as_ssh_reads_it(make_cluster, client, hashing):
    cluster = make_cluster([HostSpec("node1"), HostSpec("node2", port=2222)])
    known_hosts = cluster.home / ".ssh" / "known_hosts"
    known_hosts.write_text("")
    cluster.launcher.write("/etc/ssh/ssh_config", f"HashKnownHosts {hashing}\n")

    first = launch(cluster, *client, "--ssh-option", "LogLevel=QUIET")
    assert rank_lines(first) == BOTH
    assert sorted(re.findall(r"(\w+): accepted a new host key", first.stderr)) == BOTH
    assert "host key" not in launch(cluster, *client, check=True).stderr
    assert ("node1" in known_hosts.read_text()) == (hashing == "no")
    strict = "StrictHostKeyChecking=yes"
    cluster.run(f"ssh -o {strict} node1 true && ssh -o {strict} node2 true", check=True)
    assert rank_lines(launch(cluster, "--ssh-client", "libssh", "--ssh-option", strict)) == BOTH


def test_a_new_key_is_not_joined_to_an_unfinished_line(cluster, known_hosts):
    known_hosts.write_text("# no newline")
    launch(cluster, hosts="node1:1", check=True)
    assert known_hosts.read_text() == f"# no newline\nnode1 {cluster.host_key}\n"


def test_a_changed_key_is_refused_unless_checking_is_off(cluster, known_hosts, client):
    known_hosts.write_text(f"node2 {make_key(cluster.work / 'old')}\n")

    failed = causes(launch(cluster, *client))
    assert list(failed) == ["node2"]
    assert "host key has changed" in failed["node2"]
    assert "Accepted publickey" not in cluster["node2"].sshd_log()

    configure(cluster, "StrictHostKeyChecking no\n")
    result = launch(cluster, *client)
    assert rank_lines(result) == BOTH
    assert "node2: accepted a changed host key" in result.stderr


@pytest.mark.parametrize(
    "setting",
    [
        "StrictHostKeyChecking yes",
        "StrictHostKeyChecking ask",
        "Match final all\n StrictHostKeyChecking ask",
    ],
)
def test_strict_checking_refuses_a_new_key(cluster, known_hosts, client, setting):
    cluster.launcher.write("/etc/ssh/ssh_known_hosts", f"node1 {cluster.host_key}\n")
    configure(cluster, setting)

    failed = causes(launch(cluster, *client))
    assert list(failed) == ["node2"]
    assert "host key is not known" in failed["node2"]
    assert not known_hosts.exists()


def test_without_ssh_a_new_key_is_refused_only_if_the_user_says_so(cluster, known_hosts):
    configure(cluster, "Host node2\n StrictHostKeyChecking ask\n")
    result = launch(cluster, env=only_hvdrun_on_path(cluster))
    assert list(causes(result)) == ["node2"]
    assert known_hosts.read_text() == f"node1 {cluster.host_key}\n"


def test_a_system_file_of_another_owner_does_not_make_checking_strict(cluster, known_hosts, client):
    cluster.run(["chown", "nobody", "/etc/ssh/ssh_config"], check=True)
    assert rank_lines(launch(cluster, *client, hosts="node1:1")) == ["node1"]
    configure(cluster, "Match host node2\n StrictHostKeyChecking ask\n")
    assert "host key is not known" in causes(launch(cluster, *client, hosts="node2:1"))["node2"]


def test_strict_checking_holds_behind_a_relative_include_of_the_system(
    cluster, known_hosts, client
):
    cluster.launcher.write("/etc/ssh/strict.conf", "StrictHostKeyChecking ask\n")
    cluster.launcher.write("/etc/ssh/ssh_config", "Include strict.conf\n")
    assert "host key is not known" in causes(launch(cluster, *client))["node1"]
    assert not known_hosts.exists()


@pytest.mark.parametrize(
    "config",
    [
        "Host node[12]\n StrictHostKeyChecking no\nHost *\n StrictHostKeyChecking yes",
        "Match final all\n StrictHostKeyChecking no\nHost *\n StrictHostKeyChecking yes",
        "Host x\n RemoteCommand echo 'a #1'\nMatch final all\n StrictHostKeyChecking yes",
    ],
    ids=["brackets", "final comes last", "final applies"],
)
def test_without_ssh_the_blocks_apply_as_they_do_in_ssh(cluster, known_hosts, config):
    configure(cluster, config)
    for env in ({}, only_hvdrun_on_path(cluster)):
        assert "host key is not known" in causes(launch(cluster, env=env))["node1"]


@pytest.mark.parametrize("value", ["yes", "ask"])
def test_strict_checking_of_a_jump_host_holds_in_a_final_match(cluster, known_hosts, value):
    strict = f"Match final host node1\n StrictHostKeyChecking {value}\n"
    configure(cluster, f"Host node2\n ProxyJump node1\n{strict}")
    assert "host key is not known" in causes(launch(cluster, hosts="node2:1"))["node2"]
    assert not known_hosts.exists()


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("known_hosts", "junk\nnode1\t{old}\r\n"),
        ("known_hosts", "node1 ssh-unheard-of AAAA\nnode1 {old}\n"),
        ("known_hosts", "node*,!node1 {real}\nnode1 {old}\n"),
        ("known_hosts2", "NODE1 {old}"),
    ],
)
def test_no_form_of_known_hosts_hides_a_changed_key(cluster, known_hosts, name, lines):
    old = make_key(cluster.work / "old")
    known_hosts.with_name(name).write_text(lines.format(old=old, real=cluster.host_key))
    assert "host key has changed" in causes(launch(cluster, hosts="node1:1"))["node1"]


def test_a_marker_sends_only_its_own_host_to_the_ssh_program(cluster, known_hosts):
    known_hosts.write_text(f"* {cluster.host_key}\n@revoked node1 {make_key(cluster.work / 'k')}\n")
    assert carriers(launch(cluster)) == {"node1": "ssh", "node2": "libssh"}


def test_a_revoked_key_is_refused(cluster, known_hosts, client):
    known_hosts.write_text(f"* {cluster.host_key}\n@revoked node1 {cluster.host_key}\n")
    assert "revoked" in causes(launch(cluster, *client))["node1"]


def test_the_key_on_record_is_the_one_asked_for(cluster, known_hosts, client):
    second_key = add_host_key(cluster, cluster["node1"], "-t", "ecdsa")
    known_hosts.write_text(f"nickname {second_key}\n")
    configure(cluster, "StrictHostKeyChecking yes\nHostKeyAlias nickname\n")

    assert rank_lines(launch(cluster, *client, hosts="node1:1")) == ["node1"]


def test_a_read_only_ssh_folder_is_no_obstacle(cluster, known_hosts, client):
    cluster.run("mount --bind -o ro ~/.ssh ~/.ssh", check=True)
    assert rank_lines(launch(cluster, *client)) == BOTH
    assert not known_hosts.exists()


def test_a_host_certificate_is_checked_by_the_ssh_program(cluster, known_hosts):
    authority = cluster.work / "authority"
    known_hosts.write_text(f"@cert-authority node* {make_key(authority)}\n")
    sign = ["ssh-keygen", "-q", "-s", authority, "-I", "test", "-h", "-n", "node1"]
    subprocess.run([*sign, cluster.folder / "host_key.pub"], check=True)
    node = cluster["node1"]
    node.stop_sshd()
    with open(node.folder / "sshd_config", "a") as config:
        config.write(f"HostCertificate {cluster.folder / 'host_key-cert.pub'}\n")
    node.start_sshd()
    configure(cluster, "StrictHostKeyChecking yes\n")

    assert carriers(launch(cluster, hosts="node1:1")) == {"node1": "ssh"}
    assert "host key is not known" in causes(launch(cluster, hosts="node2:1"))["node2"]
