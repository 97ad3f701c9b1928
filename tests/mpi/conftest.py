import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.cluster import DOCKER_DECOY
from tests.support.cluster_host import HostSpec
from tests.support.launches import ClusterSite


@dataclass
class Mpi:
    flags: tuple
    program: Path  #: mpi_sum.c, built for it


def pytest_generate_tests(metafunc):
    if "mpi" in metafunc.fixturenames:
        others = list(map(str, metafunc.config.getoption("--other-mpi")))
        absent = pytest.param("other", marks=pytest.mark.needs("--other-mpi"))
        names = ["openmpi", "mpich", *(others or [absent])]
        metafunc.parametrize("mpi", names, indirect=True, ids=lambda name: Path(name).name)


@pytest.fixture(scope="session")
def mpi(request, clean_env, tmp_path_factory):
    """Debian's Open MPI and MPICH in turn, and then each --other-mpi."""
    program = tmp_path_factory.mktemp("mpi") / "mpi_sum"
    build = [Path(__file__).with_name("mpi_sum.c"), "-o", program]
    flags = ()
    if (prefix := Path(request.param)).is_dir():
        prefix = prefix.resolve()
        mpirun = prefix / "bin/mpirun"
        # Intel's run-time package has no header, but shares MPICH's interface.
        headers = [prefix / "include", *Path("/usr/include").glob("*/mpich")]
        build = ["cc", *build, *(f"-I{each}" for each in headers), f"-L{prefix}/lib", "-lmpi"]
        build.append(f"-Wl,-rpath,{prefix}/lib")
        # As `module load` would. conda's own libibverbs must come before the system's.
        flags = ("--env", f"LD_LIBRARY_PATH={prefix}/lib")
    else:
        mpirun, build = f"mpirun.{request.param}", [f"mpicc.{request.param}", *build]
    subprocess.run(build, env=clean_env, check=True)
    return Mpi(("--mpi", "--env", f"HVDRUN_MPIRUN={mpirun}", *flags), program)


@pytest.fixture
def site(make_cluster):
    """Hosts that plain mpirun trips over: unlike interface names, and a container bridge on each.
    Afterwards they must hold no process and no file of the job."""
    common = {"decoys": DOCKER_DECOY, "sshd_config": ("SetEnv TMPDIR=/run/tmp",)}
    hosts = [HostSpec("node1", "eth0", **common), HostSpec("node2", "ens5", **common)]
    site = ClusterSite(make_cluster(hosts))
    for host in site.cluster.hosts:
        host.run(["mkdir", "/run/tmp"], check=True)
    yield site
    site.close()
    site.wait_until_idle()
    # MPICH 4.3 names that segment itself, and leaves it if a rank fails: see docs/mpi.md.
    find = "find /run/tmp /dev/shm -mindepth 1 ! -name 'mpich_shar_tmp*'"
    for host in site.cluster.hosts:
        assert host.run(find, check=True).stdout == ""
