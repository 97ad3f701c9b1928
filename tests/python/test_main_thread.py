"""Ranks whose main thread ends while other threads or processes live on."""

import os
import re
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.python.scripts import assert_ok, script
from tests.support.jobs import Layout, free_port, job_env, run_bare, run_job

ROOT = Path(__file__).parents[2]
TWO_RANKS = Layout("local", (2,))
THREAD = "threading.Thread(target=time.sleep, args=(999,), name='loader').start()"
CHILD = "multiprocessing.Process(target=time.sleep, args=(999,), name='loader').start()"
EXECUTOR = "ThreadPoolExecutor(thread_name_prefix='loader').submit(time.sleep, 999)"


@pytest.mark.parametrize(
    ("holder", "ending", "status"),
    [
        (THREAD, "raise RuntimeError('broken')", 1),
        (THREAD, "sys.exit(3)", 3),
        (THREAD, "exit_early_bound(4)", 4),
        (THREAD, "hvd.shutdown(); sys.exit('broken')", 1),
        (CHILD, "raise SystemExit(5)", 5),
        (EXECUTOR, "raise KeyboardInterrupt", 130),
    ],
    ids=["error", "exit", "imported exit", "after shutdown", "child", "executor"],
)
def test_a_failed_main_thread_ends_the_job(tmp_path, env, holder, ending, status):
    command = script(
        tmp_path,
        f"""
        import multiprocessing, time
        from sys import exit as exit_early_bound
        hvd.init()
        from concurrent.futures import ThreadPoolExecutor
        hvd.barrier()
        if hvd.rank() == 1:
            {holder}
            {ending}
        hvd.barrier()
        """,
    )
    job = run_job(command, TWO_RANKS, env | {"HVDRUN_EXIT_TIMEOUT": "200ms"}, timeout=120)
    assert job.returncode == status, job.stderr
    assert re.search(rf"^hvdrun: rank 1 on \S+ exited with code {status}", job.stderr, re.M)
    assert re.search(r"exits without waiting for \w+ loader", job.stderr), job.stderr


@pytest.mark.parametrize(
    "before_failure", ["hvd.init()", "pass"], ids=["after init", "before init"]
)
def test_a_status_that_main_returns_ends_the_job(tmp_path, env, before_failure):
    command = script(
        tmp_path,
        f"""
        import time
        def main():
            if os.environ["RANK"] == "1":
                {before_failure}
                {THREAD}
                return 3
            hvd.init()
            hvd.barrier()
        sys.exit(main())
        """,
    )
    job = run_job(command, TWO_RANKS, env | {"HVDRUN_EXIT_TIMEOUT": "200ms"}, timeout=120)
    assert job.returncode == 3, job.stderr


def test_an_exit_that_was_looked_up_before_the_import_ends_the_job(env):
    program = f"""
import sys, threading, time
def main():
    import hvdrun.numpy as hvd
    hvd.init()
    if hvd.rank() == 1:
        {THREAD}
        return 3
    hvd.barrier()
sys.exit(main())
"""
    env |= {"HVDRUN_EXIT_TIMEOUT": "200ms", "HOROVOD_STALL_CHECK_TIME_SECONDS": "10"}
    env["HOROVOD_STALL_SHUTDOWN_TIME_SECONDS"] = "20"
    job = run_job([sys.executable, "-c", program], TWO_RANKS, env, timeout=120)
    assert job.returncode == 3, job.stderr


@pytest.mark.parametrize("worker", ["threading.Thread", "multiprocessing.Process"])
def test_a_failed_rank_waits_for_a_checkpoint_but_not_for_a_log(tmp_path, env, worker):
    command = script(
        tmp_path,
        f"""
        import multiprocessing.util, time  # As with PyTorch, its exit handler runs after ours.
        def save():
            with open("{tmp_path}/checkpoint", "wb") as file:
                for _ in range(50):
                    file.write(bytes(1 << 20))
                    time.sleep(0.1)
        def log():
            while True:
                print("alive", flush=True)
                time.sleep(0.1)
        if __name__ == "__main__":
            hvd.init()
            if hvd.rank() == 1:
                {worker}(target=save).start()
                {worker}(target=log).start()
                sys.exit(3)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            try:
                hvd.barrier()
            finally:
                print("saved by then:", os.path.getsize("{tmp_path}/checkpoint"), flush=True)
        """,
    )
    job = run_job(command, TWO_RANKS, env | {"HVDRUN_EXIT_TIMEOUT": "2"}, timeout=120)
    assert job.returncode == 3, job.stderr
    assert (tmp_path / "checkpoint").stat().st_size == 50 << 20
    # Once another rank has failed, the launcher would give the save only so long.
    assert f"saved by then: {50 << 20}" in job.stdout


def test_a_failed_rank_does_not_wait_for_the_server_of_a_manager(tmp_path, env):
    text = """
        import multiprocessing
        hvd.init()
        manager = multiprocessing.get_context("fork").Manager()
        sys.exit(3)
        """
    job = run_job(script(tmp_path, text), TWO_RANKS, env | {"HVDRUN_EXIT_TIMEOUT": "3600"})
    assert job.returncode == 3, job.stderr


SAVES = ["serialise", "compress", "map_file", "upload", "upload_by_command", "wait_for_storage"]
NO_SAVES = ["poll", "spin"]


class Discard(socketserver.BaseRequestHandler):
    def handle(self):
        while self.request.recv(1 << 20):
            pass


@pytest.fixture(scope="module")
def failed_ranks(clean_env, tmp_path_factory):
    """By the name of what a thread of the rank does after the failure."""
    names, folder = SAVES + NO_SAVES, tmp_path_factory.mktemp("saves")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Discard) as server:
        threading.Thread(target=server.serve_forever).start()
        command = [sys.executable, "-m", "tests.python.background_work"]
        command += [str(folder), str(server.server_address[1]), *names]
        try:
            ranks = run_bare(
                command, len(names), job_env(clean_env, {"HVDRUN_EXIT_TIMEOUT": "1"}), timeout=120
            )
        finally:
            server.shutdown()
    return dict(zip(names, ranks, strict=True))


@pytest.mark.parametrize("work", SAVES)
def test_a_failed_rank_waits_for_a_save_that_calls_no_write(failed_ranks, work):
    assert (failed_ranks[work].returncode, failed_ranks[work].stdout) == (3, "saved\n")


def test_a_failed_rank_waits_for_a_thread_that_gets_little_of_a_crowded_core(tmp_path, clean_env):
    on_one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    rank = [*on_one_core, sys.executable, "-m", "tests.python.background_work"]
    env = job_env(clean_env, {"HVDRUN_EXIT_TIMEOUT": "1"})
    with subprocess.Popen([*on_one_core, "sh", "-c", "while :; do :; done"]) as rival:
        try:
            job, _ = run_bare([*rank, str(tmp_path), "0", "compress_politely", "serialise"], 2, env)
        finally:
            rival.kill()
    assert (job.returncode, job.stdout) == (3, "saved\n")


@pytest.mark.parametrize("work", NO_SAVES)
def test_a_failed_rank_gives_up_on_a_thread_that_saves_nothing(failed_ranks, work):
    assert failed_ranks[work].returncode == 3
    assert f"exits without waiting for thread {work}" in failed_ranks[work].stdout


def test_a_rank_that_multiprocessing_started_exits_when_its_function_fails(tmp_path, env):
    command = script(
        tmp_path,
        f"""
        import multiprocessing, time
        def work(rank):
            os.environ["RANK"] = str(rank)
            hvd.init()
            if rank == 1:
                {THREAD}
                raise RuntimeError("broken")
            with pytest.raises(hvd.HorovodInternalError, match="lost rank 1"):
                hvd.barrier()
        if __name__ == "__main__":
            spawn = multiprocessing.get_context("spawn")
            ranks = [spawn.Process(target=work, args=(rank,), daemon=True) for rank in range(2)]
            for rank in ranks: rank.start()
            for rank in ranks: rank.join(60)
            assert [rank.exitcode for rank in ranks] == [0, 1]
        """,
    )
    env |= {"WORLD_SIZE": "2", "MASTER_ADDR": "localhost", "MASTER_PORT": str(free_port())}
    env["HVDRUN_EXIT_TIMEOUT"] = "200ms"
    assert_ok(subprocess.run(command, env=env, capture_output=True, text=True, timeout=180))


@pytest.mark.parametrize("ending", ["pass", "sys.exit()", "raise SystemExit(0)"])
def test_a_thread_goes_on_after_a_main_thread_that_ended_well(tmp_path, env, ending):
    command = script(
        tmp_path,
        f"""
        import code, time
        def train():
            threading.main_thread().join()
            time.sleep(0.5)
            print("sum", hvd.allreduce(np.ones(1), op=hvd.Sum)[0])

        hvd.init()
        threading.Thread(target=train).start()
        # Neither of these ends the main thread.
        with pytest.raises(SystemExit) as caught:
            sys.exit(3)
        assert caught.value.code == 3
        code.InteractiveInterpreter().runsource("1 / 0")
        {ending}
        """,
    )
    for rank in run_bare(command, 2, env | {"HVDRUN_EXIT_TIMEOUT": "1ms"}, timeout=120):
        assert_ok(rank)
        assert rank.stdout.endswith("sum 2.0\n")


def test_exit_handlers_of_a_failed_rank_are_not_cut_short(tmp_path, env):
    command = script(
        tmp_path,
        """
        import atexit, time
        atexit.register(lambda: time.sleep(1) or print("saved"))
        hvd.init()
        sys.exit(3)
        """,
    )
    for rank in run_bare(command, 2, env | {"HVDRUN_EXIT_TIMEOUT": "0.5"}, timeout=120):
        assert (rank.returncode, rank.stdout) == (3, "saved\n")


C_PROGRAM = r"""
#include <hvdrun/hvdrun.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t main_thread;
static float values[100000] = {1};

static void* train(void* unused) {
  pthread_join(main_thread, NULL);
  usleep(500000);
  const int64_t shape[] = {100000};
  const hvdrun_tensor tensor = {values, values, shape, 1, HVDRUN_FLOAT32};
  hvdrun_op op = hvdrun_op_defaults(HVDRUN_ALLREDUCE);
  op.reduction = HVDRUN_SUM;
  op.tensors = &tensor;
  op.tensor_count = 1;
  hvdrun_handle handle;
  if (hvdrun_run(&op, -1, &handle) != HVDRUN_OK) exit(7);
  printf("sum %g\n", values[0]);
  return unused;
}

int main(int argc, char** argv) {
  int32_t rank = 0;
  pthread_t thread;
  if (hvdrun_init(NULL) != HVDRUN_OK || hvdrun_get(HVDRUN_RANK, &rank) != HVDRUN_OK) return 1;
  main_thread = pthread_self();
  if (rank < atoi(argv[1])) pthread_create(&thread, NULL, train, NULL);
  pthread_exit(NULL);
}
"""


def test_a_c_program_ends_with_its_last_thread(tmp_path, env):
    """After pthread_exit in main, the runtime's own threads must not keep the rank alive."""
    locate = "import hvdrun._core; print(open('/proc/self/maps').read())"
    maps = subprocess.check_output([sys.executable, "-c", locate], env=env, text=True)
    library = Path(re.findall(r"/.*/libhvdrun\.so.*", maps)[0])
    source, program = tmp_path / "main.c", tmp_path / "main"
    source.write_text(C_PROGRAM)
    flags = [f"-I{ROOT}/runtime/include", f"-Wl,-rpath,{library.parent}", "-pthread"]
    subprocess.run(["cc", "-o", program, source, library, *flags], check=True)

    for shared_memory in ("on", "off"):
        variables = env | {"HVDRUN_SHARED_MEMORY": shared_memory}
        job = run_job([str(program), "2"], TWO_RANKS, variables, timeout=120)
        assert_ok(job)
        assert job.stdout.count("sum 2") == 2

    job = run_job([str(program), "1"], TWO_RANKS, env, timeout=120)
    assert job.returncode == 7
    assert re.search(r"rank 1 on \S+ exited with code 0 while other ranks still needed", job.stderr)
