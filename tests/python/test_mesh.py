"""The mesh and its examples. The contract suite runs it on PyTorch."""

import re
import signal
import sys

import pytest

from tests.python.scripts import assert_ok, script
from tests.support.jobs import ROOT, Layout, Suite, across, local, run_bare, run_job

SUITE = Suite("tests.python.suites.mesh", "tests.python.suites.mesh_checkpoints")
COMPILED = Suite("tests.python.suites.compiled_mesh")


@pytest.mark.parametrize("case", SUITE.cases)
@pytest.mark.parametrize("layout", [across("gloo", 2, 3, 1), across("mpi", 2, 3, 1, full=True)])
def test_mesh(suite_results, layout, case):
    suite_results(SUITE, layout).check(case)


@pytest.mark.parametrize("case", COMPILED.cases)
@pytest.mark.parametrize("layout", [local(2), across("gloo", 2, 2, full=True)])
def test_mesh_under_xla(suite_results, layout, case):
    suite_results(COMPILED, layout).check(case)


def test_an_average_over_two_of_three_axes_is_rounded_once(tmp_path, env):
    text = """
        hvd.init()
        mesh = hvd.Mesh({"a": 2, "b": 2, "c": 2})
        values = np.uint8([255, 254, 200, 203, 255, 252, 207, 200]).reshape(2, 2, 2)
        for axes, dimensions in (["a", "c"], (0, 2)), (["c", "b"], (1, 2)), (["a", "b"], (0, 1)):
            means = np.broadcast_to(values.mean(dimensions, keepdims=True), values.shape)
            assert mesh.allreduce(values.flat[mesh.rank], axes) == int(means.flat[mesh.rank])
        hvd.barrier()
    """
    assert_ok(run_job(script(tmp_path, text), Layout("local", (8,)), env))


# Rank 0 flushes two shards, the folder, the draft and the folder; replaces the index; flushes the
# folder; and deletes three shards. Rank 1 flushes a shard and the folder.
@pytest.mark.parametrize(
    ("rank", "point", "step"),
    [
        *[(1, 0, 1), (0, 5, 1), (0, 8, 2)],
        pytest.param(1, 1, 1, marks=pytest.mark.full),
        *(
            pytest.param(0, n, 1 + (n > 5), marks=pytest.mark.full)
            for n in (0, 1, 2, 3, 4, 6, 7, 9)
        ),
    ],
)
def test_a_rank_killed_during_a_save_leaves_one_checkpoint_whole(tmp_path, env, rank, point, step):
    text = f"""
        from tests.python.suites.mesh_checkpoints import *
        hvd.init()
        mesh, folder = hvd.Mesh({{"x": hvd.size()}}), Path({str(tmp_path / "checkpoint")!r})
        calls = itertools.count()

        def kill(kind, path):
            if (hvd.rank(), next(calls)) == ({rank}, {point}):
                os.kill(os.getpid(), signal.SIGKILL)

        if hvd.size() == 2:
            mesh.save(folder, variables(mesh, 1))
            with before_each_change(kill):
                mesh.save(folder, variables(mesh, 2))
        else:
            assert saved_step(mesh, folder) == {step}
            mesh.save(folder, variables(mesh, 3))
            assert len(list(folder.iterdir())) == 3
    """
    command, env = script(tmp_path, text), {**env, "TMPDIR": str(tmp_path)}
    ranks = run_bare(command, 2, env)
    assert (ranks[rank].returncode, ranks[1 - rank].returncode) == (-signal.SIGKILL, 1)
    assert_ok(*run_bare(command, 1, env))


@pytest.mark.parametrize("layout", [across("gloo", 2, 2, full=True)])
def test_convolution_example(env, cluster_available, layout):
    command = [sys.executable, ROOT / "examples/mesh_convolution.py", "--mesh", "2x2"]
    job = run_job(command, layout, env)
    assert_ok(job)
    errors = [float(number) for number in re.findall(r"\d\.\de[-+]\d+", job.stdout)]
    assert "XLA: relative" in job.stdout and len(errors) == 6 and max(errors) < 1e-4


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("mesh", "size", "backend", "slots"),
    [
        ("4x4", 128, "gloo", (6, 5, 5)),
        pytest.param("1x1", 128, "gloo", (1,), marks=pytest.mark.full),
        pytest.param("2x2", 128, "mpi", (2, 2), marks=pytest.mark.full),
        pytest.param("2x3", 126, "gloo", (4, 2), marks=pytest.mark.full),
    ],
)
def test_fft_example(tmp_path, env, cluster_available, mesh, size, backend, slots):
    picture = tmp_path / "residual.png"
    options = ["--mesh", mesh, "--size", size, "--picture", picture]
    command = [sys.executable, ROOT / "examples/mesh_fft.py", *options]
    job = run_job(command, Layout(backend, slots), env)
    assert_ok(job)
    errors = [float(number) for number in re.findall(r"error.*: (\S+)", job.stdout)]
    assert len(errors) == 2 and max(errors) < 1e-12
    assert picture.read_bytes().startswith(b"\x89PNG")
