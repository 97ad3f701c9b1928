"""Horovod's module paths, signatures and non-public names."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.python.scripts import assert_ok, script
from tests.support.jobs import ROOT, Layout, run_job


def run(command, env):
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert_ok(result)
    return result.stdout


def test_horovod_script_and_command_line_run_unchanged(env):
    horovodrun = [sys.executable, "-m", "horovod.runner.launch", "-np", "2", "-H", "localhost:2"]
    output = run([*horovodrun, "python", Path(__file__).with_name("horovod_script.py")], env)
    for rank in range(2):
        assert f"rank {rank} learned [1.0, -2.0, 3.0]" in output


def test_numpy_example(env):
    job = run_job([sys.executable, ROOT / "examples/numpy_pi.py"], Layout("local", (3,)), env)
    assert "pi is about 3.14" in job.stdout and "3,000,000 points" in job.stdout, job.stderr


def test_importing_the_package_loads_nothing_heavy(env):
    check = "import horovod, sys; print({'numpy', 'torch', 'hvdrun._core'} & set(sys.modules))"
    assert run([sys.executable, "-c", check], env) == "set()\n"


def test_names_that_other_software_uses(tmp_path, env):
    command = script(
        tmp_path,
        """
        import horovod.common.exceptions, hvdrun.common.exceptions
        from horovod.common.util import env
        from horovod.runner import run
        from horovod.runner.util.threads import in_thread

        assert horovod.common.exceptions is hvdrun.common.exceptions and horovod.run is run
        assert horovod.common.exceptions.HostsUpdatedInterrupt(skip_sync=True).skip_sync
        with pytest.raises(ModuleNotFoundError, match="horovod.mxnet"):
            import horovod.mxnet

        seen = []
        with env(SOME_VARIABLE="1"):
            in_thread(lambda name: seen.append(os.environ[name]), ("SOME_VARIABLE",)).join()
        assert seen == ["1"] and "SOME_VARIABLE" not in os.environ
        """,
    )
    run(command, env)


def test_torch_signatures(tmp_path, env):
    command = script(
        tmp_path,
        """
        import inspect
        import horovod.torch as hvd
        from horovod.torch.mpi_ops import _basics, is_homogeneous

        forms = ["", "_", "_async", "_async_"]
        scales = "prescale_factor postscale_factor"
        reduce = f"tensor average name compression op {scales} process_set"
        scatter = f"tensor name compression op process_set {scales}"
        expected = {
            "reducescatter": scatter,
            **{f"allreduce{s}": reduce.replace(" compression", "") for s in forms},
            "allreduce": reduce,
            "reducescatter_async": scatter.replace(" compression", ""),
            **{f"allgather{s}": "tensor name process_set" for s in ["", "_async"]},
        }
        expected |= {f"grouped_{k}": v.replace("tensor", "tensors") for k, v in expected.items()}
        expected |= {
            **{f"broadcast{s}": "tensor root_rank name process_set" for s in forms},
            **{f"alltoall{s}": "tensor splits name process_set" for s in ["", "_async"]},
            "sparse_allreduce_async": "tensor name op process_set",
            "init": "comm process_sets",
            "join": "device",
            "barrier": "process_set",
            "start_timeline": "file_path mark_cycles",
            "broadcast_parameters": "params root_rank",
            "broadcast_optimizer_state": "optimizer root_rank model",
            "broadcast_object": "obj root_rank name process_set",
            "SyncBatchNorm": "num_features eps momentum affine track_running_stats",
            "DistributedOptimizer": "optimizer named_parameters compression"
            " backward_passes_per_step op gradient_predivide_factor num_groups groups"
            " sparse_as_dense process_set drift_check",
        }
        for name, parameters in expected.items():
            assert " ".join(inspect.signature(getattr(hvd, name)).parameters) == parameters, name
        hvd.init()
        assert hvd.mpi_ops._basics._get_process_set_ids_and_ranks() == {0: [0]} and is_homogeneous()
        assert "torch._dynamo" not in sys.modules, "importing the compiler takes seconds"
        """,
    )
    run(command, env)


def test_the_rank_and_size_are_read_from_the_environment(monkeypatch):
    from horovod.runner.common.util.env import get_env_rank_and_size

    monkeypatch.setattr("os.environ", {})
    assert get_env_rank_and_size() == (0, 1)
    monkeypatch.setattr("os.environ", {"HOROVOD_RANK": "2", "HOROVOD_SIZE": "3"})
    assert get_env_rank_and_size() == (2, 3)
    monkeypatch.setattr("os.environ", {"PMI_RANK": "2"})
    with pytest.raises(RuntimeError, match="PMI_RANK and PMI_SIZE"):
        get_env_rank_and_size()
