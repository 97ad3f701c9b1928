"""The XLA handlers for CUDA and ROCm, driven by the real frameworks against the doubles."""

import functools
import sys

import pytest

from tests.frameworks.framework_suite import SHARED, suite
from tests.support.jobs import Layout, run_suite
from tests.support.launches import LocalSite

MODULES = ["tests.gpu.suites.xla_gpu", *SHARED]
WITH_LIBRARY = [*MODULES, "tests.gpu.suites.xla_streams"]
#: What the job must say about its route, and its suite.
SETUPS = {
    "jax-cuda": ("go through NCCL", suite("jax", WITH_LIBRARY)),
    "jax-mixed": ("go through host memory", suite("jax", MODULES, GPU_VENDORS="cuda,rocm")),
    "tensorflow-rocm": ("go through RCCL", suite("tensorflow", WITH_LIBRARY, GPU_VENDORS="rocm")),
}


def _row(name, *rest):
    return pytest.param(name, *rest, marks=[pytest.mark.full] * (name != "jax-cuda"))


@pytest.fixture(scope="module")
def results(gpu_env, tmp_path_factory):
    """A function of a setup's name. It runs the job the first time that it is asked."""

    @functools.cache
    def of(name):
        env, folder = {**gpu_env, "HOROVOD_LOG_LEVEL": "info"}, tmp_path_factory.mktemp("xla")
        return run_suite(SETUPS[name][1], Layout("local", (2,)), env, folder)

    return of


@pytest.mark.parametrize(
    ("name", "case"), [_row(name, case) for name in SETUPS for case in SETUPS[name][1].cases]
)
def test_case(results, name, case):
    results(name).check(case)


@pytest.mark.parametrize("name", [_row(name) for name in SETUPS])
def test_route(results, name):
    assert SETUPS[name][0] in results(name).job.stderr


@pytest.mark.parametrize(
    ("framework", "mode"),
    [
        ("jax", "xla"),
        *(pytest.param("tensorflow", m, marks=pytest.mark.full) for m in ("eager", "graph", "xla")),
    ],
)
def test_a_step_whose_peer_dies_raises_and_is_not_committed(gpu_env, tmp_path, framework, mode):
    flags = ["-np", 2, "--min-np", 1, "--blacklist-cooldown-range", 100, 100]
    program = [sys.executable, "-m", "tests.elastic.programs.xla_on_gpu_doubles", mode]
    site = LocalSite(gpu_env | {"SUITE_FRAMEWORK": framework}, tmp_path)
    try:
        job = site.run(*flags, *program)
    finally:
        site.close()
    assert "attempts [0, 1, 2, 2, 3] values [1.0, 2.0, 3.0, 4.0] weights {4.0}" in job.stdout
