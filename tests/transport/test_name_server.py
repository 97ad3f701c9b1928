"""A name server that never answers holds up neither the launcher nor a rank."""

import signal
import subprocess
import sys

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, python

pytestmark = pytest.mark.cluster

SILENT_SERVER = """
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
open("listening", "w")
while server.recv(512):
    open("asked", "w")
"""
# One look-up then lasts 150 s, which is longer than any wait of these tests.
PATIENT_RESOLVER = {"RES_OPTIONS": "timeout:30 attempts:5"}


@pytest.fixture
def site(make_cluster):
    site = ClusterSite(make_cluster(1, sshd=False))
    launcher = site["launcher"]
    launcher.run("echo 'hosts: files dns' >/etc/nsswitch.conf", check=True)
    launcher.popen(python(SILENT_SERVER))
    wait_until((site.folder / "listening").exists, "the name server")
    return site


def test_the_launcher_times_out_and_exits(site):
    flags = ("-H", "unlisted:1", "--connect-timeout", 1)
    job = site.run(*flags, "true", env=PATIENT_RESOLVER, status=255)
    assert "waiting for a name server" in job.stderr


def test_ctrl_c_interrupts_init(site, clean_env):
    place = {"RANK": 1, "WORLD_SIZE": 2, "MASTER_ADDR": "unlisted", "MASTER_PORT": 29500}
    place |= {"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    command = [sys.executable, "-c", "import hvdrun.numpy as hvd; hvd.init()"]
    rank = site.popen(command, env=clean_env | PATIENT_RESOLVER | place, stderr=subprocess.PIPE)
    wait_until((site.folder / "asked").exists, "the look-up")
    rank.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in rank.communicate(timeout=60)[1]
