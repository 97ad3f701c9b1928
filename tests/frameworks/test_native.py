"""What needs a framework's own headers: the check of our declarations, and a pluggable device."""

import importlib.util
import subprocess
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


@pytest.mark.full
def test_a_pluggable_device(tmp_path, clean_env):
    plugin, source = tmp_path / "libdevice.so", ROOT / "tests/doubles/tensorflow_device.cc"
    library = folder_of("tensorflow") / "libtensorflow_framework.so.2"
    compile_against("tensorflow", "-shared", "-fPIC", "-o", plugin, source, library)
    cases = suite("tensorflow", ["tf_other_device"], TF_PLUGGABLE_DEVICE_LIBRARY_PATH=str(plugin))
    results = run_suite(cases, Layout("local", (2,)), job_env(clean_env), tmp_path)
    results.check(*cases.cases)
