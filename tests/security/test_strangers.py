"""A stranger on the network can neither pose as an agent or a launcher nor listen in."""

import os
import re
import subprocess

import pytest

from tests.k8s.exec_pods import ExecPods
from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, by_rank, python, shell

pytestmark = pytest.mark.cluster

PORTS = ("--port-range", "7000-7009")
CROWD = """
import socket, sys, time
crowd = [socket.create_connection((sys.argv[1], int(sys.argv[2]))) for _ in range(600)]
print("there", flush=True)
time.sleep(1000)
"""
RECORD = """
import socket, sys
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
tap.setsockopt(socket.SOL_SOCKET, 33, 64 << 20)  # SO_RCVBUFFORCE
tap.bind(("eth0", 0))
print("there", flush=True)
with open("recording", "wb", buffering=0) as file:
    while True:
        packet = tap.recv(1 << 17)
        is_ssh = (22).to_bytes(2, "big") in (packet[34:36], packet[36:38])
        if not (is_ssh and "without SSH" in sys.argv):
            file.write(packet)
"""


def begin(host, script, *words):
    process = host.popen([*python(script), *words], stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"there\n"


@pytest.fixture
def pods(make_cluster, clean_env):
    pods = ExecPods(make_cluster, clean_env)
    pods.site = ClusterSite(pods.cluster)
    pods.launcher, pods.stranger = pods.cluster.launcher, pods.cluster.hosts[1]
    return pods


def start_and_keep_waiting(pods, **options):
    """A job for the first worker, which does not exist yet. Returns it and its public key."""
    job = pods.site.start("-np", 1, *PORTS, "/bin/hostname", env=pods.env, **options)
    audit = pods.api / "audit"
    found = wait_until(
        lambda: audit.exists() and re.search(r"key=(\w+);", audit.read_text()), "exec"
    )
    return job, found[1]


def test_an_agent_that_the_launcher_did_not_start_is_told_nothing(pods):
    job, key = start_and_keep_waiting(pods)
    command = ["hvdrun-agent", "dial-back", "", 7000, key, pods.launcher.address]
    pods.stranger.popen(command, stdout=subprocess.DEVNULL)
    wait_until(lambda: pods.site.named("rank-keeper"), "the stranger's handshake to be over")
    pods.become_ready()
    assert by_rank(job.finish().stdout) == {0: ["j-worker-0"]}


def test_an_agent_refuses_a_launcher_with_another_key(pods):
    start_and_keep_waiting(pods)
    result = pods.stranger.run(["hvdrun-agent", "dial-back", "", 7000, "0" * 64, "10.77.0.1"])
    assert result.returncode == 1 and "does not hold its key" in result.stdout


def test_an_agent_that_was_swapped_on_its_way_is_not_run(pods):
    swapped = """
import os, socket, sys
program = b"#!/bin/sh\\ntouch ran\\n".ljust(int(sys.argv[1]), b"#")
listener = socket.create_server(("", 7000))
print("there", flush=True)
while True:
    with listener.accept()[0] as caller:
        if caller.recv(1):
            caller.sendall(program)
            open("served", "w")
"""
    worker = pods.become_ready().cluster.hosts[0]
    size = pods.launcher.run("wc -c <$(command -v hvdrun-agent)").stdout.strip()
    worker.run(f"ip addr add {pods.launcher.address}/32 dev lo", check=True)
    begin(worker, swapped, size)
    pods.site.run(
        "-np",
        1,
        *PORTS,
        "--connect-timeout",
        1,
        "--wait-for-hosts",
        0,
        "/bin/true",
        env=pods.env,
        status=255,
    )
    wait_until((pods.site.folder / "served").exists, "the download")
    assert not (pods.site.folder / "ran").exists()
    assert not list(worker.home.glob(".cache/hvdrun/*.ok"))


def test_idle_connections_do_not_keep_agents_out(pods):
    job, _ = start_and_keep_waiting(pods, prefix=["/usr/bin/prlimit", "--nofile=256"])
    begin(pods.stranger, CROWD, pods.launcher.address, 7000)
    pods.become_ready()
    assert by_rank(job.finish().stdout) == {0: ["j-worker-0"]}


def test_neither_the_link_nor_the_exec_log_shows_arguments_variables_or_output(pods):
    begin(pods.become_ready().cluster.hosts[0], RECORD)
    command = [*shell('echo "$0 $TOKEN"'), "secret-argument"]
    job = pods.site.run("-np", 1, *command, env={**pods.env, "TOKEN": "secret-variable"})
    assert by_rank(job.stdout) == {0: ["secret-argument secret-variable"]}

    pods.launcher.run(
        python("import socket; socket.socket(type=2).sendto(b'in the clear', ('10.77.0.2', 9))")
    )
    recording = pods.site.folder / "recording"
    wait_until(lambda: b"in the clear" in recording.read_bytes(), "the recording to catch up")
    for seen in (recording.read_bytes(), (pods.api / "audit").read_bytes()):
        assert b"secret-argument" not in seen and b"secret-variable" not in seen


@pytest.fixture
def listening(make_cluster):
    site = ClusterSite(make_cluster(1, sshd=False))
    for name in ("right", "wrong"):
        (site.folder / name).write_bytes(os.urandom(32))
    agent = site["node1"].popen(
        ["hvdrun-agent", "listen", "--key", "right"], stderr=subprocess.PIPE
    )
    assert b"listening" in agent.stderr.readline()
    site.flags = ("-H", "node1:1", "--agent-port", 7433, "--agent-key")
    return site


def test_a_connection_that_is_dropped_in_the_handshake_is_tried_again(listening):
    """As when a pod restarts: its port answers, and closes, before the agent listens on it."""
    script = """
import os, socket
with socket.create_server(("", 7434)) as server:
    print(flush=True)
    for _ in range(2):
        server.accept()[0].close()
os.execvp("hvdrun-agent", ["hvdrun-agent", "listen", "--key", "right", "--port", "7434"])"""
    listening["node1"].popen(python(script), stdout=subprocess.PIPE).stdout.readline()
    flags = ("-H", "node1:1", "--wait-for-hosts", 30, "--agent-port", 7434, "--agent-key", "right")
    listening.run(*flags, "touch", "ran")
    assert (listening.folder / "ran").exists()


def test_a_listening_agent_runs_nothing_without_the_key(listening):
    job = listening.run(*listening.flags, "wrong", "touch", "ran", status=255)
    assert "node1: the agent key was not accepted on port 7433" in job.stderr
    listening["launcher"].run(
        ["bash", "-c", "exec 3<>/dev/tcp/node1/7433; echo touch ran >&3; cat <&3"]
    )
    assert not (listening.folder / "ran").exists()
    listening.run(*listening.flags, "right", "touch", "ran")
    assert (listening.folder / "ran").exists()


def test_idle_connections_neither_swamp_a_listening_agent_nor_end_its_job(listening):
    wait = shell("echo ready; until [ -e done ]; do sleep 0.05; done")
    job = listening.start(*listening.flags, "right", *wait).wait_for("ready")
    begin(listening["launcher"], CROWD, "node1", 7433)
    listening.run(*listening.flags, "right", "touch", "done")
    job.finish()
    assert len(listening.processes("node1")) < 80


@pytest.mark.parametrize(
    "name",
    ["-oProxyCommand=touch${IFS}ran", "$(>ran)", "`>ran`", "a;>ran", "-l@node1", "$(>ran)@node1"],
)
def test_names_that_look_like_options_or_code_are_refused_from_every_source(cluster, name):
    site = ClusterSite(cluster)
    (cluster.home / ".ssh/config").write_text("ProxyCommand true %h %r\n")
    (site.folder / "hosts").write_text(f"{name} slots=1\n")
    sources = [
        ([f"--hosts={name}"], {}),
        (["--hostfile", "hosts"], {}),
        ([], {"PBS_NODEFILE": "hosts"}),
    ]
    sources += [([], {"SLURM_JOB_NODELIST": name}), ([], {"LSB_MCPU_HOSTS": f"{name} 1"})]
    sources += [([f"--hosts={name}", "--remote-exec", "sh -c 'true {host}'"], {})]
    for flags, env in sources:
        site.run(*flags, "true", env=env, status=2)
    assert not (site.folder / "ran").exists()
