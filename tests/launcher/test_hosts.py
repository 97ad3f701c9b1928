"""From listed hosts to ranks: reaching, probing, merging and GPUs."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.support.cluster_host import HostSpec, wait_until
from tests.support.doubles import FakeSystem, library_path
from tests.support.launches import ClusterSite, by_rank, python

pytestmark = pytest.mark.cluster


def places(ranks):
    return [f"{each['HOROVOD_HOSTNAME']}:{each['HOROVOD_LOCAL_RANK']}" for each in ranks]


@pytest.fixture
def gpu_hosts(make_cluster, build_dir):
    """node1 has three GPUs, node2 two and node3 none; the launcher has no driver at all."""
    drivers = library_path(build_dir, "nvml", "cuda_driver")
    hosts = [
        HostSpec(
            name, sshd_config=(f"SetEnv LD_LIBRARY_PATH={drivers} DOUBLE_NVIDIA_GPUS={count}",)
        )
        for name, count in [("node1", 3), ("node2", 2), ("node3", 0)]
    ]
    return ClusterSite(make_cluster(hosts))


def test_two_names_for_one_machine_are_one_host(remote):
    ranks = remote.environments("--verbose", "-H", f"node1:1,node2:1,{remote['node1'].address}:2")
    assert places(ranks) == ["node1:0", "node1:1", "node1:2", "node2:0"]
    assert f"{remote['node1'].address} is the same machine as node1" in remote.last.stderr
    remote.wait_until_idle()


def test_a_host_that_would_get_no_rank_is_not_contacted(remote):
    remote["node2"].stop_sshd()
    assert places(remote.environments("-np", 2, "-H", "nowhere:0,node1:2,node2:2")) == [
        "node1:0",
        "node1:1",
    ]


def test_too_few_slots_are_refused_without_connecting(remote):
    job = remote.run("-np", 3, *remote.two, "true", status=2)
    assert "cannot place 3 ranks" in job.stderr
    assert "Accepted" not in remote["node1"].sshd_log()


def test_ranks_that_share_a_gpu_do_not_take_its_memory_in_advance(gpu_hosts):
    names = "XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH"
    ranks = gpu_hosts.environments("-H", "node1:3,node2:3,node3:2")  # They have 3, 2 and 0 GPUs.
    found = [[each.get(name) for name in names] for each in ranks]
    assert found == [[None, None]] * 3 + [["false", "true"]] * 3 + [[None, None]] * 2


def test_a_host_without_a_count_gets_a_slot_for_each_gpu(gpu_hosts):
    ranks = gpu_hosts.environments("--verbose", "-H", "node1,node2:1,node3")
    assert places(ranks) == ["node1:0", "node1:1", "node1:2", "node2:0", "node3:0"]
    assert [each.get("JAX_LOCAL_DEVICE_IDS") for each in ranks] == ["0", "1", "2", None, None]
    assert not any("CUDA_VISIBLE_DEVICES" in each for each in ranks)
    said = gpu_hosts.last.stderr
    assert re.search(r"hvdrun: node1: 3 x NVIDIA Double .*; 3 ranks at 10\.77\.0\.2 \(eth0\)", said)
    assert "hvdrun: node3: CPU only" in said
    job = gpu_hosts.run("-np", 7, "-H", "node[1-3]", "true", status=2)
    assert "6 slots (node1: 3, node2: 2, node3: 1)" in job.stderr


def test_ranks_see_only_the_gpus_that_were_included(gpu_hosts):
    def masks(*flags):
        ranks = gpu_hosts.environments("-H", "node1,node2", *flags)
        return [each.get("CUDA_VISIBLE_DEVICES") for each in ranks]

    every = masks("--include", "node1:0-2")[0].split(",")
    assert len(set(every)) == 3
    assert masks("--exclude", "node1:1") == [f"{every[0]},{every[2]}"] * 2 + [None] * 2
    assert masks("--exclude", "node1:0-2") == [None] * 2
    assert masks("--env", "CUDA_VISIBLE_DEVICES=2,1", "--include", "node1:0") == [every[2]]
    job = gpu_hosts.run("-H", "node1,node2", "--include", "node2:2", "true", status=2)
    assert "GPU 2 of node2, which has 2 GPUs" in job.stderr


def test_a_rank_is_bound_near_its_gpu(gpu_hosts, tmp_path):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    system = FakeSystem(tmp_path / "root")
    system.add_pci("0000:1b:00.0", "0x10de", cpus=last)  # CUDA's GPU 0.
    system.add_pci("0000:1a:00.0", "0x10de", cpus=first)
    script = python("import os; print(*os.sched_getaffinity(0))")
    env = {"HVDRUN_PROBE_ROOT": system.root}
    job = gpu_hosts.run("-H", "node2", "--cpu-bind", "gpu", *script, env=env)
    assert by_rank(job.stdout) == {0: [str(last)], 1: [str(first)]}


def test_all_unreachable_hosts_are_named_and_no_rank_starts(remote):
    remote["node2"].stop_sshd()
    job = remote.run("-H", "node1:1,node2:1,typo1:1,typo2:1", "touch", "ran", status=255)
    assert "hvdrun: cannot reach 3 of 4 hosts, so no rank was started\n" in job.stderr
    assert re.search(r"\n  node2: .*refused.*\n  typo1, typo2: ", job.stderr, re.DOTALL)
    remote.wait_until_idle()
    assert not (remote.folder / "ran").exists()


def test_a_slow_start_says_who_is_pending_and_can_be_interrupted(remote):
    remote["node2"].stop_sshd()
    job = remote.start(*remote.two, "--wait-for-hosts", 1000, "true")
    job.wait_for("waiting for 1 of 2 hosts: node2 (connection refused").signal(signal.SIGINT)
    assert job.finish(130).stderr.endswith("stopped by SIGINT before any rank had started\n")
    remote.wait_until_idle()


def test_the_start_timeout_bounds_a_login_that_hangs(make_cluster):
    site = ClusterSite(make_cluster(1, sshd_config=("ForceCommand sleep 1000",)))
    job = site.run("-H", "node1:1", "--start-timeout", 1, "true", status=255)
    assert "node1: timed out: no connection within 1 s" in job.stderr


def test_an_ssh_that_does_not_end_on_sigterm_is_not_left_behind(make_cluster):
    site = ClusterSite(make_cluster(1, sshd_config=("ForceCommand sleep 1000",)))
    wrapper = '#!/bin/sh\ntrap "" TERM\nexec /usr/bin/ssh "$@"\n'
    site["launcher"].write("/run/wrapped/ssh", wrapper, mode="755")
    flags = ["-H", "node1:1", "--ssh-client", "program", "--start-timeout", 2]
    env = {"PATH": f"/run/wrapped:{site.cluster.env['PATH']}"}
    assert "timed out" in site.run(*flags, "true", status=255, env=env).stderr
    wait_until(lambda: not site.processes("launcher"), "ssh to end", timeout=10)


def test_the_launcher_loads_no_gpu_library_and_starts_no_python(gpu_hosts, build_dir):
    def files_touched(hosts):
        trace = gpu_hosts.folder / "trace"
        prefix = ["strace", "--follow-forks", "--trace=%file", "--output", trace]
        env = {"LD_LIBRARY_PATH": library_path(build_dir, "nvml", "cuda_driver")}
        job = gpu_hosts.run("--verbose", "-H", hosts, *python("pass"), prefix=prefix, env=env)
        paths = re.findall(r'(?:execve|open|openat)\([^"]*"([^"]*)"', trace.read_text())
        heavy = r"python|cuda|nvidia|nccl|rccl|rocm|amd_?smi|hip|libze_|libmpi"
        return job, {name for path in paths if re.search(heavy, name := os.path.basename(path))}

    job, touched = files_touched("node1")
    assert "3 x NVIDIA Double" in job.stderr
    assert touched == set()
    # The same trace does see them where the launcher's machine is also a worker.
    touched = " ".join(files_touched("localhost:1")[1])
    assert "libcuda" in touched and "python" in touched


def test_the_agent_needs_only_glibc(clean_env):
    agent = shutil.which("hvdrun-agent", path=clean_env["PATH"])
    dynamic = subprocess.run(["readelf", "-d", agent], capture_output=True, text=True, check=True)
    needed = set(re.findall(r"NEEDED.*\[(lib[^.]+)", dynamic.stdout))
    assert "libc" in needed and needed <= {"libc", "libm", "libdl", "libpthread", "librt"}
