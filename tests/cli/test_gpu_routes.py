"""What `hvdrun check` predicts for GPU tensors. The GPUs are doubles, and so are the libraries
unless a test says otherwise."""

import json
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import pytest

from tests.device_probe.vendor_files import NVIDIA_WHEELS, vendor_file
from tests.support.cluster import Cluster, HostSpec
from tests.support.doubles import FakeSystem, library_path

NO_KERNELS = "host memory, because on localhost, the kernels cannot be compiled: "


class Worker:
    """Two NVIDIA GPUs with a driver of CUDA 12.4, and a Python whose wheels hold the libraries."""

    def __init__(self, folder: Path, build_dir: Path, env: dict[str, str]) -> None:
        self.folder = folder
        venv.create(folder / "env [1]", symlinks=True)
        self.python = folder / "env [1]/bin/python"
        self.packages = Path(sysconfig.get_path("platlib", vars={"platbase": folder / "env [1]"}))
        for path, double in {
            "nvidia/nccl/lib/libnccl.so.2": "nccl/libnccl.so.2",
            "nvidia/cuda_nvrtc/lib/libnvrtc.so.12": "nvml/libnvidia-ml.so.1",
            "torch/lib/librccl.so": "rccl/librccl.so.1",
            "torch/lib/libhiprtc.so": "amd_smi/libamd_smi.so.26",
        }.items():
            (self.packages / path).parent.mkdir(parents=True, exist_ok=True)
            (self.packages / path).symlink_to(build_dir / "doubles" / double)
        self.nvrtc = self.packages / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
        self.system = FakeSystem(folder / "root")
        self.drivers = {"LD_LIBRARY_PATH": library_path(build_dir, "nvml", "cuda_driver")}
        self.env = env | self.drivers | {"HVDRUN_PROBE_ROOT": self.system.root}
        self.env["DOUBLE_NVIDIA_GPUS"] = 2

    def use_amd(self, **options: int) -> None:
        self.system.add_amd_gpus(2, **options)
        self.env["DOUBLE_NVIDIA_GPUS"] = 0

    def check(self, *flags: str, status: int = 0, **variables: object) -> str:
        env = {name: str(value) for name, value in (self.env | variables).items()}
        command = ["hvdrun", "check", *flags, self.python]
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def route(self, *flags: str, **variables: object) -> str:
        text = self.check(*(flags or ["-np", "2"]), **variables)
        (line,) = (line for line in text.splitlines() if line.startswith("GPU tensors: "))
        return line.removeprefix("GPU tensors: ")


@pytest.fixture
def worker(tmp_path: Path, build_dir: Path, clean_env: dict[str, str]) -> Worker:
    return Worker(tmp_path, build_dir, clean_env)


def script(path: Path, text: str) -> Path:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_the_libraries_are_found_in_the_wheels_of_the_jobs_python(worker: Worker) -> None:
    worker.python = script(worker.folder / "python3", f"exec '{worker.python}' \"$@\"")
    report = json.loads(worker.check("--json", "-np", "2"))
    (host,) = report["hosts"]
    route = {"way": "NCCL", "version": "2.27.7", "reason": None}
    assert report["gpu_route"] == host["gpu_route"] == route
    assert host["back_ends"]["NCCL"]["file"] == f"{worker.packages}/nvidia/nccl/lib/libnccl.so.2"
    assert host["devices"][0]["architecture"] == "sm_90"


def test_a_conda_environments_own_library_is_found(worker: Worker) -> None:
    prefix = worker.python.parents[1]
    (prefix / "conda-meta").mkdir()
    (worker.packages / "nvidia/nccl/lib/libnccl.so.2").rename(prefix / "lib/libnccl.so.2")
    assert worker.route() == "NCCL 2.27.7"


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"HVDRUN_GPU_COLLECTIVES": " Host"}, "HVDRUN_GPU_COLLECTIVES is 'host'"),
        ({"HVDRUN_NCCL_LIBRARY": "/no/nccl"}, "localhost has no NCCL: /no/nccl was not found"),
        ({"DOUBLE_NCCL_VERSION": 21200}, "localhost has no NCCL: NCCL 2.12.0 is older than 2.14.0"),
        ({"DOUBLE_NVIDIA_GPUS": 1}, "2 ranks on localhost share the GPU 0000:1a:00.0"),
        ({"DOUBLE_NVIDIA_MIG_CARD": 0}, "2 ranks on localhost share the GPU 0000:1a:00.0"),
    ],
)
def test_host_memory_comes_with_its_reason(
    worker: Worker, variables: dict[str, object], reason: str
) -> None:
    assert worker.route(**variables) == f"host memory, because {reason}"


@pytest.mark.parametrize(
    ("variables", "fault"),
    [
        ({"HVDRUN_NVRTC_LIBRARY": "/no/nvrtc"}, "/no/nvrtc was not found"),
        ({"DOUBLE_CUDA_VERSION": 11080}, "NVRTC 12.4 is too new for a driver of CUDA 11.8"),
        ({"DOUBLE_CUDA_ARCH": 61}, "NVRTC 12.4 does not support sm_61"),
        (
            {"DOUBLE_CUDA_ARCH": 61, "DOUBLE_NVIDIA_MIG_CARD": 0},
            "NVRTC 12.4 does not support sm_61",
        ),
        ({"DOUBLE_NVRTC_MINOR": 8}, ""),
        ({"DOUBLE_CUDA_ARCH": 120}, ""),
        (
            {"DOUBLE_CUDA_ARCH": 120, "DOUBLE_NVRTC_MINOR": 8},
            "NVRTC 12.8 is too new for a driver of CUDA 12.4",
        ),
        ({"DOUBLE_NVRTC_START": "crash"}, "the probe of NVRTC crashed (Segmentation fault)"),
    ],
)
def test_nvrtc_must_suit_the_gpu_and_the_driver(
    worker: Worker, variables: dict[str, object], fault: str
) -> None:
    route = worker.route(**{"HVDRUN_NVRTC_LIBRARY": worker.nvrtc, **variables})
    assert route == (NO_KERNELS + fault if fault else "NCCL 2.27.7")


def test_the_real_wheels_of_pytorch_are_read(worker: Worker) -> None:
    nvrtc = vendor_file(NVIDIA_WHEELS, "cu13/lib/libnvrtc.so.13")
    worker.python = Path(sys.executable)
    assert worker.route(DOUBLE_CUDA_VERSION=13000) == f"NCCL {metadata.version('nvidia-nccl-cu13')}"
    v100 = worker.route(DOUBLE_CUDA_VERSION=13000, DOUBLE_CUDA_ARCH=70, HVDRUN_NVRTC_LIBRARY=nvrtc)
    assert v100.startswith(NO_KERNELS + "NVRTC 13.") and v100.endswith("does not support sm_70")


def test_a_later_compiler_serves_where_the_first_does_not(worker: Worker) -> None:
    (worker.packages / "nvidia/cu13").symlink_to(vendor_file(NVIDIA_WHEELS, "cu13"))
    assert worker.route(DOUBLE_CUDA_ARCH=70) == "NCCL 2.27.7"


def test_amd_gpus_need_a_hiprtc_that_knows_them(worker: Worker) -> None:
    worker.use_amd()
    assert worker.route() == "RCCL 2.27.7"
    hiprtc = worker.packages / "torch/lib/libhiprtc.so"
    route = worker.route(HSA_OVERRIDE_GFX_VERSION="10.3.0", HVDRUN_HIPRTC_LIBRARY=hiprtc)
    assert route == f"{NO_KERNELS}{hiprtc} does not compile for gfx1030"


def test_the_real_hiprtc_of_rocm_5_knows_an_mi200_but_no_mi300(worker: Worker) -> None:
    hiprtc = vendor_file(Path("/usr/lib"), "*/libamdhip64.so.5")
    worker.use_amd()
    assert worker.route(HVDRUN_HIPRTC_LIBRARY=hiprtc) == "RCCL 2.27.7"
    route = worker.route(HVDRUN_HIPRTC_LIBRARY=hiprtc, HSA_OVERRIDE_GFX_VERSION="9.4.2")
    # This release may crash instead of refusing, so the reason varies.
    assert route.startswith(NO_KERNELS)


def test_partitions_of_an_amd_gpu_share_it_before_rocm_6_2(worker: Worker) -> None:
    worker.use_amd()
    second = worker.system.root / "sys/class/kfd/kfd/topology/nodes/2/properties"
    second.write_text(second.read_text().replace(f"id {0xC100}", f"id {0xC001}"))
    assert worker.route(DOUBLE_NCCL_VERSION=22005) == "RCCL 2.20.5"
    assert worker.route(DOUBLE_NCCL_VERSION=21806).endswith("share the GPU 0000:c0:00.0")


def test_a_demand_for_the_library_overrules_sharing_and_otherwise_fails(worker: Worker) -> None:
    worker.env["HVDRUN_GPU_COLLECTIVES"] = "vendor"
    assert worker.route("-np", "3") == "NCCL 2.27.7"
    text = worker.check(status=2, HVDRUN_NCCL_LIBRARY="/no/nccl")
    assert "error: HVDRUN_GPU_COLLECTIVES is 'vendor', but localhost has no NCCL" in text
    text = worker.check(status=2, HVDRUN_GPU_COLLECTIVES="fast")
    assert "error: localhost: HVDRUN_GPU_COLLECTIVES: expected auto, vendor or host" in text


def test_a_job_without_gpus_has_no_route(worker: Worker) -> None:
    assert "GPU tensors" not in worker.check("--device", "cpu")
    assert json.loads(worker.check("--json", DOUBLE_NVIDIA_GPUS=0))["gpu_route"] is None


def test_a_python_that_hangs_costs_only_its_wheels(worker: Worker) -> None:
    worker.python = script(worker.folder / "python", "exec sleep 600")
    text = worker.check(HVDRUN_PROBE_TIMEOUT=4)
    assert f"packages were not searched: {worker.python} did not answer within 2 s" in text
    assert "2 x NVIDIA Double" in text


def test_a_check_never_runs_the_users_program_and_a_launch_only_once(worker: Worker) -> None:
    runs = worker.folder / "runs"
    worker.python = script(worker.folder / "python_job.sh", f"echo run >>{runs}")
    worker.check()
    assert not runs.exists()
    python = worker.python.rename(worker.folder / "python")
    env = {name: str(value) for name, value in worker.env.items()}
    subprocess.run(["hvdrun", "-np", "1", python], env=env, check=True)
    assert runs.read_text() == "run\n"


@pytest.mark.cluster
def test_hosts_that_differ_are_named(make_cluster: Callable[..., Cluster], worker: Worker) -> None:
    worker.use_amd()
    settings = {
        "a": "DOUBLE_NVIDIA_GPUS=2",
        "b": "DOUBLE_NVIDIA_GPUS=2",
        "old": "DOUBLE_NVIDIA_GPUS=2 DOUBLE_NCCL_VERSION=22105",
        "amd": f"HVDRUN_PROBE_ROOT={worker.system.root}",
        "cpu": "DOUBLE_NVIDIA_GPUS=0",
    }
    cluster = make_cluster(
        [HostSpec(name, sshd_config=(f"SetEnv {text}",)) for name, text in settings.items()]
    )

    def check(*flags: str) -> str:
        command = ["hvdrun", "check", *flags, worker.python]
        return cluster.run(command, env=worker.drivers, check=True).stdout

    assert (
        "GPU tensors: host memory, because a has NCCL 2.27.7 and old has 2.21.5\n"
        "  within a, b: NCCL 2.27.7\n"
        "  within old: NCCL 2.21.5\n"
    ) in check("-H", "a,b,old")
    assert (
        "GPU tensors: NCCL 2.27.7\n"
        "  within a: NCCL 2.27.7\n"
        "  within b: host memory, because 2 ranks share the GPU 0000:1b:00.0\n"
    ) in check("-H", "a:2,b:3", "-np", "2")
    mixed = check("-H", "a,amd,cpu")
    assert "GPU tensors: host memory, because a has an NVIDIA GPU and amd an AMD one\n" in mixed
    assert "warning: cpu: no NVIDIA or AMD GPU, so its ranks cannot join" in mixed
