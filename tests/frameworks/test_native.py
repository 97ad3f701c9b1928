"""What needs a framework's own headers: the check of our declarations, and a pluggable device."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from tests.frameworks.framework_suite import suite
from tests.python.scripts import assert_ok
from tests.support.jobs import ROOT, Layout, job_env, run_suite


def folder_of(package):
    return Path(importlib.util.find_spec(package).origin).parent


def compile_against(package, *arguments):
    folders = [ROOT, ROOT / "runtime/include", folder_of(package) / "include"]
    command = ["c++", "-std=c++20", *(f"-I{folder}" for folder in folders), *arguments]
    assert_ok(subprocess.run(command, capture_output=True, text=True, check=False))


@pytest.mark.parametrize("package", ["jaxlib", "tensorflow"])
def test_our_declarations_match_the_frameworks_headers(package):
    header = (folder_of(package) / "include/xla/ffi/api/c_api.h").read_text()
    defines = ["-DHAS_DEVICE_ORDINAL"] * ("XLA_FFI_DeviceOrdinal_Get" in header)
    compile_against(package, "-fsyntax-only", *defines, Path(__file__).with_name("abi_check.cc"))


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
def test_a_pluggable_device(tmp_path, clean_env):
    plugin, source = tmp_path / "libdevice.so", ROOT / "tests/doubles/tensorflow_device.cc"
    library = folder_of("tensorflow") / "libtensorflow_framework.so.2"
    compile_against("tensorflow", "-shared", "-fPIC", "-o", plugin, source, library)
    cases = suite("tensorflow", ["tf_other_device"], TF_PLUGGABLE_DEVICE_LIBRARY_PATH=str(plugin))
    results = run_suite(cases, Layout("local", (2,)), job_env(clean_env), tmp_path)
    results.check(*cases.cases)
