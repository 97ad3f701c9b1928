"""Which process is the rank: never its child, and always a wrapper's program."""

import shlex
import subprocess
import sys

import pytest

from tests.python.scripts import assert_ok, script
from tests.support.jobs import free_port, run_bare

# Only rank 1 has children, so one that was taken for it would meet the real rank 0.
PARENT = """
    import multiprocessing, shlex, subprocess

    def child():
        with pytest.raises(ValueError, match="child of rank 1"):
            hvd.init()
        os.environ["HVDRUN_ALONE"] = "1"
        hvd.init()
        assert hvd.size() == 1

    def forked_after_init():
        hvd.init()
        with pytest.raises(hvd.HorovodInternalError, match="forked"):
            hvd.barrier()

    def run_children():
        for method in ("fork", "spawn", "forkserver"):
            target = forked_after_init if method == "fork" and hvd.is_initialized() else child
            process = multiprocessing.get_context(method).Process(target=target)
            process.start()
            process.join()
            assert process.exitcode == 0, method
        command = [sys.executable, __file__, "child"]
        subprocess.run(command, env={**os.environ, "MASTER_PORT": "1"}, check=True)
        assert os.system(shlex.join(command)) == 0

    if __name__ == "__main__" and "child" in sys.argv:
        child()
    elif __name__ == "__main__":
        names = ("HOROVOD_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
        is_parent = any(os.environ.get(name) == "1" for name in names)
        if is_parent:
            run_children()
        hvd.init()
        if is_parent:
            run_children()
        assert hvd.allgather([int(is_parent)]).tolist() == [0, 1]
"""

# Two tasks of one step, with the variables that srun gives them.
SRUN = """
export SLURM_JOB_ID=$$ SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=localhost
SLURM_PROCID=0 "$@" & SLURM_PROCID=1 "$@" || kill $!
wait $!
"""


def starter_command(name):
    return {
        "hvdrun": ["hvdrun", "-np", "2"],
        "elastic": ["hvdrun", "-np", "2", "--min-np", "2", "--reset-limit", "0"],
        "mpirun": ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2"],
        "srun": ["sh", "-c", SRUN, "sh"],
        "torchrun": [
            *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"),
            *("--master-addr=127.0.0.1", f"--master-port={free_port()}"),
        ],
    }[name]


def run(command, env):
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


def full(name):
    return pytest.param(name, marks=pytest.mark.full)


@pytest.mark.parametrize("starter", ["hvdrun", "elastic", "mpirun", full("srun"), full("torchrun")])
def test_no_child_is_taken_for_the_rank(tmp_path, env, starter):
    assert_ok(run([*starter_command(starter), *script(tmp_path, PARENT)], env))


@pytest.mark.parametrize("starter", ["hvdrun", "srun", full("torchrun")])
def test_a_wrapper_runs_one_program_after_another_as_the_rank(tmp_path, env, starter):
    body = """
        import time

        hvd.init()
        os.write(1, f"{sys.argv[1]} {hvd.allreduce(1, op=hvd.Sum)}\\n".encode())
        if hvd.rank() == int(sys.argv[1]):
            time.sleep(0.5)  # The other rank's next program comes first.
    """
    program = shlex.join(script(tmp_path, body))
    wrapper = ["bash", "-ec", f"{program} 0; {program} 1; {program} 2; true"]
    result = run([*starter_command(starter), *wrapper], env)
    assert_ok(result)
    assert [result.stdout.count(f"{turn} 2\n") for turn in range(3)] == [2, 2, 2]


def test_a_second_process_with_the_ranks_variables_is_refused(tmp_path, env):
    body = """
        import subprocess

        if "second" in sys.argv:
            with pytest.raises(ValueError, match=f"process {os.getppid()} on this host is rank"):
                hvd.init()
        else:
            hvd.init()
            del os.environ["HVDRUN_RANK_PROCESS"]
            subprocess.run([sys.executable, __file__, "second"], check=True)
            hvd.barrier()
    """
    assert_ok(*run_bare(script(tmp_path, body), 2, env, timeout=120))


def test_a_rank_may_start_a_job_of_its_own(tmp_path, env):
    body = """
        import subprocess

        hvd.init()
        assert hvd.allreduce(1, op=hvd.Sum) == 2
        if hvd.rank() == 0 and "inner" not in sys.argv:
            subprocess.run(["hvdrun", "-np", "2", sys.executable, __file__, "inner"], check=True)
        hvd.barrier()
    """
    assert_ok(run(["hvdrun", "-np", "2", *script(tmp_path, body)], env | {"HVDRUN_ALONE": "1"}))
