"""A peer that dies, and a deadlock, as ranks in TensorFlow's graphs and under XLA meet them."""

import re

import pytest

from tests.python.scripts import script
from tests.support.jobs import Layout, job_env, run_bare, run_job

#: Rank 0 is in a TensorFlow graph, rank 1 in TensorFlow under XLA, and rank 2 in JAX.
THREE_KINDS = """
    hvd.init()
    if hvd.rank() < 2:
        import tensorflow as tf, hvdrun.tensorflow as binding
        compile = tf.function(jit_compile=hvd.rank() == 1, autograph=False)
        failure = tf.errors.UnknownError
    elif hvd.rank() == 2:
        import jax, hvdrun.jax as binding
        compile, failure = jax.jit, jax.errors.JaxRuntimeError

    def wait_for_the_others():
        step = compile(lambda x: binding.allreduce(x, name=f"own{hvd.rank()}"))
        return float(step(np.ones(1 << 20, "float32"))[0])  # waits
    hvd.barrier()
"""


def test_a_killed_peer_is_an_exception(tmp_path, clean_env):
    body = """
    if hvd.rank() == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(failure, match="rank 3"):
        wait_for_the_others()
    """
    ranks = run_bare(script(tmp_path, THREE_KINDS + body), 4, job_env(clean_env), 150)
    assert [rank.returncode for rank in ranks] == [0, 0, 0, -9], [rank.stdout for rank in ranks]


def test_a_deadlock_names_the_users_line_and_ends_the_job(tmp_path, clean_env):
    command = script(tmp_path, THREE_KINDS + "    wait_for_the_others()\n")
    options = ["--stall-check-shutdown-time-seconds", "1"]
    job = run_job([*options, *command], Layout("local", (3,)), job_env(clean_env), 150)
    assert job.returncode == 1
    assert "deadlock: every rank is waiting" in job.stderr, job.stderr
    lines = (tmp_path / "script.py").read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if "# waits" in text)
    for rank in range(3):
        assert re.search(rf"rank {rank} .* allreduce '.*own{rank}'.*script.py:{line}", job.stderr)


def test_a_deadlock_ends_the_job_however_the_ranks_wait_for_jax(tmp_path, clean_env):
    """JAX dispatches some steps ahead, and then waits in the call of the next."""
    body = """
    import jax, hvdrun.jax as binding
    hvd.init()
    step = jax.jit(lambda x: binding.allreduce(x @ x, name=f"own{hvd.rank()}"))
    square = jax.jit(lambda x: x @ x)
    ones = jax.numpy.ones((100, 100))
    result = step(ones)
    if hvd.rank() == 0:
        np.asarray(result)
    elif hvd.rank() == 1:
        result.block_until_ready()
    while True:
        result = step(ones) if hvd.rank() == 2 else square(result)
    """
    command = ["--stall-check-shutdown-time-seconds", "1", *script(tmp_path, body)]
    job = run_job(command, Layout("local", (4,)), job_env(clean_env), 150)
    assert job.returncode == 1
    assert "deadlock: every rank is waiting" in job.stderr, job.stderr


@pytest.mark.full
def test_a_thread_that_is_busy_behind_a_jax_step_may_still_submit(tmp_path, clean_env):
    """Rank 1 waits throughout. Each activity of rank 0 lasts for three inspections."""
    body = """
    import time, jax, hvdrun.jax as binding
    from hvdrun import _core
    from hvdrun.common import inspection
    jax.config.update("jax_num_cpu_devices", 2)
    hvd.init()
    ones = jax.numpy.ones((300, 300))
    elsewhere = jax.device_put(ones, jax.devices()[1])
    compute = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, y: jax.numpy.sin(y @ y), x))
    compute(elsewhere, 1).block_until_ready()
    step = jax.jit(lambda x: binding.allreduce(x @ x, name=f"own{hvd.rank()}"))
    result = step(ones)
    if hvd.rank() == 1:
        hvd.allreduce(np.ones(1), name="late")
    else:
        verdicts, over, (read_end, write_end) = [], threading.Event(), os.pipe()
        def inspect(*arguments):
            answer = inspection.inspect(*arguments)
            verdicts.append(answer[2])
            if len(verdicts) % 3 == 0:
                over.set()
                os.write(write_end, b"x")
            return answer
        _core.set_inspector(inspect)
        for activity in (
            lambda: os.read(read_end, 1),
            over.wait,
            lambda: time.sleep(1),
            lambda: sum(range(1000)),
            lambda: np.asarray(compute(elsewhere, 300)),
            lambda: jax.device_get(compute(elsewhere, 300)),
        ):
            while not over.is_set():
                activity()
            over.clear()
        print("could submit:", set(verdicts))
        hvd.allreduce(np.ones(1), name="late")
    hvd.allreduce(np.zeros((300, 300), "float32"), name=f"own{1 - hvd.rank()}")
    assert result[0, 0] == 150
    """
    job = run_job(script(tmp_path, body), Layout("local", (2,)), job_env(clean_env), 150)
    assert job.returncode == 0, job.stderr
    assert "could submit: {b'MainThread'}" in job.stdout
    assert "still might (MainThread)" in job.stderr and "deadlock" not in job.stderr
