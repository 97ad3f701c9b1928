"""What needs a framework's own headers: the check of our declarations, and a pluggable device."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from tests.frameworks.framework_suite import suite
from tests.python.scripts import assert_ok
from tests.support.doubles import gpu_environment
from tests.support.jobs import ROOT, Layout, job_env, run_suite


def folder_of(package):
    return Path(importlib.util.find_spec(package).origin).parent


def compile_against(package, *arguments):
    folders = [ROOT, ROOT / "runtime/include", folder_of(package) / "include"]
    command = ["c++", "-std=c++20", *(f"-I{folder}" for folder in folders), *arguments]
    assert_ok(subprocess.run(command, capture_output=True, text=True, check=False))


@pytest.mark.parametrize("package", ["jaxlib", "tensorflow"])
def test_our_declarations_match_the_frameworks_headers(package):
    compile_against(package, "-fsyntax-only", Path(__file__).with_name("abi_check.cc"))


@pytest.mark.parametrize(
    ("callback", "complaint"),
    [
        ("NSt3__18functionIFvvEEE", "build both with the same standard library"),  # libc++
        ("St8functionIFvvEE", "does not export TF_NewStatus"),  # libstdc++ gets past the check.
    ],
)
def test_a_tensorflow_with_another_type_of_callback_is_refused(
    tmp_path, clean_env, callback, complaint
):
    kernel = f"_ZN10tensorflow6RecvOp12ComputeAsyncEPNS_15OpKernelContextE{callback}"
    source, double = tmp_path / "kernel.c", tmp_path / "libtensorflow_cc.so.2"
    source.write_text(f"void {kernel}(void) {{}}\n")
    subprocess.run(
        ["cc", "-shared", f"-Wl,-soname,{double.name}", "-o", double, source], check=True
    )
    script = f"""
import ctypes
from hvdrun.common import xla
ctypes.CDLL({str(double)!r})
error = ctypes.CDLL(xla.library_path("tensorflow")).hvdrun_tensorflow_ops_error
error.restype = ctypes.c_char_p
print(error().decode())
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, env=clean_env, capture_output=True, text=True, check=False)
    assert complaint in result.stdout, result.stderr


@pytest.mark.full
def test_our_declaration_of_eigens_gpu_device_finds_its_stream(tmp_path):
    cuda = Path("/usr/local/cuda/include")
    if not (cuda / "cuda_runtime.h").exists():
        pytest.skip("Eigen declares its GPU device only with CUDA's headers")
    program, source = tmp_path / "check", Path(__file__).with_name("eigen_gpu_check.cc")
    compile_against("tensorflow", f"-I{cuda}", "-o", program, source)
    assert subprocess.run([program], check=False).returncode == 0


@pytest.mark.full
def test_tensorflow_has_the_function_that_gives_a_gpu_kernel_its_stream(clean_env):
    """A TensorFlow without GPUs has it too, and takes kernels for them."""
    script = "from hvdrun.tensorflow import _library; _library.add_gpu_kernels('GPU', 1)"
    command = [sys.executable, "-c", script]
    assert_ok(subprocess.run(command, env=clean_env, capture_output=True, text=True, check=False))


@pytest.mark.full
@pytest.mark.parametrize("name", ["tf_other_device", "tests.gpu.suites.tf_device_memory"])
def test_a_pluggable_device(tmp_path, clean_env, build_dir, name):
    plugin, source = tmp_path / "libdevice.so", ROOT / "tests/doubles/tensorflow_device.cc"
    library = folder_of("tensorflow") / "libtensorflow_framework.so.2"
    compile_against("tensorflow", "-shared", "-fPIC", "-o", plugin, source, library)
    variables = {"TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(plugin), "POSING_DEVICE": "XPU"}
    cases = suite("tensorflow", [name], **variables)
    env = job_env(clean_env, gpu_environment(build_dir, tmp_path))
    results = run_suite(cases, Layout("local", (2,)), env, tmp_path)
    results.check(*cases.cases)
