"""The command for real GPUs: itself where there is one, and a rehearsal from its bundle."""

import os
import subprocess
import sys
import tarfile

import pytest

from tests.gpu.hardware_jobs import Machine
from tests.gpu.hardware_parts import parts
from tests.gpu.suite_parts import JOBS
from tests.support.doubles import gpu_environment, library_path
from tests.support.jobs import ROOT, job_env

NEED_A_REAL_GPU = [name for name, job in JOBS.items() if not job.runs_on_doubles]
NEED_A_REAL_GPU += ["jax-elastic", "standby", "kernel-fault"]
ON_ONE_GPU = [part.name for part in parts(Machine()) if part.name not in NEED_A_REAL_GPU]
ON_THREE_GPUS = ["first", "torch-library", "killed-peer", "elastic", "memory", "bench"]


def run(command, env, **options):
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False, **options)


@pytest.mark.gpu
def test_on_real_gpus(clean_env, tmp_path):
    if not any(map(os.path.exists, ["/dev/nvidiactl", "/dev/kfd"])):
        pytest.skip("this machine has no GPU")
    command = [sys.executable, "-m", "tests.gpu.on_hardware", "--log", tmp_path / "log"]
    job = run(command, job_env(clean_env))
    assert job.returncode == 0, job.stdout + job.stderr


@pytest.fixture(scope="module")
def archive(clean_env, build_dir, tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "bundle.tar.gz"
    made = run([ROOT / "scripts" / "bundle-gpu-tests", build_dir, path], clean_env)
    assert made.returncode == 0, made.stderr
    return path


@pytest.fixture(scope="module")
def bundle(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return folder / "hvdrun-gpu"


@pytest.mark.full
def test_the_bundle_is_small(archive):
    assert archive.stat().st_size < 60e6


@pytest.mark.full
@pytest.mark.parametrize(
    ("gpus", "name"), [*((1, name) for name in ON_ONE_GPU), *((3, name) for name in ON_THREE_GPUS)]
)
def test_a_part_passes_on_the_doubles(bundle, build_dir, tmp_path, gpus, name):
    # The machine has a package called `tests`, both on its path and in the current folder.
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "__init__.py").write_text("raise ImportError('the wrong package')")
    env = {"PATH": "/usr/bin:/bin", "PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
    env |= {"HOME": str(tmp_path), "OMP_NUM_THREADS": "1", **gpu_environment(build_dir, tmp_path)}
    if gpus == 1:
        env["GPU_SHARED"] = "1"
    if name == "multi-rank-gpu":
        env["DOUBLE_NCCL_VERSION"] = "23007"
    if name in ("bench", "check"):
        env["LD_LIBRARY_PATH"] = library_path(build_dir, "nvml", "cuda_driver")
        env["DOUBLE_NVIDIA_GPUS"] = str(gpus)
    job = run([bundle / "scripts" / "test-gpu", "--slow", "3", name], env, cwd=tmp_path)
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.startswith(f"A REHEARSAL on {gpus} ")
    assert f"==== passed   {name} " in (tmp_path / "test-gpu.log").read_text()
