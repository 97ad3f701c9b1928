"""What the CRD lets through. k8s/validate has a real API server check the rest."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

K8S = Path(__file__).parents[2] / "k8s"
JOBS = sorted(K8S.glob("jobs/*.yaml"))


def check(*paths):
    command = [sys.executable, K8S / "check_mpijob.py", *paths]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_manifests_have_no_known_mistake():
    result = check(*JOBS)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("job", "right", "wrong", "message"),
    [
        ("cpu", "replicas: 1", "replicas: 3", "exactly one Launcher"),
        ("cpu", "Worker:", "Workers:", "'Workers'"),
        ("cpu", "replicas: 2", "restartPolicy: ExitCode", "restartPolicy is 'ExitCode'"),
        ("cpu", "Running", "Always", "cleanPodPolicy is 'Always'"),
        ("cpu", "slotsPerWorker: 2", "launcherCreationPolicy: Later", "launcherCreationPolicy"),
        ("cpu", "digits-cpu", "d" * 55, "not a DNS label"),
        ("cpu", "containers:", "container:", "missing or malformed"),
        ("cpu", "kind: MPIJob", "kind: Job", "no MPIJob"),
        ("nvidia", "gpu: 2", "gpu: 8", "slotsPerWorker is 2"),
        ("nvidia", "mountPath: /dev/shm", "mountPath: /scratch", "64 MB /dev/shm"),
        ("non-root", "/home/mpiuser", "/root", "sshAuthMountPath"),
    ],
)
def test_a_mistake_is_named(tmp_path, job, right, wrong, message):
    (tmp_path / "job.yaml").write_text((K8S / f"jobs/{job}.yaml").read_text().replace(right, wrong))
    result = check(tmp_path / "job.yaml")
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize("path", JOBS, ids=lambda path: path.stem)
def test_the_launcher_accepts_the_manifests_command(path, clean_env, tmp_path):
    launcher = yaml.safe_load(path.read_text())["spec"]["mpiReplicaSpecs"]["Launcher"]
    program, *words = launcher["template"]["spec"]["containers"][0]["command"]
    (tmp_path / "hostfile").write_text("a slots=2\nb slots=2\n")
    env = {**clean_env, "OMPI_MCA_orte_default_hostfile": str(tmp_path / "hostfile")}
    plan = subprocess.check_output([program, "--dry-run", *words], env=env, text=True)
    assert plan.startswith("4 ranks on 2 hosts")
    script = words[words.index("python3") + 1]
    assert (K8S.parent / Path(script).relative_to("/opt")).exists()
