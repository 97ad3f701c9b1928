import shutil
import subprocess

import pytest

from tests.install.building import BUILDING
from tests.support.jobs import ROOT


@pytest.fixture(scope="session")
def portable():
    """The folder of the toolchain for glibc 2.28."""
    if not shutil.which("micromamba"):
        pytest.skip("the compiler for glibc 2.28 is installed with micromamba, which is missing")
    subprocess.run([ROOT / "scripts/portable-toolchain"], env=BUILDING, check=True)
    return ROOT / "build/portable"


@pytest.fixture(scope="session")
def dist(portable, tmp_path_factory):
    """The folder with the wheels."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "scripts/build-wheel", folder], env=BUILDING, check=True)
    return folder


@pytest.fixture
def run(clean_env, tmp_path):
    """Runs a command outside the checkout, with no hvdrun on its PATH. Returns its stdout."""

    def run(*argv, env=None, cwd=tmp_path):
        variables = {"HOME": clean_env["HOME"], "PATH": "/usr/bin:/bin", **(env or {})}
        result = subprocess.run(
            list(map(str, argv)), env=variables, cwd=cwd, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
