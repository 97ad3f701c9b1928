"""The user's SSH set-up is honoured, through libssh where it can be and through ssh otherwise."""

import subprocess

import pytest

from tests.support.cluster_files import GUEST, make_key
from tests.support.cluster_host import HostSpec, wait_until
from tests.transport.launching import (
    carriers,
    causes,
    configure,
    launch,
    only_hvdrun_on_path,
    rank_lines,
)

pytestmark = pytest.mark.cluster


def move_key(cluster):
    key = cluster.work / "a key"
    (cluster.home / ".ssh" / "id_ed25519").rename(key)
    (cluster.home / ".ssh" / "id_ed25519.pub").unlink()
    return key


def test_a_stock_configuration_needs_no_ssh_program(make_cluster):
    cluster = make_cluster([HostSpec("gpu_01"), HostSpec("gpu-02", port=2222)])
    stock = (
        "Include /etc/ssh/ssh_config.d/*.conf\nHost *\n SendEnv LANG LC_*\n HashKnownHosts yes\n"
    )
    cluster.launcher.write("/etc/ssh/ssh_config", stock + " GSSAPIAuthentication yes\n")

    assert carriers(launch(cluster)) == {"gpu_01": "libssh", "gpu-02": "libssh"}
    assert rank_lines(launch(cluster, env=only_hvdrun_on_path(cluster))) == ["gpu_01", "gpu-02"]


def test_alias_user_port_and_key_come_from_included_files(make_cluster, client):
    cluster = make_cluster(1, port=2200)
    key = move_key(cluster)
    configure(
        cluster, "Host other\n Port 1\nHost big-* !big-2\n Include more\nHost *\n User nobody"
    )
    (cluster.home / ".ssh" / "more").write_text(
        f'HostName=node1\nUSER {GUEST}\nIdentityFile "{key}"'
    )
    cluster.launcher.write("/etc/ssh/ssh_config", "Port 2200 # the image's\n")

    assert rank_lines(cluster.run(["hvdrun", *client, "-H", "big-1:1", "id", "-un"])) == [GUEST]


def test_flags_beat_the_configuration_and_a_host_beats_the_flags(make_cluster, client):
    cluster = make_cluster([HostSpec("a", port=2201), HostSpec("b", port=2202)])
    configure(cluster, "Port 1\n")
    (cluster.work / "hosts").write_text(f"a slots=1\n{GUEST}@b slots=1 port=2202\n")
    flags = [*client, "--hostfile", "hosts", "-p", "2201", "-i", move_key(cluster)]

    assert rank_lines(cluster.run(["hvdrun", *flags, "id", "-un"])) == ["root", GUEST]


def test_ssh_option_beats_the_configuration(cluster, client):
    configure(cluster, "Port 1\n")
    assert rank_lines(launch(cluster, *client, "--ssh-option", "Port=22")) == ["node1", "node2"]


def test_ipv6_and_a_name_whose_first_address_is_silent(make_cluster):
    cluster = make_cluster(2, ipv6=True)
    with open(cluster.folder / "hosts", "a") as hosts:
        hosts.write(f"fd77::ffff both\n{cluster['node2'].address} both\n")

    result = launch(cluster, hosts=f"[{cluster['node1'].address6}]:1,both:1")
    assert rank_lines(result) == ["node1", "node2"]


def test_another_name_of_the_launcher_needs_no_sshd(cluster):
    cluster.set_names({**cluster.names, "head.example.org": cluster.launcher.address})
    result = launch(cluster, hosts="head.example.org:1,node1:1")
    assert carriers(result) == {"head.example.org": "local", "node1": "libssh"}


@pytest.fixture
def key_agent(cluster):
    socket = cluster.work / "agent"
    cluster.popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL)
    wait_until(socket.exists, "ssh-agent")
    return {"SSH_AUTH_SOCK": socket}


def test_a_key_that_is_only_in_the_agent_logs_in(cluster, key_agent, client):
    cluster.run(["ssh-add", move_key(cluster)], env=key_agent, check=True)
    assert rank_lines(launch(cluster, *client, env=key_agent)) == ["node1", "node2"]


def test_a_full_agent_does_not_crowd_out_the_chosen_key(cluster, key_agent):
    for i in range(7):
        make_key(cluster.work / f"spare{i}")
        cluster.run(["ssh-add", f"spare{i}"], env=key_agent, check=True)
    result = launch(cluster, "-i", move_key(cluster), env=key_agent)
    assert set(carriers(result).values()) == {"libssh"}


def test_a_passphrase_is_never_asked_for(cluster, client):
    key = cluster.home / ".ssh" / "id_ed25519"
    subprocess.run(["ssh-keygen", "-qp", "-P", "", "-N", "a long phrase", "-f", key], check=True)
    cluster.launcher.write("/run/ask", "#!/bin/sh\necho a long phrase\n", "755")
    asking = {"SSH_ASKPASS": "/run/ask", "SSH_ASKPASS_REQUIRE": "force"}

    cluster.run(["ssh", "node1", "true"], env=asking, check=True)
    assert "key was rejected" in causes(launch(cluster, *client, env=asking))["node1"]


def test_a_jump_host_is_used_and_its_new_key_accepted(make_cluster):
    cluster = make_cluster([HostSpec("bastion"), HostSpec("inner")])
    cluster.run(["ip", "route", "add", "prohibit", cluster["inner"].address], check=True)
    (cluster.home / ".ssh" / "known_hosts").unlink()
    configure(cluster, "Host inner typo\n ProxyJump bastion\n")

    result = launch(cluster, hosts="inner:1")
    assert (rank_lines(result), carriers(result)) == (["inner"], {"inner": "ssh"})
    assert "unknown host name" in causes(launch(cluster, hosts="typo:1"))["typo"]
    without_ssh = launch(cluster, hosts="inner:1", env=only_hvdrun_on_path(cluster))
    assert "'proxyjump', which needs the ssh program" in causes(without_ssh)["inner"]
    cluster.wait_until_idle()


@pytest.mark.parametrize(
    "setting",
    [
        "Match originalhost node1\n BindAddress 0.0.0.0",
        "Host node1\n ControlMaster auto\n ControlPath ~/control",
        "Host node1\n MACs umac-128@openssh.com\n RequestTTY force\n RemoteCommand false",
        "Host node1\n CheckHostIP yes",
    ],
)
def test_what_libssh_cannot_do_goes_to_the_ssh_program(cluster, setting):
    configure(cluster, setting)
    result = launch(cluster)
    assert rank_lines(result) == ["node1", "node2"]
    assert carriers(result) == {"node1": "ssh", "node2": "libssh"}


def test_match_blocks_are_evaluated_for_libssh(cluster):
    configure(cluster, "Match originalhost node1\n Port 22\nHost node1\n Port 1")
    assert carriers(launch(cluster)) == {"node1": "libssh", "node2": "libssh"}


def test_the_files_are_those_of_the_account_whatever_home_is(cluster, client):
    configure(cluster, "Host alias\n HostName node2\n")
    result = launch(cluster, *client, hosts="alias:1", env={"HOME": cluster.work})
    assert rank_lines(result) == ["node2"]


def test_an_alias_may_hold_the_punctuation_that_ssh_users_join_names_with(cluster):
    aliases = (
        "Host node1+node2\n HostName node2\n ProxyJump node1\nHost a/b a%b a~b\n HostName node1"
    )
    configure(cluster, aliases)
    assert rank_lines(launch(cluster, hosts="node1+node2:1")) == ["node2"]
    (cluster.work / "hosts").write_text("node1+node2 slots=1\na/b slots=1\na%b:1\na~b:1\n")
    result = cluster.run(["hvdrun", "--hostfile", "hosts", "hostname"])
    assert rank_lines(result) == ["node2", "node1", "node1", "node1"]


def test_a_match_exec_that_hangs_times_out_and_is_ended(cluster):
    configure(cluster, 'Match exec "sleep 1000"\n')
    result = launch(cluster, "--connect-timeout", "1", hosts="node1:1")
    assert causes(result)["node1"] == "timed out after 1 s reading ssh_config"
    cluster.wait_until_idle()


def test_without_ssh_the_files_are_still_read(make_cluster):
    cluster = make_cluster(1, port=2200)
    configure(cluster, "Host big_* !big_2 # ours\n Include more\nHost *\n User nobody")
    more = f'HostName=node1\nUSER {GUEST}\nIdentityFile "{move_key(cluster)}"\nControlMaster auto'
    (cluster.home / ".ssh" / "more").write_text(more)

    command = ["hvdrun", "--ssh-option", "Port=2200", "-H", "big_1:1", "/usr/bin/id", "-un"]
    assert rank_lines(cluster.run(command, env=only_hvdrun_on_path(cluster))) == [GUEST]


def test_a_file_that_ssh_refuses_for_a_macs_keyword_still_serves(cluster):
    configure(cluster, "UseKeychain yes\nHost alias\n HostName node2\n")
    assert rank_lines(launch(cluster, hosts="alias:1")) == ["node2"]
    configure(cluster, "Nonsense yes\n")
    assert "bad configuration option" in causes(launch(cluster))["node1"].lower()


def test_a_restriction_that_libssh_lacks_is_refused_when_ssh_cannot_be_used(cluster):
    configure(cluster, "Match host node1\n RevokedHostKeys /dev/null\n")
    forced = causes(launch(cluster, "--ssh-client", "libssh"))
    assert list(forced) == ["node1"]
    assert "'revokedhostkeys', which needs the ssh program" in forced["node1"]
    missing = causes(launch(cluster, env=only_hvdrun_on_path(cluster)))
    assert "'match', which needs the ssh program" in missing["node1"]
    assert "Accepted publickey" not in cluster["node1"].sshd_log()


def test_a_certificate_logs_in_without_a_rejected_login_before_it(cluster):
    authority = make_key(cluster.work / "authority")
    sign = ["ssh-keygen", "-q", "-s", "authority", "-I", "test", "-n", "root"]
    cluster.run([*sign, cluster.home / ".ssh" / "id_ed25519.pub"], check=True)
    (cluster["node1"].home / ".ssh" / "authorized_keys").write_text(f"cert-authority {authority}\n")

    assert carriers(launch(cluster)) == {"node1": "ssh", "node2": "ssh"}
    assert "[preauth]" not in cluster["node1"].sshd_log()


def test_without_any_key_only_ssh_tries_to_log_in(cluster):
    move_key(cluster)
    assert "(ssh: " in causes(launch(cluster, hosts="node1:1"))["node1"]
    wait_until(lambda: "[preauth]" in cluster["node1"].sshd_log(), "sshd's log")
    assert cluster["node1"].sshd_log().count("[preauth]") == 1


def test_ssh_takes_over_when_libsshs_keys_are_rejected(cluster):
    # ssh also tries this name by default, and libssh does not.
    key = cluster.home / ".ssh" / "id_ed25519"
    key.rename(key.with_name("id_ecdsa_sk"))
    key.with_suffix(".pub").unlink()
    make_key(key)
    assert carriers(launch(cluster, hosts="node1:1")) == {"node1": "ssh"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-i", "absent"], "cannot read the SSH identity file absent"),
        (["--ssh-option", "Nonsense=1"], "Bad configuration option: nonsense"),
        (["--ssh-option", "Port"], "not of the form Key=value"),
    ],
)
def test_bad_ssh_flags_are_usage_errors(cluster, flags, words):
    result = launch(cluster, *flags)
    assert result.returncode == 2
    assert words in result.stderr


@pytest.mark.parametrize("only_in_agent", [False, True])
def test_a_server_that_is_slow_to_accept_a_key_is_waited_for(cluster, key_agent, only_in_agent):
    node = cluster["node1"]
    node.write("/etc/slow-keys", f"#!/bin/sh\nsleep 0.4\necho {cluster.public_key}\n", mode="755")
    (node.home / ".ssh" / "authorized_keys").unlink()
    node.stop_sshd()
    with open(node.folder / "sshd_config", "a") as config:
        config.write("AuthorizedKeysCommand /etc/slow-keys\nAuthorizedKeysCommandUser root\n")
    node.start_sshd()
    if only_in_agent:
        cluster.run(["ssh-add", move_key(cluster)], env=key_agent, check=True)
    assert carriers(launch(cluster, hosts="node1:1", env=key_agent)) == {"node1": "libssh"}
