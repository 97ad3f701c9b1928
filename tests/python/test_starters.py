"""Jobs that hvdrun did not start, and jobs of only some of the ranks that it did."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.python.scripts import assert_ok, script
from tests.support.jobs import Layout, free_port, run_job

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np"]
REPORT = """
    hvd.init()
    total = hvd.allreduce(hvd.rank() + 1, op=hvd.Sum)
    line = f"{hvd.rank()}/{hvd.size()} {hvd.local_rank()} {total} {hvd.mpi_enabled()}\\n"
    os.write(1, line.encode())
"""


def run(command, env):
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert_ok(result)
    return sorted(result.stdout.splitlines())


def test_script_alone_is_a_job_of_one(tmp_path, env):
    assert run(script(tmp_path, REPORT), env) == ["0/1 0 1 False"]


def test_a_script_that_has_initialized_mpi_alone_is_a_job_of_one(tmp_path, env):
    command = script(tmp_path, "    from mpi4py import MPI" + REPORT)
    assert run(command, env) == ["0/1 0 1 False"]


def test_ranks_of_a_manager_that_sets_only_pmis_variables_join_through_mpi(tmp_path, env):
    bare = ["env", "-u", "MPI_LOCALRANKID", "-u", "MPI_LOCALNRANKS", *script(tmp_path, REPORT)]
    lines = run(["mpiexec.mpich", "-np", "2", *bare], env)
    assert lines == ["0/2 0 3 True", "1/2 1 3 True"]


def test_mpich_is_found_under_crays_name(tmp_path, env):
    mpich = next(Path("/usr/lib").glob("*/libmpich.so.12"))
    for original, copy in [(mpich, "lib/libmpi_cray.so.12"), ("/bin/true", "bin/mpirun")]:
        (tmp_path / copy).parent.mkdir()
        shutil.copy(original, tmp_path / copy)
    uses_it = "\n    assert 'libmpi_cray' in open('/proc/self/maps').read()\n"
    rank = ["env", f"PATH={tmp_path}/bin", *script(tmp_path, REPORT + uses_it)]
    assert run(["mpiexec.mpich", "-np", "2", *rank], env) == ["0/2 0 3 True", "1/2 1 3 True"]


@pytest.mark.parametrize(
    "variables",
    [
        {"PALS_RANKID": "0"},
        {"FLUX_TASK_RANK": "1", "FLUX_JOB_SIZE": "2", "HVDRUN_MPI_LIBRARY": "/no/libmpi.so"},
        {"RANK": "1", "WORLD_SIZE": "2"},
    ],
    ids=["mpi-runs-alone", "no-mpi", "no-address"],
)
def test_a_rank_that_cannot_join_is_refused(tmp_path, env, variables):
    command = script(tmp_path, REPORT)
    result = subprocess.run(
        command, env=env | variables, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert next(iter(variables)) in result.stderr and "HVDRUN_ALONE=1" in result.stderr


def test_bare_mpirun(tmp_path, env):
    lines = run([*MPIRUN, "2", *script(tmp_path, REPORT)], env)
    assert lines == ["0/2 0 3 True", "1/2 1 3 True"]


def test_bare_torchrun(tmp_path, env):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    place = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    lines = run([*torchrun, *place, script(tmp_path, REPORT)[1]], env)
    assert lines == ["0/2 0 3 False", "1/2 1 3 False"]


def test_under_torchrun_a_list_of_ranks_must_begin_on_the_first_host(tmp_path, env):
    place = {"RANK": "2", "WORLD_SIZE": "4", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "2"}
    # Rank 2 tries to listen at this address, which is for examples and so not its own.
    place |= {"GROUP_RANK": "1", "MASTER_ADDR": "192.0.2.77", "MASTER_PORT": "29500"}
    command = script(tmp_path, "hvd.init(comm=[2, 3])")
    result = subprocess.run(command, env=env | place, capture_output=True, text=True, timeout=120)
    assert "must run on 192.0.2.77, but rank 2 does not" in result.stderr


@pytest.mark.parametrize("starter", ["hvdrun", "mpirun"])
def test_init_with_a_list_of_ranks(tmp_path, env, starter):
    command = script(
        tmp_path,
        """
        launched = int(os.environ.get("HOROVOD_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
        members = [2, 0] if launched != 1 else [1]
        hvd.init(comm=members)
        assert (hvd.rank(), hvd.size()) == (members.index(launched), len(members))
        assert hvd.allgather([launched]).tolist() == members
        """,
    )
    if starter == "mpirun":
        run([*MPIRUN, "3", *command], env)
    else:
        assert_ok(run_job(command, Layout("local", (3,)), env, timeout=120))


RANK_2_WAITS_UNTIL_RANK_1_HAS_EXITED = """
        from tests.support.cluster_host import wait_until

        launched, process = int(os.environ["HOROVOD_RANK"]), __file__ + ".process"
        if launched == 1:
            os.symlink(f"/proc/{os.getpid()}", process)
        if launched == 2:
            wait_until(lambda: os.path.islink(process) and not os.path.exists(process), "rank 1")
"""


def test_a_rank_that_is_left_out_may_exit_before_the_others_meet(tmp_path, env):
    command = script(
        tmp_path,
        RANK_2_WAITS_UNTIL_RANK_1_HAS_EXITED
        + """
        if launched != 1:
            hvd.init(comm=[0, 2])
            assert hvd.allgather([launched]).tolist() == [0, 2]
        """,
    )
    assert_ok(run_job(command, Layout("local", (3,)), env, timeout=120))


def test_a_member_that_exits_before_init_is_named_though_an_outsider_went_first(tmp_path, env):
    command = script(
        tmp_path,
        RANK_2_WAITS_UNTIL_RANK_1_HAS_EXITED
        + """
        if launched == 0:
            hvd.init(comm=[0, 2])
        """,
    )
    result = run_job(command, Layout("local", (3,)), env, timeout=120)
    assert result.returncode == 1
    assert "rank 2 on localhost exited with code 0" in result.stderr


def test_init_with_an_mpi4py_communicator(tmp_path, env):
    command = script(
        tmp_path,
        """
        from mpi4py import MPI

        world = MPI.COMM_WORLD
        half = world.Split(world.rank % 2, -world.rank)
        hvd.init(comm=half)
        assert (hvd.rank(), hvd.size()) == (half.rank, half.size)
        assert hvd.global_process_set.mpi_comm is half and hvd.mpi_threads_supported()
        assert hvd.allgather([world.rank]).tolist() == half.allgather(world.rank)
        hvd.shutdown()
        assert world.allreduce(1) == 3
        """,
    )
    run([*MPIRUN, "3", *command], env)


def test_process_sets_from_mpi4py_communicators(tmp_path, env):
    command = script(
        tmp_path,
        """
        from mpi4py import MPI
        from hvdrun.common import basics

        world = MPI.COMM_WORLD
        half, pair = hvd.ProcessSet(world.Split(world.rank % 2)), hvd.ProcessSet([0, 1])
        with pytest.raises(ValueError, match="same ranks"):
            hvd.init(comm=world, process_sets=[half, hvd.ProcessSet(world.Dup()), pair])
        hvd.init(comm=world, process_sets=[half, pair])
        known = basics._get_process_set_ids_and_ranks()
        assert known == {0: [0, 1, 2], 1: [0, 2], 2: [1], 3: [0, 1]}
        assert hvd.allgather([world.rank], process_set=half).tolist() == half.ranks
        assert half.process_set_id == 1 + world.rank % 2
        """,
    )
    run([*MPIRUN, "3", *command], env)
