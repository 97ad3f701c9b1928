"""pip into a fresh environment, from the repository and from a wheel."""

import re
import sys

import pytest

from tests.install.building import BUILDING
from tests.support.jobs import ROOT

SCRIPT = (
    "import numpy, horovod.numpy as h; h.init(); print(h.allreduce(numpy.ones(9999), op=h.Sum)[-1])"
)

WAITS_WITHOUT_A_DEADLINE = """
import time, jax, hvdrun.jax as hvd
hvd.init()
time.sleep(hvd.rank())
print(jax.jit(lambda x: hvd.allreduce(x, op=hvd.Sum))(1.0))
"""

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]


@pytest.fixture
def environment(run, tmp_path):
    run(sys.executable, "-m", "venv", "fresh")
    return tmp_path / "fresh"


def check_job(run, environment):
    python = environment / "bin/python"
    output = run(environment / "bin/horovodrun", "-np", 3, "--no-prefix", python, "-c", SCRIPT)
    assert output.split() == ["3.0"] * 3
    assert "2 ranks on one host" in run(environment / "bin/hvdrun", "bench")


def test_from_a_git_url(run, environment):
    url = f"git+file://{ROOT}"
    command = ["install", "-C", "build-dir=build/wheel", url, f"{url}#subdirectory=python/alias"]
    run(environment / "bin/pip", *command, env=BUILDING)
    check_job(run, environment)


def test_from_a_wheel_that_carries_its_libraries(run, environment, dist):
    assert len(list(dist.glob("hvdrun-*-abi3-manylinux_2_28_*.whl"))) == 1
    run(environment / "bin/pip", "install", *dist.glob("*.whl"), env=BUILDING)
    check_job(run, environment)

    # Such a wait takes another path in a build for an old glibc.
    packages = {"PYTHONPATH": str(next(environment.glob("lib/*/site-packages")))}
    late = ["timeout", 120, environment / "bin/hvdrun", "-np", 2, "--no-prefix", sys.executable]
    assert run(*late, "-c", WAITS_WITHOUT_A_DEADLINE, env=packages).split() == ["2.0"] * 2

    (package,) = environment.glob("lib/*/site-packages/hvdrun")
    assert (package / "py.typed").exists()
    assert all((package / f"libhvdrun_{mpi}.so").exists() for mpi in ("openmpi", "mpich"))
    binaries = [
        environment / "bin/hvdrun",
        environment / "bin/hvdrun-agent",
        package / "_core.abi3.so",
    ]
    found = re.findall(r"(\S+)\.so\S* => (\S+)", run("ldd", *binaries))
    from_system = {name for name, path in found if not path.startswith(str(environment))}
    glibc = {"libc", "libdl", "libm", "libpthread", "libresolv", "librt"}
    assert from_system <= glibc | {"libz", "libgcc_s"}

    # A folder of the building machine might be anyone's to make on the user's.
    files = [
        *binaries,
        *environment.glob("lib/**/libhvdrun*.so"),
        *environment.glob("lib/hvdrun/*"),
    ]
    paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "-d", *files))
    assert set(paths) == {"$ORIGIN", "$ORIGIN/../lib/hvdrun"}
