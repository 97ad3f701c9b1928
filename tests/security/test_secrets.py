"""A job's secret stays with its user under every starter, and pickles take it too."""

import hmac
import re
import signal
import sys

import pytest

from tests.security.test_other_users import CALL, abstract_sockets, attempt
from tests.security.test_strangers import RECORD, begin
from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, Launch, python

RANK = """
import numpy as np, hvdrun.numpy as hvd
from hvdrun import _core
hvd.init()
print("sum", hvd.allreduce(np.ones(2000), op=hvd.Sum).min(), hvd.allgather_object(hvd.rank()))
print("key", _core.derive_key("test").hex())
"""
WORKS = "sum 2.0 [0, 1]"
SECRET = "the-given-secret-of-32-bytes-or-more"
STALL = {"HOROVOD_STALL_CHECK_TIME_SECONDS": 1, "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS": 2}


def torchrun(rank, hosts):
    place = {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2 // hosts}
    return place | {"MASTER_ADDR": "node1", "MASTER_PORT": 29500, "TORCHELASTIC_RUN_ID": "none"}


def srun(rank, hosts):
    place = {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 2, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
    return place | {"SLURM_STEP_NODELIST": "node1" if hosts == 1 else "node[1-2]"}


def start(site, host, env):
    site.popen = site[host].popen
    return Launch(site, [sys.executable, "-c", RANK], env=env)


def start_on_two_hosts(site, starter, env):
    return [start(site, f"node{rank + 1}", starter(rank, 2) | env) for rank in range(2)]


@pytest.mark.cluster
@pytest.mark.parametrize("starter", [torchrun, srun])
def test_one_host_needs_neither_a_port_nor_a_file_and_answers_only_its_user(make_cluster, starter):
    site = ClusterSite(make_cluster(1, sshd=False))
    node = site["node1"]
    node.firewall("meta l4proto { tcp, udp } drop")
    first = start(site, "node1", starter(0, 1))
    wait_until(lambda: abstract_sockets(node, "hvdrun-meeting/"), "rank 0 to listen")
    assert node.run("ss -Htuan", check=True).stdout == ""
    (name,) = abstract_sockets(node, "hvdrun-meeting/")
    assert attempt(node, CALL, name) == "closed"
    assert attempt(node, CALL, name, user=None) == "answered"

    for rank in (start(site, "node1", starter(1, 1)), first):
        assert WORKS in rank.finish().stdout
    assert not (node.home / ".hvdrun").exists()


@pytest.mark.cluster
def test_hosts_that_share_a_home_folder_need_nothing_else(make_cluster):
    site = ClusterSite(make_cluster(2, sshd=False, shared_home=True))
    for rank in start_on_two_hosts(site, srun, {}):
        assert WORKS in rank.finish().stdout
    (file,) = (site.cluster.home / ".hvdrun").iterdir()
    assert (file.name, file.stat().st_mode & 0o777) == ("secret", 0o600)


@pytest.mark.cluster
def test_hosts_that_share_nothing_are_refused_and_told_how_to_give_a_secret(make_cluster):
    site = ClusterSite(make_cluster(2, sshd=False))
    for rank in start_on_two_hosts(site, torchrun, {"HVDRUN_PEER_TIMEOUT": 2}):
        error = rank.finish(1).stderr.partition("Traceback")[2]
        assert "does not know the secret" in error and "HVDRUN_SECRET_FILE" in error


@pytest.mark.cluster
def test_the_variables_of_a_job_do_not_let_a_stranger_join_or_end_it(make_cluster):
    site = ClusterSite(make_cluster(2, sshd=False))
    first = start(site, "node1", torchrun(0, 2) | {"HVDRUN_SECRET": SECRET})
    assert "does not know the secret" in start(site, "launcher", torchrun(1, 2)).finish(1).stderr

    site["node2"].write("/run/secret", SECRET + "\n", mode="600")
    second = start(site, "node2", torchrun(1, 2) | {"HVDRUN_SECRET_FILE": "/run/secret"})
    for rank in (first, second):
        assert WORKS in rank.finish().stdout and SECRET not in rank.stderr
    assert "a caller that claims to be rank 1 does not know the secret" in first.stderr


@pytest.mark.cluster
def test_a_rendezvous_that_is_not_hvdruns_is_not_trusted_with_the_secret(cluster):
    site = ClusterSite(cluster)
    as_under_horovodrun = ["env", "-u", "HVDRUN_JOB_ID", sys.executable, "-c", RANK]
    refused = site.run(*site.two, *as_under_horovodrun, status=1)
    assert "rank 0 does not know the secret that rank 1 on node2 has" in refused.stderr
    assert WORKS in site.run(*site.two, *as_under_horovodrun, env={"HVDRUN_SECRET": SECRET}).stdout


@pytest.mark.cluster
def test_a_rank_that_waits_alone_says_for_whom_and_can_be_interrupted(make_cluster):
    site = ClusterSite(make_cluster(2, sshd=False))
    first = start(site, "node1", torchrun(0, 2) | STALL)
    second = start(site, "node2", torchrun(1, 2) | STALL | {"MASTER_PORT": 29501})
    patient = start(site, "node2", srun(1, 2) | STALL | {"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS": 0})
    for rank, whom in ((first, "rank 1 to connect to port"), (second, "rank 0 on node1, port")):
        error = rank.finish(1).stderr.partition("Traceback")[2]
        assert re.search(rf"has waited \d+ s in init, for {whom}", error), rank.stderr
    patient.wait_for("in init, for rank 0 on node1").signal(signal.SIGINT)
    assert "KeyboardInterrupt" in patient.finish(-signal.SIGINT).stderr


@pytest.mark.cluster
def test_a_secret_that_others_could_know_is_refused(make_cluster):
    site = ClusterSite(make_cluster(1, sshd=False))
    site["node1"].write("/run/readable", SECRET, mode="640")
    site["node1"].write("/run/foreign", SECRET, mode="600")
    site["node1"].run("chown 12345 /run/foreign", check=True)
    problems = {
        "is shorter than 32 bytes": {"HVDRUN_SECRET": "guessable"},
        "/run/readable has mode 640": {"HVDRUN_SECRET_FILE": "/run/readable"},
        "/run/foreign belongs to another user": {"HVDRUN_SECRET_FILE": "/run/foreign"},
        "cannot read the secret /run/absent": {"HVDRUN_SECRET_FILE": "/run/absent"},
        "cannot create the secret /proc/.hvdrun/secret": {"HOME": "/proc"},
    }
    for text, env in problems.items():
        rank = start(site, "node1", srun(0, 2) | env)
        assert text in rank.finish(1).stderr and "guessable" not in rank.stderr


def derive(secret, purpose):
    return hmac.digest(secret, purpose, "sha256")


def reveals_the_secret(recording, key):
    """Whether any 32 bytes in a row are the job's secret, or are all that it is derived from."""
    seeds = set(re.findall(rb"wire protocol \d+\)....\x20\0\0\0(.{32})", recording, re.DOTALL))
    for piece in {recording[i : i + 32] for i in range(len(recording))}:
        secrets = [piece, derive(b"", b"job " + piece)]
        secrets += [derive(piece, b"job " + seed) for seed in seeds]
        if any(derive(secret, b"program test") == key for secret in secrets):
            return True
    return False


MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "-x", "PYTHONPATH", "-H", "node1,node2"]


@pytest.mark.cluster
@pytest.mark.parametrize("starter", ["torchrun", "mpirun", "--gloo", "--mpi"])
def test_the_secret_is_never_on_the_wire(make_cluster, starter):
    site = ClusterSite(make_cluster(2))
    begin(site["node2"], RECORD, "without SSH")
    command = [sys.executable, "-c", RANK]
    if starter == "torchrun":
        job = start_on_two_hosts(site, torchrun, {"HVDRUN_SECRET": SECRET})[0]
    elif starter == "mpirun":
        job = Launch(site, [*MPIRUN, *command])
    else:
        job = site.start(*site.two, starter, *command)
    assert WORKS in job.finish().stdout
    key = bytes.fromhex(re.search("key (.{64})", job.stdout)[1])

    marker = "import socket; socket.socket(type=2).sendto(b'the end', ('node2', 9))"
    site["node1"].run(python(marker), check=True)
    file = site.folder / "recording"
    wait_until(lambda: b"the end" in file.read_bytes(), "the recording to catch up")
    recording = file.read_bytes()
    assert b"wire protocol" in recording and SECRET.encode() not in recording
    assert not reveals_the_secret(recording, key)
    if starter == "torchrun":
        # The search does find a key that is there.
        shared = derive(SECRET.encode(), f"meeting 29500//hvdrun_{1000003 + 2:x}_0".encode())
        assert reveals_the_secret(recording + shared, key)


UNSIGNED = """
import os, pickle, numpy as np, pytest, hvdrun.numpy as hvd
from hvdrun.common import signed_pickles
class Code:
    def __reduce__(self):
        return os.mkdir, ("ran",)
hvd.init()
altered = signed_pickles.dumps(Code())
altered[altered.index(b"ran")] = ord("c")
for content in (pickle.dumps(Code()), altered, b"."):
    if hvd.rank() == 1:
        hvd.broadcast(np.array([len(content)]), 1, name="b.size")
        hvd.broadcast(np.frombuffer(content, np.uint8), 1, name="b.data")
        hvd.allgather(np.frombuffer(content, np.uint8), name="g")
        continue
    with pytest.raises(pickle.UnpicklingError, match="from rank 1 was not unpickled"):
        hvd.broadcast_object(None, 1, name="b")
    with pytest.raises(pickle.UnpicklingError, match="from rank 1 was not unpickled"):
        hvd.allgather_object(None, name="g")
hvd.barrier()
"""


def test_ranks_load_no_pickle_that_is_unsigned_or_altered(local):
    local.run(*local.two, sys.executable, "-c", UNSIGNED)
    assert not list(local.folder.glob("?an"))


FORGED_RESULT = """
import os, pickle, hvdrun
class Code:
    def __reduce__(self):
        return os.mkdir, ("ran",)
def forge(content):
    from hvdrun.runner.worker import upload
    upload("/result/0", content)
    os._exit(0)
hvdrun.run(forge, [pickle.dumps(Code()) + bytes(32)])
"""


def test_run_loads_no_result_that_is_unsigned(local):
    caller = Launch(local, [sys.executable, "-c", FORGED_RESULT]).finish(1)
    assert "the result of rank 0 was not unpickled" in caller.stderr
    assert not (local.folder / "ran").exists()
