"""The drivers for CUDA and HIP: on doubles of the vendors' libraries, and with the vendors' real
compilers and headers, which need no GPU."""

import ctypes.util
import platform
import re
import shutil
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.jobs import ROOT, run_bare

COMPUTED = "moved 3\nscaled 7.5 with 0 late loads\n"
V100 = {"DOUBLE_CUDA_ARCH": "70", "DOUBLE_CUDA_VERSION": "12020"}
KERNELS = 36
CUDA_13 = Path(sysconfig.get_path("purelib"), "nvidia", "cu13")
FETCHED = ROOT / "build" / "vendor-headers"
CHECKS = Path(__file__).parent / "vendor_headers"


@pytest.fixture
def doubles(build_dir):
    return build_dir / "doubles"


@pytest.fixture
def worker(gpu_env, build_dir):
    """Runs driver_worker.cc. A variable that is None is removed."""

    def run(*arguments, program=build_dir / "tests" / "driver_worker", **variables):
        env = {name: str(value) for name, value in (gpu_env | variables).items() if value}
        argv = [program, *arguments]
        ended = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=240)
        assert ended.returncode == 0, ended
        return ended

    return run


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def cuda_13(part):
    if not (CUDA_13 / part).exists():
        pytest.skip("the installed PyTorch has not brought CUDA 13")
    return CUDA_13 / part


def cuda_12(part):
    if not FETCHED.exists():
        pytest.skip("`scripts/setup ci` fetches the files of CUDA 12")
    (found,) = FETCHED.glob(f"nvidia-cuda-*-cu12-*/{part}")
    return found


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param({**V100, "DOUBLE_NVRTC_VERSION": "12080"}, id="v100"),
        pytest.param({"GPU_VENDORS": "rocm", "DOUBLE_HIP_ARCH": "gfx942"}, id="mi300x"),
    ],
)
def test_a_job_runs_with_nothing_but_the_frameworks_libraries(gpu_env, variables):
    argv = [sys.executable, "-m", "tests.gpu.fault_worker", "allreduce"]
    env = gpu_env | variables | {"HVDRUN_GPU_COLLECTIVES": "vendor"}
    assert [rank.stdout for rank in run_bare(argv, 2, env, timeout=120)] == ["finished\n"] * 2


def test_a_job_without_a_compiler_goes_through_host_memory(gpu_env):
    argv = [sys.executable, "-m", "tests.gpu.fault_worker", "allreduce"]
    first, second = run_bare(argv, 2, gpu_env | {"HVDRUN_NVRTC_LIBRARY": "/no/nvrtc"}, timeout=120)
    assert "go through host memory" in first.stdout and "/no/nvrtc was not found" in first.stdout
    assert first.stdout.endswith("finished\n") and second.stdout == "finished\n"


@pytest.mark.parametrize(
    ("gpu", "driver", "nvrtc", "module"),
    [
        pytest.param(70, 12020, 12080, "cubin sm_70", id="v100"),
        pytest.param(70, 13000, 12010, "cubin sm_70", id="v100-new-driver"),
        pytest.param(90, 13000, 13020, "cubin sm_90", id="h100"),
        pytest.param(100, 12080, 12080, "cubin sm_100", id="b200"),
        pytest.param(100, 12080, 12010, ".target sm_90", id="b200-old-compiler"),
        pytest.param(103, 13000, 12080, ".target sm_100", id="b300-old-compiler"),
    ],
)
def test_kernels_suit_the_gpu_and_the_driver(worker, tmp_path, gpu, driver, nvrtc, module):
    ended = worker(
        "cuda",
        "compute",
        DOUBLE_CUDA_ARCH=gpu,
        DOUBLE_CUDA_VERSION=driver,
        DOUBLE_NVRTC_VERSION=nvrtc,
        DOUBLE_MODULE_FILE=tmp_path / "module",
    )
    assert ended.stdout == COMPUTED
    assert module in (tmp_path / "module").read_text()


@pytest.mark.parametrize(
    ("vendor", "variables", "reason"),
    [
        ("cuda", {"HVDRUN_NVRTC_LIBRARY": "/no/nvrtc"}, "sm_90: /no/nvrtc was not found; install"),
        ("cuda", V100, "does not support sm_70; install the package nvidia-cuda-nvrtc-cu12"),
        ("cuda", {"DOUBLE_CUDA_VERSION": 12040}, "13.0 is too new for a driver of CUDA 12.4"),
        ("cuda", {"DOUBLE_CUDA_ARCH": 130, "DOUBLE_NVRTC_VERSION": 13020}, "13.2 is too new"),
        ("cuda", {"HVDRUN_NVRTC_LIBRARY": "libm.so.6"}, "libm.so.6 has no nvrtcVersion"),
        ("rocm", {"HVDRUN_HIPRTC_LIBRARY": "/no/hiprtc"}, "xnack-: /no/hiprtc was not found"),
        ("rocm", {"DOUBLE_HIP_ARCH": "gfx9999"}, "compiling: clang: error: invalid target ID"),
    ],
)
def test_without_kernels_memory_still_moves_and_the_reason_is_told(
    worker, vendor, variables, reason
):
    moved, failed = worker(vendor, "compute", **variables).stdout.splitlines()
    assert moved == "moved 3"
    assert failed.startswith("failed: the kernels cannot be compiled for") and reason in failed


@pytest.mark.parametrize(
    ("vendor", "variables", "reason"),
    [
        ("cuda", {"HVDRUN_CUDA_LIBRARY": "/no/cuda"}, "CUDA tensors: /no/cuda was not found"),
        ("cuda", {"DOUBLE_CUDA_INIT": 100}, "does not start: no CUDA-capable device"),
        ("cuda", {"HVDRUN_CUDA_LIBRARY": "libm.so.6"}, "libm.so.6 has no cuCtxGetDevice"),
        ("rocm", {"HVDRUN_HIP_LIBRARY": "/no/hip"}, "ROCm tensors: /no/hip was not found"),
    ],
)
def test_a_driver_that_cannot_be_used_is_named(worker, vendor, variables, reason):
    assert reason in worker(vendor, "compute", **variables).stdout


@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
def test_only_the_devices_in_use_get_a_context(worker, vendor):
    assert worker(vendor, "contexts").stdout == "stream on 5, unbound\ncontexts: 3 5\n"


def test_the_programs_own_context_comes_back(worker):
    assert worker("cuda", "own_context").stdout == "restored\n"


def test_errors_have_the_vendors_text_and_are_not_left_for_the_framework(worker, gpu_env):
    texts = "invalid device ordinal\ninvalid resource handle\nout of memory\n"
    assert worker("cuda", "errors").stdout == texts
    ended = worker("rocm", "errors", f"global:{gpu_env['HVDRUN_HIP_LIBRARY']}")
    assert ended.stdout == texts + "left for the framework: 0\n"


@pytest.mark.parametrize(
    ("place", "loaded"),
    [
        ("torch/lib/libnvrtc-672ee683.so.11.2", "torch/lib/libnvrtc-672ee683.so.11.2"),
        ("other/cuda_nvrtc/lib/libnvrtc.so.12", "other/cuda_runtime/lib/libcudart.so.12"),
        ("nvidia/cu13/lib/libnvrtc.so.13", None),
        ("nvidia/cuda_nvrtc/lib/libnvrtc.so.12", None),
        ("toolkit/lib64/libnvrtc.so.12", None),
    ],
)
def test_nvrtc_is_found_where_frameworks_keep_it(
    worker, build_dir, doubles, tmp_path, place, loaded
):
    # The program takes ../lib for the folder of libhvdrun.so, so tmp_path stands for site-packages.
    program = copy(build_dir / "tests" / "driver_worker", tmp_path / "bin" / "worker")
    (tmp_path / "lib").mkdir()
    for file in {place, loaded or place}:
        copy(doubles / "nvrtc" / "libnvrtc.so.13", tmp_path / file)
    # The loader's path comes before the toolkit. These are no compilers, so the search must go on.
    for version in "13", "12", "11.2":
        copy(doubles / "roctx" / "libroctx64.so.4", tmp_path / "path" / f"libnvrtc.so.{version}")
    ended = worker(
        "cuda",
        "compute",
        *([f"local:{tmp_path / loaded}"] if loaded else []),
        program=program,
        HVDRUN_CUDA_LIBRARY=None,
        HVDRUN_NVRTC_LIBRARY=None,
        LD_LIBRARY_PATH=f"{doubles / 'cuda'}:{tmp_path / 'path'}",
        CUDA_HOME=tmp_path / "toolkit",
    )
    assert ended.stdout == COMPUTED
    assert Path(re.search(r" with (\S+) in ", ended.stderr)[1]).resolve() == tmp_path / place


@pytest.mark.parametrize("system_copy_is_loaded", [False, True])
def test_hip_is_the_copy_that_the_framework_has_loaded(
    worker, doubles, tmp_path, system_copy_is_loaded
):
    system = doubles / "rocm" / "libamdhip64.so.7"
    own = copy(system, tmp_path / "torch/lib/libamdhip64.so")
    compiler = copy(doubles / "hiprtc" / "libhiprtc.so.7", tmp_path / "torch/lib/libhiprtc.so")
    loaded = [f"local:{system}", f"global:{own}"] if system_copy_is_loaded else [f"local:{own}"]
    variables = {
        "HVDRUN_HIPRTC_LIBRARY": None,
        "LD_LIBRARY_PATH": f"{system.parent}:{doubles / 'hiprtc'}",
        "DOUBLE_FRAMEWORK_HIP": own,
    }
    ended = worker("rocm", "compute", *loaded, **variables, HVDRUN_HIP_LIBRARY=None)
    assert ended.stdout == COMPUTED and f" with {compiler} in " in ended.stderr
    ended = worker("rocm", "contexts", *loaded, **variables, HVDRUN_HIP_LIBRARY=system)
    assert ended.stdout == f"failed: the stream was not made by {system}\n"


def test_rocm_5_compiles_with_its_runtime(worker, doubles):
    runtime = doubles / "rocm5" / "libamdhip64.so.5"
    variables = {"HVDRUN_HIP_LIBRARY": None, "HVDRUN_HIPRTC_LIBRARY": None}
    ended = worker("rocm", "compute", f"local:{runtime}", **variables, DOUBLE_HIP_ARCH="gfx90a")
    assert ended.stdout == COMPUTED and f"for gfx90a with {runtime} in " in ended.stderr


def real_nvrtc(release):
    if release == 13:
        return cuda_13("lib/libnvrtc.so.13")
    if platform.machine() != "x86_64":
        pytest.skip("the NVRTC 12 that is fetched is for x86-64")
    return cuda_12("cuda_nvrtc/lib/libnvrtc.so.12")


@pytest.fixture
def compiled(worker, tmp_path):
    """The module that a real compiler makes, and that the driver's double has accepted."""

    def module(vendor, **variables):
        ended = worker(vendor, "compute", DOUBLE_MODULE_FILE=tmp_path / "module", **variables)
        assert ended.stdout == COMPUTED
        return tmp_path / "module"

    return module


def stack_sizes(cubin):
    """The bytes of each function's stack frame, which also holds the registers that spill."""
    listing = subprocess.run(["readelf", "-SW", cubin], capture_output=True, text=True).stdout
    start, size = re.search(r"\.nv\.info +\S+ +\w+ (\w+) (\w+)", listing).groups()
    info = cubin.read_bytes()[int(start, 16) :][: int(size, 16)]
    # A record of EIATTR_FRAME_SIZE has a header, the function's symbol and the size.
    return [
        struct.unpack("<I", size)[0] for size in re.findall(b"(?s)\4\x11\x08\0....(....)", info)
    ]


@pytest.mark.parametrize(
    ("release", "gpu", "driver"),
    [
        (12, 70, 12000),
        (13, 90, 13000),
        pytest.param(12, 90, 12000, marks=pytest.mark.full),
        pytest.param(13, 100, 13000, marks=pytest.mark.full),
        pytest.param(13, 121, 13000, marks=pytest.mark.full),
    ],
)
def test_real_nvrtc_makes_kernels_without_a_stack(compiled, release, gpu, driver):
    nvrtc = real_nvrtc(release)
    sizes = stack_sizes(
        compiled(
            "cuda", HVDRUN_NVRTC_LIBRARY=nvrtc, DOUBLE_CUDA_ARCH=gpu, DOUBLE_CUDA_VERSION=driver
        )
    )
    assert len(sizes) >= KERNELS and set(sizes) == {0}


@pytest.mark.parametrize("release", [pytest.param(12, marks=pytest.mark.full), 13])
def test_real_nvrtc_makes_ptx_with_16_byte_accesses_for_a_later_gpu(compiled, release):
    nvrtc = real_nvrtc(release)
    ptx = compiled(
        "cuda", HVDRUN_NVRTC_LIBRARY=nvrtc, DOUBLE_CUDA_ARCH=200, DOUBLE_CUDA_VERSION=20000
    )
    kernels = ptx.read_text().split(".entry ")[1:]
    assert len(kernels) == KERNELS
    for kernel in kernels:
        name = kernel.partition("(")[0]
        wide = set(re.findall(r"(ld|st)\.global\.(?:v4\.[a-z]32|v2\.[a-z]64)", kernel))
        types = name.split("_")[1:]
        assert len(wide) == (2 if types[0] == types[-1] else 1) and ".local" not in kernel, name


def test_real_hiprtc_makes_kernels_without_a_stack(compiled):
    hiprtc = ctypes.util.find_library("hiprtc") or ctypes.util.find_library("amdhip64")
    if not hiprtc:
        pytest.skip("`scripts/setup ci` installs HIP")
    module = compiled(
        "rocm", HVDRUN_HIPRTC_LIBRARY=hiprtc, DOUBLE_HIP_ARCH="gfx90a:sramecc+:xnack-"
    )
    # The kernels' descriptions are in MessagePack, where a zero is one byte.
    for key in b".private_segment_fixed_size", b".vgpr_spill_count", b".sgpr_spill_count":
        assert module.read_bytes().count(key + b"\0") == KERNELS, key


def build(source, *options):
    argv = ["c++", "-std=c++20", f"-I{ROOT}", CHECKS / source, *options]
    ended = subprocess.run(argv, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_our_declarations_agree_with_cuda_12():
    folders = cuda_12("include"), cuda_12("cuda_nvrtc/include")
    build("cuda.cc", "-fsyntax-only", *(f"-I{folder}" for folder in folders))


def test_our_declarations_agree_with_cuda_13():
    build("cuda.cc", "-fsyntax-only", f"-I{cuda_13('include/nvrtc.h').parent}")


def test_our_declarations_agree_with_hip():
    if not Path("/usr/include/hip/hiprtc.h").exists():
        pytest.skip("`scripts/setup ci` installs HIP's headers")
    build("hip.cc", "-fsyntax-only")


def test_asking_for_nccls_version_leaves_no_copy_for_pytorch_to_trip_over(gpu_env):
    library = Path(sysconfig.get_path("purelib"), "nvidia/nccl/lib/libnccl.so.2")
    if not library.exists():
        pytest.skip("NVIDIA's wheel of NCCL is not installed")
    code = "import hvdrun.numpy as hvd; print(hvd.nccl_built(), open('/proc/self/maps').read())"
    env = gpu_env | {"HVDRUN_NCCL_LIBRARY": str(library)}
    (rank,) = run_bare([sys.executable, "-c", code], 1, env)
    version, maps = rank.stdout.split(maxsplit=1)
    assert int(version) > 21400 and "libnccl" not in maps


RANGES = "wanted\npush allreduce\npush pack\npop\npop\n"


def test_ranges_reach_a_profiler_that_attaches_by_nvtx(worker, gpu_env, tmp_path):
    profiler = tmp_path / "profiler.so"
    headers = cuda_13("include/nvtx3").parent
    build("nvtx_profiler.cc", f"-I{headers}", "-shared", "-fPIC", "-o", profiler)
    assert worker("cuda", "ranges", NVTX_INJECTION64_PATH=profiler).stdout == RANGES
    assert worker("rocm", "ranges", NVTX_INJECTION64_PATH=profiler).stdout == "not wanted\n"

    argv = [sys.executable, "-m", "tests.gpu.fault_worker", "allreduce"]
    env = gpu_env | {"NVTX_INJECTION64_PATH": str(profiler)}
    assert "push hvdrun allreduce.noname.0\npop\n" in run_bare(argv, 1, env)[0].stdout
    assert run_bare(argv, 1, env | {"HOROVOD_DISABLE_NVTX_RANGES": "1"})[0].stdout == "finished\n"


def test_ranges_reach_a_loaded_roctx(worker, doubles):
    roctx = doubles / "roctx" / "libroctx64.so.4"
    assert worker("rocm", "ranges", f"local:{roctx}").stdout == RANGES
    assert worker("rocm", "ranges", LD_LIBRARY_PATH=roctx.parent).stdout == "not wanted\n"


@pytest.mark.parametrize("profiler", [None, "/no/profiler", "libm.so.6"])
def test_ranges_are_not_wanted_without_a_profiler(worker, profiler):
    assert worker("cuda", "ranges", NVTX_INJECTION64_PATH=profiler).stdout == "not wanted\n"
