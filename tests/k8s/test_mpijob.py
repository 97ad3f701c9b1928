"""Training through the pods of an MPIJob v2beta1. The workers' Intel GPUs are doubles."""

import os

import pytest

from tests.k8s.pods import HOSTFILE, ROOT, TRAIN, Pods
from tests.support.cluster_files import GUEST, make_key

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    ("implementation", "line", "ranks"),
    [
        ("OpenMPI", f"horovodrun -np 2 --hostfile {HOSTFILE}", 2),
        ("Intel", "hvdrun --device xpu", 4),
        ("MPICH", "hvdrun --mpi", 4),
    ],
)
def test_a_launcher_without_python_trains_on_late_workers(
    make_cluster, image, implementation, line, ranks
):
    pods = Pods(make_cluster, image, implementation)
    (pods.cluster.work / "train.py").write_text(TRAIN)
    lines = pods.run([*line.split(), "python3", "train.py"])
    assert lines == [f"j-worker-{rank // 2} 3.0 -1.0 None" for rank in range(ranks)]


def test_the_launcher_may_be_a_worker_too(make_cluster, image):
    pods = Pods(make_cluster, image, "OpenMPI", launcher_works=True)
    lines = pods.run(["hvdrun", "-np", "5", "python3", "-c", TRAIN])
    hosts = ["j-launcher"] * 2 + ["j-worker-0"] * 2 + ["j-worker-1"]
    assert lines == [f"{host} 3.0 -1.0 None" for host in hosts]


def test_pods_need_not_be_root(make_cluster):
    pods = Pods(make_cluster, {"PATH": os.defpath}, "OpenMPI", user=GUEST)
    assert pods.run(["hvdrun", "/usr/bin/id", "-un"]) == [GUEST] * 4


def test_a_worker_without_the_jobs_key_is_refused(make_cluster):
    pods = Pods(make_cluster, {"PATH": os.defpath}, "OpenMPI")
    stranger = pods.cluster.hosts[1]
    key = pods.cluster.folder / "other_key"
    make_key(key, "-t", "ecdsa", "-b", "521")
    config = (ROOT / "k8s/sshd_config").read_text().replace("~/.ssh/id_rsa", str(key))
    pods.sshd_configs[stranger] = config
    pods.become_ready()
    job = pods.start(["hvdrun", "/bin/echo", "ran"]).finish(255)
    assert pods.name(stranger) in job.stderr and "host key has changed" in job.stderr
    assert job.stdout == ""


def test_the_operators_own_ssh_settings_need_no_ssh_program(make_cluster):
    pods = Pods(make_cluster, {"PATH": os.defpath}, "OpenMPI", user=GUEST)
    settings = "Port 2222\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
    pods.cluster.launcher.write("/etc/ssh/ssh_config", settings)
    (pods.env["PATH"] / "ssh").unlink()
    pods.become_ready()
    assert pods.start(["hvdrun", "/usr/bin/id", "-un"]).finish().stdout.count(GUEST) == 4


@pytest.mark.full
def test_the_manifests_example_trains(make_cluster, image):
    pods = Pods(make_cluster, image, "OpenMPI")
    lines = pods.run(["hvdrun", "--device=xpu", "python3", ROOT / "examples/pytorch_digits.py"])
    (result,) = (line for line in lines if "accuracy" in line)
    assert result.endswith("on 4 ranks")
    assert float(result.split()[2].rstrip("%")) >= 95
