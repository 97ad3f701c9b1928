"""The default for NCCL_SOCKET_IFNAME gives way to NCCL's and RCCL's configuration files."""

import os
from pathlib import Path

import pytest

from tests.support.doubles import FakeSystem, library_path
from tests.support.launches import ClusterSite, LocalSite, shell

NAME = "NCCL_SOCKET_IFNAME"
SETTING = f"{NAME}=ib0\n"


def default(site: LocalSite, *flags: str, **variables: object) -> str | None:
    (rank,) = site.environments("-np", 1, *flags, env={"HOME": site.folder, **variables})
    return rank.get(NAME)


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        (b"NCCL_DEBUG=INFO\nNCCL_SOCKET_IFNAME==eth1", True),
        (b"# caf\xe9\r\nNCCL_SOCKET_IFNAME=^docker\r\n", True),
        (b"NCCL_SOCKET_IFNAME=\n", True),
        (b"#NCCL_SOCKET_IFNAME=ib0\nNCCL_SOCKET_IFNAME\nOLD_NCCL_SOCKET_IFNAME=ib0\n", False),
        (b"export NCCL_SOCKET_IFNAME=ib0\n NCCL_SOCKET_IFNAME=ib0\nNCCL_SOCKET_IFNAME =ib0", False),
        (b"\xef\xbb\xbfNCCL_SOCKET_IFNAME=ib0\n", False),
    ],
)
def test_a_line_counts_only_if_nccl_would_read_it(
    local: LocalSite, text: bytes, is_read: bool
) -> None:
    (local.folder / ".nccl.conf").write_bytes(text)
    assert default(local) == (None if is_read else "lo")


def test_a_named_file_is_found_from_the_ranks_folder(local: LocalSite) -> None:
    (local.folder / "job").mkdir()
    (local.folder / "job" / "site.conf").write_text(SETTING)
    local.run("-np", 1, "--cwd", "job", "NCCL_CONF_FILE=site.conf", *shell(f'test -z "${NAME}"'))
    assert default(local, NCCL_CONF_FILE="site.conf") == "lo"
    os.mkfifo(local.folder / "pipe")
    assert default(local, NCCL_CONF_FILE="pipe") == "lo"


def test_the_users_flag_and_variable_win(local: LocalSite) -> None:
    (local.folder / ".nccl.conf").write_text(SETTING)
    assert default(local, "--network-interface", "lo") == "lo"
    assert default(local, NCCL_SOCKET_IFNAME="eth9") == "eth9"


@pytest.mark.parametrize(("file", "vendor"), [(".nccl.conf", "NVIDIA"), (".rccl.conf", "AMD")])
def test_each_vendor_has_its_own_file(
    local: LocalSite, build_dir: Path, file: str, vendor: str
) -> None:
    system = FakeSystem(local.folder / "root")
    system.add_amd_gpus(1)
    drivers = library_path(build_dir, "nvml", "cuda_driver")
    hosts = {
        "NVIDIA": {"LD_LIBRARY_PATH": drivers, "DOUBLE_NVIDIA_GPUS": 1},
        "AMD": {"LD_LIBRARY_PATH": drivers, "HVDRUN_PROBE_ROOT": system.root},
    }
    (local.folder / file).write_text(SETTING)
    assert [name for name, each in hosts.items() if default(local, **each) is None] == [vendor]


@pytest.mark.cluster
@pytest.mark.parametrize("flags", ["--gloo", "--mpi", "--min-np=2"])
def test_each_host_follows_its_own_files(remote: ClusterSite, flags: str) -> None:
    def defaults() -> list[str | None]:
        ranks = remote.environments(*remote.two, flags, f"--env=HOME={remote.folder}")
        return [rank.get(NAME) for rank in ranks]

    remote.cluster.launcher.write("/etc/nccl.conf", SETTING)
    remote["node2"].write("/etc/nccl.conf", SETTING)
    assert defaults() == ["eth0", None]
    # Before 2.30, NCCL finds the home folder in the password database, whatever HOME says.
    remote["node1"].write(f"{remote.cluster.home}/.nccl.conf", SETTING)
    assert defaults() == [None, None]
