"""Ranks that die, leave, are interrupted or fork, and tensors that outlive their callers."""

import re
import signal
import socket
import subprocess

import pytest

from tests.python.scripts import assert_ok, script
from tests.support.jobs import Layout, across, free_port, run_bare, run_job


@pytest.mark.parametrize("leave", ["os.kill(os.getpid(), signal.SIGKILL)", "sys.exit(0)"])
def test_others_name_a_rank_that_is_gone(tmp_path, env, leave):
    command = script(
        tmp_path,
        f"""
        hvd.init()
        hvd.barrier()
        if hvd.rank() == 2:
            {leave}
        for _ in range(2):
            with pytest.raises(hvd.HorovodInternalError) as raised:
                hvd.allreduce(np.ones(3))
        print(raised.value)
        """,
    )
    *others, _ = run_bare(command, 3, env, timeout=120)
    assert_ok(*others)
    for rank in others:
        assert f"rank 2 on {socket.gethostname()}" in rank.stdout


@pytest.mark.parametrize("layout", [across("gloo", 1, 1), across("mpi", 1, 1, full=True)])
def test_early_exit_on_another_host_is_named(tmp_path, env, layout, cluster_available):
    command = script(
        tmp_path,
        """
        hvd.init()
        hvd.allreduce(np.ones(100_000))
        if hvd.rank() == 0:
            hvd.allreduce(np.ones(100_000))
        """,
    )
    job = run_job(command, layout, env, timeout=120)
    assert job.returncode == 1
    assert re.search(r"HorovodInternalError: .*rank 1 on node2", job.stderr), job.stderr


def test_ctrl_c_ends_a_wait_which_can_be_taken_up_again(tmp_path, env):
    command = script(
        tmp_path,
        """
        def interrupted(wait):
            # The timer's thread can run only if the wait has released the GIL.
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        hvd.init()
        if hvd.rank() == 0:
            interrupted(lambda: hvd.allreduce(np.ones(1_000_000), name="dropped", op=hvd.Sum))
            handle = hvd.allreduce_async(np.ones(2), name="kept", op=hvd.Sum)
            interrupted(lambda: hvd.synchronize(handle))
            np.full(1_000_000, 7.0)  # It would take the dropped input's place, had that been freed.
        hvd.barrier()
        if hvd.rank() == 1:
            assert (hvd.allreduce(np.ones(1_000_000), name="dropped", op=hvd.Sum) == 2).all()
            handle = hvd.allreduce_async(np.ones(2), name="kept", op=hvd.Sum)
        assert hvd.synchronize(handle).tolist() == [2, 2]
        """,
    )
    assert_ok(*run_bare(command, 2, env, timeout=120))


def test_ctrl_c_ends_an_init_that_waits_for_others(tmp_path, env):
    command = script(
        tmp_path,
        """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        hvd.init()
        """,
    )
    env |= {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    env["MASTER_PORT"] = str(free_port())
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == -signal.SIGINT and "KeyboardInterrupt" in result.stderr


def test_exit_is_clean_with_work_pending_and_threads_waiting(tmp_path, env):
    command = script(
        tmp_path,
        """
        def keep_waiting():
            while True:
                try:
                    hvd.allreduce(np.ones(9), name=f"waited for by {rank}")
                except hvd.HorovodInternalError:
                    pass

        hvd.init()
        rank = hvd.rank()
        kept = hvd.allgather(np.ones(5))
        hvd.allreduce_async(np.ones(9), name=f"left by {rank}")
        threading.Thread(target=keep_waiting, daemon=True).start()
        hvd.barrier()
        """,
    )
    ranks = run_bare(command, 2, env, timeout=120)
    assert [(rank.returncode, rank.stdout) for rank in ranks] == [(0, "")] * 2


def test_forked_child_can_exit_normally(tmp_path, env):
    command = script(
        tmp_path,
        """
        hvd.init()
        rank, gathered = hvd.rank(), hvd.allgather(np.ones(5))
        if rank == 0:
            handle = hvd.allreduce_async(np.ones(1), name="pending", op=hvd.Sum)
        if os.fork() == 0:
            assert hvd.rank() == rank and gathered.sum() == 10
            if rank == 0:
                with pytest.raises(RuntimeError, match="fork"):
                    hvd.synchronize(handle)
            sys.exit(0)
        assert os.wait()[1] == 0
        hvd.barrier()
        if rank == 1:
            handle = hvd.allreduce_async(np.ones(1), name="pending", op=hvd.Sum)
        assert hvd.synchronize(handle) == 2
        """,
    )
    assert_ok(*run_bare(command, 2, env, timeout=120))


def test_operations_keep_no_memory(tmp_path, env):
    command = script(
        tmp_path,
        """
        import resource

        def peak_after(rounds):
            for _ in range(rounds):
                hvd.allgather(np.ones(100_000))
                hvd.synchronize(hvd.allreduce_async(np.ones(100_000)))
                with pytest.raises(ValueError):
                    hvd.broadcast(np.ones(100_000), 9)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        hvd.init()
        warm = peak_after(20)
        assert peak_after(300) - warm < 50_000  # kB; any one leak would come to 240,000
        """,
    )
    assert_ok(*run_bare(command, 2, env))


@pytest.mark.full
def test_more_than_two_to_the_31_elements(tmp_path, env):
    command = script(
        tmp_path,
        """
        import torch
        import hvdrun.torch as hvd

        hvd.init()
        tensor = torch.zeros(2**31 + 5, dtype=torch.uint8)
        places = [0, 2**31 - 1, 2**31, -1]
        tensor[places] = hvd.rank() + 1
        hvd.allreduce_(tensor, op=hvd.Sum)
        assert tensor[places].tolist() == [3] * 4 and np.count_nonzero(tensor.numpy()) == 4
        tensor[-1] = hvd.rank()
        assert hvd.broadcast_(tensor, 1)[-1] == 1
        """,
    )
    assert_ok(*run_bare(command, 2, env))


def test_a_kept_result_holds_nothing_of_a_job_that_is_over(tmp_path, env):
    command = script(
        tmp_path,
        """
        kept, counts = [], []
        for _ in range(3):
            hvd.init()
            kept.append(hvd.allgather(np.ones(100_000)))
            hvd.shutdown()
            counts.append(len(os.listdir("/proc/self/fd")))
        assert len(set(counts)) == 1, counts
        assert all(result.sum() == 200_000 for result in kept)
        """,
    )
    assert_ok(run_job(command, Layout("local", (2,)), env, timeout=120))
