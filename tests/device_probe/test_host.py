"""What the probe says of a host apart from its GPUs."""

import os
import re

import pytest


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "99900000 100000"}, 999),
        ("3:cpu,cpuacct:/pod", {"cpu/cpu.cfs_quota_us": 1000, "cpu/cpu.cfs_period_us": 1000}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1000}, None),
    ],
)
def test_usable_cores_obey_the_cgroup_quota(probe, system, groups, files, quota):
    system.write("/proc/self/cgroup", groups)
    for path, text in files.items():
        system.write(f"/sys/fs/cgroup/{path}", text)
    allowed = len(os.sched_getaffinity(0))
    assert probe()["summary"][0].startswith(f"CPU only, {min(allowed, quota or allowed)} core")


def test_libraries_are_reported_with_a_version_or_a_reason(probe):
    lines = probe("nvml", "cuda_driver", "nccl", WITH_LIBRARIES=1, HVDRUN_RCCL_LIBRARY="/no/rccl")
    nccl, rccl, mpi = lines["detail"]
    assert nccl == "NCCL: 2.27.7"
    assert rccl.startswith("RCCL: not loaded: /no/rccl was not found")
    assert re.fullmatch(r"MPI: (Open MPI v|MPICH Version: ?)[\d.]+", mpi)


def test_a_bad_timeout_is_named(probe):
    assert "HVDRUN_PROBE_TIMEOUT: expected" in probe(HVDRUN_PROBE_TIMEOUT="soon")["problem"][0]


@pytest.mark.cluster
@pytest.mark.parametrize("namespace", ["--uts", "--net"])
def test_another_namespace_is_another_host(probe, cluster_available, namespace):
    assert probe()["identity"] == probe()["identity"]
    assert probe(prefix=["unshare", namespace])["identity"] != probe()["identity"]
