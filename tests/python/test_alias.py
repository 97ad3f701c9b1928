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


def test_the_helpers_of_common_util(tmp_path, env):
    command = script(
        tmp_path,
        """
        from horovod.common import util

        assert util.split_list(list("abcdefg"), 3) == [["a", "b", "c"], ["d", "e"], ["f", "g"]]
        for length in range(9):
            for count in range(1, 6):
                expected = [part.tolist() for part in np.array_split(range(length), count)]
                assert util.split_list(l=list(range(length)), n=count) == expected
        with pytest.raises(ValueError, match="into 0 parts"):
            util.split_list([1], 0)

        versions = ["2.5.9", "2.6.0rc1", "2.6", "2.6.0+cpu", "2.10.0.dev1"]
        found = [util.is_version_greater_equal_than(ver=each, target="2.6.0") for each in versions]
        assert found == [False, False, True, True, True]
        for arguments in [("2.6.0", "2.6"), (2.6, "2.6.0"), ("new", "2.6.0")]:
            with pytest.raises(ValueError):
                util.is_version_greater_equal_than(*arguments)

        for name in ("gloo_built", "mpi_built"):
            assert getattr(util, name)(verbose=False) == getattr(hvd, name)()
        assert util.extension_available("numpy") is True
        assert util.extension_available("mxnet") is util.gpu_available("mxnet") is False
        """,
    )
    run(command, env)


def test_the_helpers_ask_a_child_process_and_leave_the_rank_alone(tmp_path, env):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("print('1'); raise OSError('broken')")
    check = f"""
import sys
from horovod.common import util
sys.path.insert(0, {str(tmp_path)!r})
assert util.extension_available("torch", verbose=True) is False
del sys.path[0]
built = util.gloo_built(), util.mpi_built(), util.nccl_built()
has_gpu = util.gpu_available("torch")
assert util.extension_available("numpy") and not {{"torch", "hvdrun._core"}} & set(sys.modules)

import horovod.torch as hvd, torch
hvd.init()
assert built == (hvd.gloo_built(), hvd.mpi_built(), hvd.nccl_built())
assert has_gpu is torch.cuda.is_available()
assert util.extension_available("torch")
hvd.barrier()
"""
    job = run_job([sys.executable, "-c", check], Layout("local", (1,)), env)
    assert_ok(job)
    assert "can be imported: False" in job.stdout and "OSError: broken" in job.stderr


def test_every_call_before_init_has_horovods_words(tmp_path, env):
    command = script(
        tmp_path,
        """
        import inspect
        import horovod.torch
        import torch

        words = r"^Horovod has not been initialized; use hvd\\.init\\(\\)\\.$"
        queries = "rank size local_rank local_size cross_rank cross_size is_homogeneous"
        for name in [*queries.split(), "mpi_threads_supported", "stop_timeline"]:
            with pytest.raises(ValueError, match=words):
                getattr(hvd, name)()

        def check_collectives(module, one):
            given = dict(tensor=one, tensors=[one], root_rank=0, dest=0, source=0)
            functions = [f for f in vars(module).values() if inspect.ismethod(f)]
            assert len(functions) > 25
            for function in [*functions, module.barrier, module.join]:
                names = inspect.signature(function).parameters
                with pytest.raises(module.HorovodInternalError, match=words):
                    function(**{name: given[name] for name in names if name in given})
            with pytest.raises(module.HorovodInternalError, match=words):
                module.allgather_object(1)

        check_collectives(hvd, np.ones(1))
        hvd.init()
        hvd.shutdown()
        check_collectives(horovod.torch, torch.ones(1))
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
