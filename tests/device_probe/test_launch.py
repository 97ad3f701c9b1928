"""The probe's findings, as the hvdrun command acts on them."""

import os
import subprocess

import pytest

from tests.support.doubles import library_path
from tests.support.launches import by_rank, python

SHOW_MASK = ["sh", "-c", 'echo "mask=${CUDA_VISIBLE_DEVICES-unset}"']


@pytest.fixture
def drivers(build_dir, system):
    path = library_path(build_dir, "nvml", "cuda_driver")
    return {"LD_LIBRARY_PATH": path, "HVDRUN_PROBE_ROOT": str(system.root)}


@pytest.fixture
def hvdrun(clean_env, drivers):
    def run(*flags, **variables):
        env = clean_env | drivers | variables
        command = ["hvdrun", *flags, *SHOW_MASK]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


def test_verbose_shows_each_hosts_devices(hvdrun):
    job = hvdrun("--verbose", "-np", "2", DOUBLE_NVIDIA_GPUS="2")
    assert job.returncode == 0
    assert "2 x NVIDIA Double (80 GiB, driver 550.54.15)" in job.stderr
    assert "warning" not in job.stderr


def test_more_ranks_than_gpus_is_a_warning(hvdrun):
    job = hvdrun("-np", "3", DOUBLE_NVIDIA_GPUS="2")
    assert job.returncode == 0
    assert "3 ranks but 2 GPUs" in job.stderr


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        (["--no-python"], 1),
        (["--standalone"], 3),
        (["--no-python", "--nproc-per-node", "gpu"], 3),
        (["--no-python", "--nproc-per-node", "auto"], 3),
    ],
)
def test_a_command_of_torchruns_fills_the_gpus_only_if_it_asks_to(hvdrun, flags, ranks):
    assert hvdrun(*flags, DOUBLE_NVIDIA_GPUS="3").stdout.count("mask=unset") == ranks


def test_a_rank_for_each_xpu_does_not_take_other_gpus(hvdrun):
    job = hvdrun("--nproc-per-node", "xpu", DOUBLE_NVIDIA_GPUS="2")
    assert (job.returncode, job.stdout) == (2, "") and "localhost has none" in job.stderr


def test_with_a_virtual_local_rank_each_rank_sees_its_own_gpu_as_the_first(hvdrun):
    show = ["sh", "-c", "echo $LOCAL_RANK $CUDA_VISIBLE_DEVICES"]
    job = hvdrun("--virtual-local-rank", *show, DOUBLE_NVIDIA_GPUS="3", CUDA_VISIBLE_DEVICES="2,0")
    alone = [
        hvdrun("--include", f"localhost:{gpu}", *show, DOUBLE_NVIDIA_GPUS="3").stdout
        for gpu in "20"
    ]
    assert sorted(job.stdout.splitlines(True)) == [alone[0], alone[1].replace("[0]", "[1]")]


def test_numa_binding_to_a_node_gives_all_usable_cpus_near_the_gpu(hvdrun, system):
    cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))[:2]]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    system.add_pci("0000:1b:00.0", "0x10de", cpus=",".join([*cpus, "4000"]))
    system.add_pci("0000:1a:00.0", "0x10de", cpus=cpus[1])

    show = python("import os; print(*sorted(os.sched_getaffinity(0)))")
    job = hvdrun("--numa-binding", "node", *show, DOUBLE_NVIDIA_GPUS="2")
    assert by_rank(job.stdout) == {0: [" ".join(cpus)], 1: [cpus[1]]}


def test_a_missing_kind_of_device_starts_no_rank(hvdrun):
    job = hvdrun("-np", "1", "--device", "rocm", DOUBLE_NVIDIA_GPUS="1")
    assert (job.returncode, job.stdout) == (2, "")
    assert "--device rocm: no usable AMD GPU on localhost" in job.stderr
    assert "1 x NVIDIA Double" in job.stderr
    assert hvdrun("-np", "1", "--device", "cuda", DOUBLE_NVIDIA_GPUS="1").returncode == 0


@pytest.mark.parametrize("word", ["cpu", "CPU"])
def test_device_cpu_hides_the_gpus(hvdrun, word):
    job = hvdrun("-np", "2", "--device", word, DOUBLE_NVIDIA_GPUS="1")
    assert (job.stdout.count("mask=\n"), job.stderr) == (2, "")


@pytest.mark.parametrize(("fault", "words"), [("crash", "crashed"), ("hang", "did not answer")])
def test_a_bad_driver_costs_only_a_warning(hvdrun, fault, words):
    variables = {"DOUBLE_NVIDIA_GPUS": "1", "DOUBLE_CUDA_START": fault, "HVDRUN_PROBE_TIMEOUT": "3"}
    job = hvdrun("-np", "1", **variables)
    assert job.returncode == 0 and "mask=unset" in job.stdout
    assert f"localhost: the probe of the NVIDIA driver {words}" in job.stderr


def test_an_elastic_job_outwaits_a_hung_driver(hvdrun):
    variables = {
        "DOUBLE_NVIDIA_GPUS": "1",
        "DOUBLE_CUDA_START": "hang",
        "HVDRUN_PROBE_TIMEOUT": "4",
    }
    job = hvdrun("--min-np", "1", "-H", "localhost:1", "--start-timeout", "3", **variables)
    assert job.returncode == 0 and "mask=unset" in job.stdout, job.stderr


@pytest.mark.cluster
def test_each_host_reports_its_own_devices(cluster, drivers):
    root = "/etc/probe-root"
    for host, version in (("node1", "6.8.5"), ("node2", "6.3.6")):
        files = {"dev/kfd": "", "dev/dri/renderD128": "", "sys/module/amdgpu/version": version}
        node = "sys/class/kfd/kfd/topology/nodes/1/properties"
        files[node] = "simd_count 416\ngfx_target_version 90402\ndrm_render_minor 128"
        for path, text in files.items():
            cluster[host].write(f"{root}/{path}", text)
    command = ["hvdrun", "-H", cluster.host_list(slots=1), "--device", "rocm", "--verbose"]
    command += ["--env", f"HVDRUN_PROBE_ROOT={root}", "true"]
    job = cluster.run(command)
    assert "1 x AMD gfx942" in job.stderr
    assert "AMD drivers differ (6.3.6 on node2; 6.8.5 on node1)" in job.stderr


@pytest.mark.cluster
def test_a_gpu_job_is_refused_where_a_firewall_would_stop_nccl(cluster, drivers):
    variables = [f"--env={name}={value}" for name, value in drivers.items()]
    command = ["hvdrun", "-H", cluster.host_list(slots=1), "--port-range", "7000-7004"]
    command += [*variables, "--env=DOUBLE_NVIDIA_GPUS=1"]
    cluster.run([*command, "--device", "gpu", "true"], check=True)
    cluster["node2"].firewall("iif != lo tcp dport != { 22, 7000-7004 } tcp flags == syn reject")
    cluster.run([*command, "true"], check=True)
    job = cluster.run([*command, "--device", "gpu", "touch", "ran"])
    assert job.returncode == 255 and not (cluster.work / "ran").exists()
    assert "ports outside --port-range are closed" in job.stderr
