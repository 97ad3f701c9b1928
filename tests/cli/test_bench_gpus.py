"""`hvdrun bench` on the doubles of GPUs. No figure is judged."""

import json

import pytest

from tests.support.cluster_host import HostSpec
from tests.support.doubles import gpu_environment, library_path


@pytest.fixture
def two_gpus(build_dir, tmp_path):
    drivers = {"LD_LIBRARY_PATH": library_path(build_dir, "nvml", "cuda_driver")}
    return {**gpu_environment(build_dir, tmp_path), **drivers, "DOUBLE_NVIDIA_GPUS": "2"}


def test_it_measures_the_library_with_a_gpu_for_each_rank(hvdrun, two_gpus):
    gpu = json.loads(hvdrun("bench", "--json", "-H", "localhost", env=two_gpus).stdout)["gpu"]
    assert (gpu["ranks"], gpu["route"], gpu["error"]) == (2, "NCCL", None)
    assert [row["bytes"] for row in gpu["allreduce"][:4]] == [4, 4 << 10, 64 << 10, 1 << 20]
    for row in gpu["allreduce"]:
        assert row["bus_bytes_per_second"] == pytest.approx(row["bytes"] / row["seconds"])


def test_without_the_library_it_says_how_to_name_that_of_a_framework(hvdrun, two_gpus):
    job = hvdrun("bench", env=two_gpus | {"HVDRUN_NCCL_LIBRARY": "/no/libnccl.so.2"})
    assert "Allreduce of float32 on GPUs: 2 ranks, through host memory\n" in job.stdout
    assert "set HVDRUN_NCCL_LIBRARY" in job.stdout
    assert "/no/libnccl.so.2" in job.stderr


def test_a_gpu_that_cannot_be_opened_is_named_after_the_other_figures(hvdrun, two_gpus):
    # The probe's double reports more GPUs than the runtime's has, which is eight.
    job = hvdrun("bench", "-np", 9, env=two_gpus | {"DOUBLE_NVIDIA_GPUS": "9"}, status=1)
    assert "Allreduce of float32 on the CPU: 9 ranks" in job.stdout
    assert "on GPUs" not in job.stdout
    assert "hvdrun bench: the GPUs could not be measured: rank 8 on " in job.stderr


@pytest.mark.full
def test_a_failure_in_an_operation_is_reported_with_its_cause(hvdrun, two_gpus):
    demand = {"HVDRUN_GPU_COLLECTIVES": "vendor", "HVDRUN_NCCL_LIBRARY": "/no/libnccl.so.2"}
    report = json.loads(hvdrun("bench", "--json", env=two_gpus | demand, status=1).stdout)
    assert "/no/libnccl.so.2" in report["gpu"]["error"]
    assert report["allreduce"]


@pytest.mark.full
def test_device_cpu_leaves_the_gpus_out(hvdrun, two_gpus):
    job = hvdrun("bench", "--json", "--device", "cpu", env=two_gpus)
    assert json.loads(job.stdout)["gpu"] is None


@pytest.mark.full
def test_one_rank_has_no_route(hvdrun, two_gpus):
    assert "on GPUs: 1 rank\n" in hvdrun("bench", "-np", 1, env=two_gpus).stdout


@pytest.mark.full
@pytest.mark.cluster
def test_a_host_without_gpus_takes_no_part_though_it_has_rank_0(make_cluster, two_gpus):
    setting = f"SetEnv DOUBLE_NVIDIA_GPUS={two_gpus.pop('DOUBLE_NVIDIA_GPUS')}"
    cluster = make_cluster([HostSpec("node1"), HostSpec("node2", sshd_config=(setting,))])
    variables = [f"{name}={value}" for name, value in two_gpus.items()]
    command = ["env", *variables, "hvdrun", "bench", "--json", "-H", "node1:1,node2:2"]
    gpu = json.loads(cluster.run(command, check=True).stdout)["gpu"]
    assert (gpu["ranks"], gpu["route"], gpu["hosts_left_out"]) == (2, "NCCL", ["node1"])
