"""hvdrun on systems with glibc 2.28, and what an ordinary build says there."""

import re
import shutil
import sysconfig

import pytest

from tests.install import old_system
from tests.install.building import BUILDING
from tests.support.cluster_host import HostSpec
from tests.support.jobs import ROOT

pytestmark = pytest.mark.timeout(1800)


def newest_glibc(run, program):
    """The minor version."""
    return max(map(int, re.findall(r"GLIBC_2\.(\d+)", run("readelf", "--version-info", program))))


@pytest.fixture(scope="module")
def tools(portable):
    return old_system.install_tools(portable)


@pytest.fixture
def mixed_cluster(make_cluster, portable, tools):
    """The hosts `new` and `old`, which share a home. The launcher's host has an old root too."""
    cluster = make_cluster([HostSpec("new"), old_system.old_host("old")], shared_home=True)
    for name in ("launcher", "old"):
        old_system.mount(cluster[name], portable, tools)
    return cluster


def test_the_portable_agent_needs_no_symbol_that_glibc_2_28_lacks(run, portable):
    folder, env = portable / "agent", BUILDING | {"PATH": f"{portable}/tools/bin:/usr/bin:/bin"}
    options = ["-G", "Ninja", "--toolchain", ROOT / "cmake/portable.cmake", "-DHVDRUN_PYTHON=OFF"]
    run("cmake", "-S", ROOT, "-B", folder, *options, env=env)
    run("cmake", "--build", folder, "--target", "hvdrun-agent", "-j", 2, env=env)
    agent = folder / "bin/hvdrun-agent"
    assert newest_glibc(run, agent) <= 28
    (glibc,) = portable.glob("tools/*/sysroot/lib64")
    version = run(glibc / "ld-2.28.so", "--library-path", glibc, agent, "--version")
    assert re.fullmatch(r"[\d.]+\n", version)


@pytest.mark.cluster
def test_an_agent_that_is_too_new_names_both_versions_and_the_remedy(run, mixed_cluster, clean_env):
    needed = newest_glibc(run, shutil.which("hvdrun-agent", path=clean_env["PATH"]))
    if needed <= 28:
        pytest.skip("the agent under test runs on glibc 2.28")
    # The copy that this leaves in the shared home is of no use to the old host.
    mixed_cluster.run(["hvdrun", "-H", "new:1", "true"], check=True)
    job = mixed_cluster.run(["hvdrun", "-H", "old:1", "true"])
    assert job.returncode == 255
    assert f"ours needs glibc 2.{needed}, and this host has glibc 2.28" in job.stderr
    assert "scripts/build-wheel" in job.stderr


@pytest.mark.full
@pytest.mark.cluster
@pytest.mark.parametrize("launcher", [[], ["chroot", old_system.OLD_ROOT]], ids=["new", "old"])
def test_the_wheel_trains_on_an_old_host_and_a_new_one(run, mixed_cluster, tools, dist, launcher):
    environment = mixed_cluster.work / "environment"
    run(tools / "bin/python", "-m", "venv", environment)
    run(environment / "bin/pip", "install", "--no-deps", "--no-index", *dist.glob("*.whl"))
    # PyTorch and the other packages are the tests' own, behind the wheel on Python's path.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "tests.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "examples", mixed_cluster.work / "examples")

    script = 'getconf GNU_LIBC_VERSION; exec "$0" examples/pytorch_digits.py'
    program = ["sh", "-c", script, environment / "bin/python"]
    in_work = ["env", f"--chdir={mixed_cluster.work}", "OMP_NUM_THREADS=1"]
    command = [*launcher, *in_work, environment / "bin/hvdrun", "-H", "old:1,new:1", *program]
    job = mixed_cluster.run(command, timeout=300, check=True)
    assert "[0]<stdout>:glibc 2.28\n" in job.stdout and "[1]<stdout>:glibc 2.28" not in job.stdout
    assert float(re.search(r"test accuracy: ([\d.]+)% on 2 ranks", job.stdout)[1]) > 90
