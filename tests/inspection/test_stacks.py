"""What the agent sees of a rank, whatever state the rank is in."""

import os
import shutil
import signal
import sys

import pytest

from tests.support.cluster_host import wait_until

SLEEPS = """
    import time
    def load():
        print("ready", flush=True); time.sleep(999)  # here
    load()
"""

# A call through PyDLL keeps the GIL. If a signal interrupted it, the script would end.
HOLDS_THE_GIL = """
    import ctypes
    def load():
        print("ready", flush=True); ctypes.PyDLL(None).sleep(999)  # here
    load()
"""


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def test_a_rank_shows_its_threads_and_figures_but_no_values(start):
    script = """
        import os, threading, time
        def save(password): threading.Event().wait()
        threading.Thread(target=save, args=[os.environ["KEY"]], name="saver", daemon=True).start()
        ballast = b"x" * (64 << 20)
        while time.process_time() < 0.1: pass
        print("ready", flush=True); time.sleep(999)  # here
    """
    job = start(script, ["python", "train.py", "hunter2"], env={"KEY": "hunter2"})
    job.ranks_at("# here")
    [rank] = job.ranks_when(lambda rank: rank["responsive"] and rank["state"] == "S")
    assert [thread["name"] for thread in rank["threads"]] == ["MainThread", "saver"]
    frames = rank["threads"][1]["frames"]
    assert [frame["function"] for frame in frames if not frame["in_library"]] == ["save"]
    assert rank["memory_bytes"] > 64 << 20
    assert rank["cpu_seconds"] >= 0.05
    assert rank["seconds_since_output"] >= 0
    assert "hunter2" not in str(rank)


@pytest.mark.parametrize(
    "command",
    [
        ["bash", "-c", "timeout 999 python train.py | cat"],
        ["python", "-c", "import os; os.system('python train.py; true')"],
        ["python", "wrapper.py"],
    ],
    ids=["shell", "system", "copied environment"],
)
def test_the_program_is_found_below_wrappers(start, local, command):
    (local.folder / "wrapper.py").write_text(
        "import os, subprocess, sys\n"
        "subprocess.run([sys.executable, 'train.py'], env=dict(os.environ), stderr=subprocess.PIPE)"
    )
    job = start(SLEEPS, command)
    job.ranks_at("# here")
    job.ranks_when(lambda rank: rank["responsive"])


def test_a_program_that_is_not_python_gets_its_state(start):
    job = start("", ["sh", "-c", "echo ready; sleep 999; true"])
    [rank] = job.ranks_when(lambda rank: (rank["command"], rank["state"]) == ("sleep", "S"))
    assert (rank["threads"], rank["why_no_stack"], rank["responsive"]) == ([], None, None)


def test_eight_ranks_that_hold_the_gil_are_all_read(start):
    ranks = start(HOLDS_THE_GIL, ranks=8).ranks_at("# here")
    assert [functions(rank["threads"][0]) for rank in ranks] == [["load", "<module>"]] * 8
    assert [len(rank["threads"]) for rank in ranks] == [1] * 8


def test_a_stopped_rank_is_read_and_answers_again_once_it_runs(start):
    job = start(SLEEPS)
    pid = job.ranks_at("# here")[0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    job.ranks_when(lambda rank: rank["state"] == "T")
    for _ in range(10):  # More questions than its socket can hold.
        job.ranks("--stacks")
    [rank] = job.ranks_at("# here")
    assert (rank["state"], rank["responsive"]) == ("T", False)
    os.kill(pid, signal.SIGCONT)
    job.ranks_when(lambda rank: rank["responsive"])


@pytest.mark.parametrize(
    ("flags", "env"), [(["-I"], {}), ([], {"HVDRUN_PYTHON_HOOK": "0"})], ids=["-I", "turned off"]
)
def test_a_rank_without_the_hook_is_read_by_py_spy(start, flags, env):
    [rank] = start(SLEEPS, ["python", *flags, "train.py"], env=env).ranks_at("# here")
    assert rank["responsive"] is None


def test_forked_workers_are_listed_with_their_stacks(start):
    script = """
        import multiprocessing, time
        def read_sample():
            print("ready", flush=True); time.sleep(999)
        worker = multiprocessing.get_context("fork").Process(target=read_sample)
        worker.start()
        worker.join()  # here
    """
    job = start(script)
    job.ranks_at("# here")
    job.ranks_when(lambda rank: [functions(c)[:1] for c in rank["children"]] == [["read_sample"]])


def test_without_py_spy_a_held_gil_is_read_and_the_call_is_not_interrupted(start, bare_host):
    job = start(HOLDS_THE_GIL, **bare_host)
    job.ranks_when(lambda rank: rank["responsive"] is False)
    [rank] = job.ranks_at("# here")
    assert [functions(thread) for thread in rank["threads"]] == [["load", "<module>"]]


def test_without_py_spy_a_stopped_rank_says_what_to_install(start, bare_host):
    job = start(SLEEPS, **bare_host)
    os.kill(job.ranks_at("# here")[0]["pid"], signal.SIGSTOP)
    job.ranks_when(lambda rank: "pip install py-spy" in (rank["why_no_stack"] or ""))


@pytest.mark.parametrize(
    "change",
    [
        "signal.signal(signal.SIGRTMAX - 3, signal.SIG_DFL)",
        "os.closerange(3, 99); files = [open('data', 'a') for _ in range(9)]",
    ],
    ids=["handler removed", "descriptor reused"],
)
def test_no_signal_is_sent_that_would_harm_the_rank(start, bare_host, local, change):
    script = f"""
        import ctypes, os, signal, time
        while not os.path.exists("go"): print("ready", flush=True); time.sleep(0.05)  # here
        {change}
        open("data", "a").close()
        ctypes.PyDLL(None).sleep(999)
    """
    job = start(script, **bare_host)
    job.ranks_at("# here")
    (local.folder / "go").touch()
    job.ranks_when(lambda rank: "pip install py-spy" in (rank["why_no_stack"] or ""))
    assert (local.folder / "data").read_text() == ""


def test_a_py_spy_that_hangs_is_ended(start, bare_host, local):
    double = bare_host["env"]["PATH"] / "py-spy"
    double.write_text(f"#!/bin/sh\n: >ran\nexec {shutil.which('sleep')} 999\n")
    double.chmod(0o755)
    job = start(SLEEPS, ["python", "-I", "train.py"], **bare_host)
    job.ranks_when(
        lambda rank: "in time" in (rank["why_no_stack"] or "") and (local.folder / "ran").exists()
    )
    wait_until(lambda: not local.named("sleep"), "py-spy to end")


@pytest.mark.skipif(os.geteuid() != 0, reason="it drops a capability that only root has")
def test_a_rank_that_may_not_be_read_says_why(start):
    script = "    import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # Not dumpable." + SLEEPS
    prefix = ["setpriv", "--bounding-set=-sys_ptrace"]
    job = start(script, [sys.executable, "-I", "train.py"], prefix=prefix)
    job.ranks_when(lambda rank: "CAP_SYS_PTRACE" in (rank["why_no_stack"] or ""))
