"""Nothing of an operation that fails on the GPU doubles reaches a PyTorch program's state."""

import sys

from tests.support.jobs import run_bare
from tests.support.launches import LocalSite

WORKER = [sys.executable, "-m", "tests.gpu.torch_failure_worker"]


def survivor_of(scenario, env):
    survivor, killed = run_bare([*WORKER, scenario], 2, env)
    assert killed.returncode == -9, killed.stdout
    return survivor.stdout


def test_an_elastic_job_ends_at_the_weights_of_an_undisturbed_one(gpu_env, tmp_path):
    site = LocalSite(gpu_env, tmp_path)
    try:
        job = site.run("-np", 2, "--min-np", 1, *WORKER, "elastic")
    finally:
        site.close()
    assert "after 6 steps: right" in job.stdout, job.stdout + job.stderr


def test_the_failed_step_is_never_saved(gpu_env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "after 3 steps: right" in survivor_of("checkpoints", gpu_env)


def test_the_gpu_writes_nothing_after_the_error_has_been_raised(gpu_env):
    assert "restored: [7.0, 7.0, 7.0, 7.0]" in survivor_of("restore", gpu_env)
