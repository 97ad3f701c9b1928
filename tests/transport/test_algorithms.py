"""Restrictions on algorithms and keys hold, and leave a host with libssh."""

import os
import re

import pytest

from tests.support.cluster_files import make_key
from tests.transport.launching import (
    add_host_key,
    carriers,
    causes,
    configure,
    launch,
    only_hvdrun_on_path,
)

pytestmark = pytest.mark.cluster
LIBSSH = ["--ssh-client", "libssh"]

#: Has the keywords of the system-wide policy that RHEL and Fedora include.
POLICY = """
Ciphers aes256-ctr,aes256-gcm@openssh.com
MACs umac-128-etm@openssh.com,hmac-sha2-512
KexAlgorithms ecdh-sha2-nistp384,curve25519-sha256
GSSAPIKexAlgorithms gss-curve25519-sha256-
HostKeyAlgorithms ecdsa-sha2-nistp256,rsa-sha2-512
PubkeyAcceptedAlgorithms ssh-ed25519,rsa-sha2-512
HostbasedAcceptedAlgorithms ssh-ed25519
CASignatureAlgorithms ssh-ed25519
RequiredRSASize 2048
"""


@pytest.fixture
def cluster(make_cluster):
    """One host, whose sshd logs the algorithms that it has agreed on."""
    return make_cluster(1, sshd_config=["LogLevel DEBUG1"])


def agreed(cluster):
    """The key exchanges, host key algorithms, ciphers and MACs of all logins."""
    return set(re.findall(r"(?:algorithm|cipher|MAC): (\S+)", cluster["node1"].sshd_log()))


def trust(cluster, key):
    (cluster.home / ".ssh" / "known_hosts").write_text(f"node1 {key}\n")


def test_a_crypto_policy_is_applied_by_libssh(cluster):
    (cluster.home / ".ssh" / "known_hosts").unlink()
    add_host_key(cluster, cluster["node1"], "-t", "ecdsa")
    cluster.launcher.write("/etc/ssh/policy", POLICY)
    system = "Match final all\n Include policy\n GSSAPIAuthentication yes\n ForwardX11Trusted yes\n"
    cluster.launcher.write("/etc/ssh/ssh_config", system)

    assert carriers(launch(cluster)) == {"node1": "libssh"}
    assert agreed(cluster) == {
        "ecdh-sha2-nistp384",
        "ecdsa-sha2-nistp256",
        "aes256-ctr",
        "hmac-sha2-512",
    }


@pytest.mark.parametrize("has_ssh", [True, False])
def test_algorithms_that_are_taken_off_a_list_are_not_used(cluster, has_ssh):
    removed = "KexAlgorithms -*25519*,mlkem*,diffie-*\nCiphers -*@openssh.com,aes128*,aes192*\n"
    configure(cluster, removed + "MACs -*-etm@*,*-256\n")

    result = launch(cluster, env={} if has_ssh else only_hvdrun_on_path(cluster))
    assert carriers(result) == {"node1": "libssh"}
    assert agreed(cluster) == {"ecdh-sha2-nistp256", "ssh-ed25519", "aes256-ctr", "hmac-sha2-512"}


@pytest.mark.parametrize(
    "setting",
    [
        "PubkeyAcceptedAlgorithms -ssh-ed25519",
        "HostKeyAlgorithms -ssh-ed25519",
        "PubkeyAuthentication no",
        "PreferredAuthentications password",
    ],
)
def test_a_login_that_a_setting_forbids_does_not_happen(cluster, setting):
    configure(cluster, setting)
    assert list(causes(launch(cluster))) == ["node1"]
    assert "Accepted publickey" not in cluster["node1"].sshd_log()


@pytest.mark.parametrize("owner", ["user", "host"])
def test_an_rsa_key_under_the_required_size_is_refused(cluster, owner):
    small, flags = ["-t", "rsa", "-b", "1024"], LIBSSH
    if owner == "host":
        trust(cluster, add_host_key(cluster, cluster["node1"], *small))
    else:
        key = make_key(cluster.work / "rsa", *small)
        (cluster["node1"].home / ".ssh" / "authorized_keys").write_text(key)
        flags = [*LIBSSH, "-i", "rsa"]

    launch(cluster, *flags, check=True)
    configure(cluster, "RequiredRSASize 2048\n")
    assert list(causes(launch(cluster, *flags))) == ["node1"]


def test_libssh_renews_its_keys_as_often_as_asked(cluster):
    trust(cluster, add_host_key(cluster, cluster["node1"], "-t", "ecdsa"))
    configure(cluster, "RekeyLimit 256K\n")
    data = os.urandom(6 << 20)

    command = ["hvdrun", *LIBSSH, "--no-prefix", "-H", "node1:1", "cat"]
    assert cluster.run(command, input=data, text=False, check=True).stdout == data
    assert cluster["node1"].sshd_log().count("SSH2_MSG_NEWKEYS received") > 4
