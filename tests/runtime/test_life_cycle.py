"""A rank's life as a process: late and missing ranks, rounds, and what is left afterwards."""

import re
import signal
import subprocess

import pytest

from tests.support.jobs import ROOT


def test_a_late_init_aborts_nothing(start_job):
    body = """
        if os.environ["HOROVOD_RANK"] == "1":
            time.sleep(3)
        hvd.init()
        print("sum", hvd.allreduce(x, op=hvd.Sum)[0, 0])
    """
    job = start_job(body, "-np", "2", "--gloo-timeout-seconds", "1")
    assert job.finish() == 0
    assert job.output.count("sum 2.0") == 2


@pytest.mark.parametrize("quitter", [0, 1])
def test_a_rank_that_exits_before_init_is_named(start_job, quitter):
    job = start_job(f"if os.environ['HOROVOD_RANK'] != '{quitter}': hvd.init()", "-np", "2")
    assert job.finish() == 1
    assert re.search(rf"ValueError: .*rank {quitter} on \S+ exited", job.output)


@pytest.mark.cluster
@pytest.mark.parametrize("back_end", ["--gloo", "--mpi"])
def test_a_thousand_rounds_leak_nothing(start_job, cluster, back_end):
    body = """
        def rounds(count):
            for _ in range(count):
                hvd.init()
                assert hvd.allreduce(np.ones(2000), op=hvd.Sum)[-1] == 3
                hvd.shutdown()
        def held():
            counts = [len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task")]
            shared = open("/proc/self/maps").read().count("memfd:hvdrun")
            return [*counts, shared], int(open("/proc/self/statm").read().split()[1])
        rounds(200)
        before, pages = held()
        rounds(1000)
        after, more_pages = held()
        hvd.init(); hvd.barrier()
        assert all(now <= then for now, then in zip(after, before)), (before, after)
        assert more_pages - pages < 128, (pages, more_pages)
    """
    job = start_job(body, back_end, "-H", "node1:2,node2:1", cluster=cluster)
    assert job.finish() == 0, job.output


@pytest.mark.cluster
def test_shared_memory_needs_no_room_in_dev_shm_and_survives_no_sigkill(start_job, make_cluster):
    cluster = make_cluster(1, shm_size="1m")
    body = """
        hvd.init()
        assert (hvd.allreduce(np.ones(20_000_000, np.float32), op=hvd.Sum) == 2).all()
        print("pid", os.getpid(), "memfd:hvdrun" in open("/proc/self/maps").read())
        wait_for("never")
    """
    job = start_job(body, "-H", "node1:2", cluster=cluster)
    pid = re.findall(r"pid (\d+) True", job.until("True", 2))[0]
    cluster["node1"].kill(pid)
    assert job.finish() == 128 + signal.SIGKILL
    cluster.wait_until_idle()
    left = cluster["node1"].run("ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm", check=True)
    assert left.stdout == ""


def test_the_installed_c_api_builds_and_runs_the_example(build_dir, clean_env, tmp_path):
    def run(*argv):
        result = subprocess.run(argv, env=clean_env, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run("cmake", "--install", build_dir, "--component", "c_api", "--prefix", "prefix")
    run("cmake", "-S", ROOT / "examples", "-B", "built", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    run("cmake", "--build", "built")
    assert run("built/allreduce") == "rank 0 of 1: pi is 3.14159265\n"
    assert run("hvdrun", "-np", "3", "built/allreduce").count("of 3: pi is 3.14159265") == 3

    (tmp_path / "plain.c").write_text("#include <hvdrun/hvdrun.h>\n")
    run("cc", "-std=c99", "-pedantic", "-Werror", "-fsyntax-only", "-Iprefix/include", "plain.c")
    exported = run("nm", "-D", "--defined-only", "-j", *tmp_path.glob("prefix/*/libhvdrun.so"))
    assert "hvdrun_init" in exported
    assert [name for name in exported.split() if not name.startswith("hvdrun_")] == []
