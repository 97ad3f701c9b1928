"""breakpoint() on any rank, with the launcher on a pseudo-terminal.

DEBUG_TEST_PYTHONS names more Pythons, separated by colons, since pdb differs between versions.
"""

import os
import re
import signal
import subprocess

import pytest

from tests.debug.prompts import Prompt, debug, line_of, write_script
from tests.support.cluster_host import wait_until

PYTHONS = ["python", *filter(None, os.environ.get("DEBUG_TEST_PYTHONS", "").split(":"))]
each_python = pytest.mark.parametrize("python", PYTHONS)

RANK_1_STOPS = """
    rate = 0.1
    if rank == 1:
        breakpoint()
        print("rate", rate)
"""
ALL_STOP = """
    breakpoint()
    first = 1
    second = 2
    print("done")
"""


@pytest.mark.cluster
def test_a_rank_on_another_host_gets_a_prompt_and_runs_on_with_the_change(remote):
    user = debug(remote, RANK_1_STOPS)
    assert user.ask("p os.uname().nodename", rank=1) == "'node2'"
    place = f"{remote.folder}/train.py:{line_of(remote, 'print')} in <module>"
    assert f"hvdrun: rank 1 on node2 has stopped at {place}" in user.text
    user.enter("rate = 0.5")
    user.enter("c")
    assert "[1]<stdout>:rate 0.5" in user.finish()
    remote.wait_until_idle()


@each_python
def test_pdbs_commands_work(local, python):
    body = """
        def double(x):
            return 2 * x
        print("before")
        breakpoint()
        total = 0
        for i in range(3):
            total += double(i)
        breakpoint()
        print("total", total)
    """
    user = debug(local, body, "-np", 1, python=python)
    assert user.ask("print('é', 6 * 7)") == "é 42"
    assert user.text.index("<stdout>:before") < user.text.index("has stopped")
    assert "NameError" in user.ask("nothing")
    assert "cannot be restarted" in user.ask("restart")
    assert "_hvdrun_hook" not in user.ask("where")
    assert user.ask("breakpoint()") == ""
    user.ask("b double, x == 2")
    assert "-> return 2 * x" in user.ask("c")
    assert user.ask("p x") == "2"
    assert "--Return--" in user.ask("s")
    user.enter("interact")
    user.wait_for(r">>>\Z")
    user.type("x + 40\r")
    user.wait_for(r"^42\n.*>>>\Z")
    user.type("\x04")
    user.ask("c")
    assert user.ask("p total") == "6"
    user.enter("c")
    assert "total 6" in user.finish()


@each_python
def test_set_trace_and_post_mortem_work_alike(local, python):
    body = """
        import pdb
        def fail(secret):
            raise ValueError
        if rank == 1:
            pdb.set_trace(header="look here")
            try:
                fail(17)
            except ValueError:
                pdb.post_mortem()
    """
    user = debug(local, body, python=python)
    user.enter("c", rank=1)
    user.wait_for(rf"train\.py:{line_of(local, 'raise')} in fail")
    assert user.ask("p secret") == "17"
    user.enter("c")
    assert "look here" in user.finish()


def test_ranks_take_turns_and_a_step_keeps_the_turn(local):
    user = debug(local, ALL_STOP, "-np", 3)
    first = user.rank()
    others = sorted({0, 1, 2} - {first})
    user.wait_for(rf"aiting for a turn: ranks {others[0]}(, |-){others[1]}")
    assert "-> second = 2" in user.ask("n", first)
    assert user.ask("p rank", first) == str(first)
    assert "rank 7 is not waiting" in user.ask("switch 7", first)
    user.enter(f"switch {others[1]}")
    for rank in (others[1], others[0], first):
        assert user.ask("p rank", rank).startswith(str(rank))
        user.enter("c")
    assert user.finish().count("<stdout>:done") == 3


def test_a_step_that_waits_for_a_stopped_rank_passes_the_turn_on(local):
    body = """
        if rank == 1:
            wait_for("go")
        breakpoint()
        wait_for("sent") if rank == 0 else open("sent", "w").close()
        print("done")
    """
    user = debug(local, body)
    user.rank()
    (local.folder / "go").touch()
    user.wait_for("waiting for a turn: rank 1")
    user.enter("n", rank=0)
    user.wait_for("rank 0 on localhost is still running")
    user.enter("c", rank=1)
    user.enter("c", rank=0)
    assert user.finish().count("<stdout>:done") == 2


@each_python
def test_threads_and_children_take_turns_too(local, python):
    body = """
        import threading
        def work(name):
            breakpoint()
            return name
        if os.fork() == 0:
            work("child")
            os._exit(0)
        threads = [threading.Thread(target=work, args=[n], name=n) for n in ("left", "right")]
        for thread in threads:
            thread.start()
        os.wait()
    """
    user = debug(local, body, "-np", 1, python=python)
    names = []
    for _ in range(3):
        names += re.findall(r"'(\w+)'", user.ask("p name", rank=0))
        user.enter("c")
    assert sorted(names) == ["child", "left", "right"]
    assert "rank 0 on localhost (thread left) has stopped" in user.finish()


@each_python
@pytest.mark.parametrize("keys", ["q\r", "\x04"])
def test_quitting_ends_the_job_without_a_restart(local, keys, python):
    body = """
        import subprocess
        subprocess.Popen(["sleep", "1000"])
        try:
            breakpoint()
            print("ran on")
        except Exception:
            print("ran on")
    """
    user = debug(local, body, "-np", 2, "--max-restarts", 3, python=python)
    rank = user.rank()
    user.type(keys)
    text = user.finish(1)
    assert text.endswith(f"hvdrun: stopped by quitting the debugger of rank {rank} on localhost")
    assert "<stdout>:ran on" not in text
    assert "restart" not in text
    local.wait_until_idle()


def test_the_users_own_pythonbreakpoint_is_respected(local):
    write_script(local, RANK_1_STOPS)
    (local.folder / "mine.py").write_text(
        "import sys\ndef stop(): print('mine in', sys._getframe(1).f_code.co_name)"
    )
    for value, expected in (("0", ""), ("mine.stop", "[1]<stdout>:mine in <module>\n")):
        job = local.run("-np", 2, "python", "train.py", env={"PYTHONBREAKPOINT": value})
        assert (job.stdout, job.stderr) == (expected + "[1]<stdout>:rate 0.1\n", "")


def test_with_breakpoints_turned_off_no_rank_waits_for_a_terminal(local):
    body = """
        import pdb
        try:
            1 / 0
        except ZeroDivisionError:
            pdb.post_mortem()
        print("went on")
        """
    write_script(local, body)
    job = local.run("-np", 2, "python", "train.py", env={"PYTHONBREAKPOINT": "0"})
    assert job.stdout.count("went on") == 2


def test_a_program_without_breakpoints_loads_no_debugger(local):
    write_script(local, "print([m for m in sys.modules if m == 'pdb' or '.debug.' in m])")
    assert local.run("-np", 1, "python", "train.py").stdout == "[0]<stdout>:[]\n"


def test_the_debuggers_keys_never_reach_rank_0(local):
    body = """
        if rank == 0:
            print("read", repr(input()))
        else:
            breakpoint()
            print("resumed")
    """
    user = debug(local, body)
    assert user.ask("p 1 + 1") == "2"
    user.type("c\rp 'left over'\r")
    user.wait_for("<stdout>:resumed")
    user.wait_until(user.is_in_line_mode, "the terminal to be given back")
    user.type("for rank 0\r")
    assert "[0]<stdout>:read 'for rank 0'" in user.finish()


def test_commands_that_are_typed_ahead_reach_the_next_breakpoints(local):
    user = debug(local, "for i in range(3):\n    breakpoint()\n    pass", "-np", 1)
    user.rank()
    user.type("p i + 10\rn\rp i + 20\r")
    user.wait_for(r"^10$(.|\n)*^20$")
    user.enter("q")
    user.finish(1)


def test_piped_input_stays_rank_0s(local):
    write_script(local, "breakpoint()\nprint(sys.stdin.read().split())")
    user = Prompt(local, ["sh", "-c", "seq 3 | hvdrun -np 1 python train.py"])
    user.enter("c")
    assert "[0]<stdout>:['1', '2', '3']" in user.finish()


def test_the_prompt_reaches_the_terminal_when_the_output_is_piped(local):
    write_script(local, RANK_1_STOPS)
    user = Prompt(local, ["sh", "-c", "hvdrun -np 2 python train.py 2>&1 | cat >log"])
    assert user.ask("p rate") == "0.1"
    user.enter("c")
    user.finish()
    assert (local.folder / "log").read_text() == "[1]<stdout>:rate 0.1\n"


def test_a_terminal_that_is_not_the_controlling_one_gets_the_prompt(local):
    write_script(local, RANK_1_STOPS)
    user = Prompt(local, ["setsid", "--wait", "hvdrun", "-np", 2, "python", "train.py"])
    user.enter("c", rank=1)
    assert "rate 0.1" in user.finish()


@pytest.mark.full
def test_a_breakpoint_in_a_data_loaders_worker(local):
    body = """
        import torch
        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 1
            def __getitem__(self, index):
                breakpoint()
                return torch.ones(1)

        for batch in torch.utils.data.DataLoader(Data(), num_workers=1):
            print("result", batch.item())
    """
    user = debug(local, body, "-np", 1)
    assert user.ask("p index") == "0"
    user.enter("c")
    assert "result 1.0" in user.finish()


def test_a_dumb_terminal_gets_a_prompt_without_control_codes(local):
    user = debug(local, RANK_1_STOPS, env={"TERM": "dumb"})
    assert user.ask("p rate") == "0.1"
    user.type("\x04")
    user.finish(1)
    assert b"\x1b" not in user.raw


def test_a_line_can_be_edited_while_other_ranks_write(local):
    body = """
        if rank == 0:
            wait_for("go")
            print("news")
        else:
            breakpoint()
            pass
    """
    user = debug(local, body, columns=40)
    user.rank()
    user.type("p 12 +")
    user.wait_for(r"p 12 \+\Z")
    (local.folder / "go").touch()
    user.wait_for(r"^\[0\]<stdout>:news\n\[1\] \(Pdb\) p 12 \+\Z")
    user.type(" 9\x7f3\r")
    user.wait_for(r"^15\n.*\(Pdb\)\Z")
    user.type("\x1b[A\x1b[D\x1b[D\x1b[D\x1b[D0\r")
    user.wait_for(r"p 120 \+ 3\n123\n.*\(Pdb\)\Z")
    user.type("p len('" + "字" * 50 + "')\r")
    user.wait_for(r"^50$")
    user.enter("c")
    user.finish()


@each_python
def test_ctrl_c_clears_the_line_or_interrupts_the_command(local, python):
    user = debug(local, RANK_1_STOPS, python=python)
    user.rank()
    user.type("half a line")
    user.wait_for(r"half a line\Z")
    user.type("\x03")
    user.wait_for("q ends the job")
    user.enter("!print('asleep'); time.sleep(1000)")
    user.wait_for("^asleep$")
    user.type("\x03")
    user.wait_for("KeyboardInterrupt")
    user.enter("c")
    assert "rate 0.1" in user.finish()


def test_ctrl_c_twice_ends_the_job(local):
    user = debug(local, RANK_1_STOPS)
    user.rank()

    def press():
        user.type("\x03")
        return user.is_in_line_mode()

    wait_until(press, "the prompt to end")
    text = user.finish(130)
    assert "stopped by SIGINT" in text
    assert "<stdout>:rate" not in text
    local.wait_until_idle()


def test_an_endless_command_is_cut_short(local):
    user = debug(local, RANK_1_STOPS)
    user.enter("!print('\\0' * 1_100_000); print('more')")
    user.wait_for("output is left out")
    assert user.ask("p rate") == "0.1"
    user.enter("c")
    assert "\nmore" not in user.finish()


def test_the_failure_of_another_rank_ends_the_prompt_and_the_restart_gets_a_new_one(local):
    body = """
        restarts = int(os.environ["HVDRUN_RESTART_COUNT"])
        if rank == 1:
            breakpoint()
            print("ran on", restarts)
        elif restarts == 0:
            wait_for("go")
            sys.exit(3)
    """
    user = debug(local, body, "-np", 2, "--max-restarts", 1, "--standby")
    user.rank()
    (local.folder / "go").touch()
    user.wait_for("restart 1 of 1")
    assert user.ask("p restarts") == "1"
    user.enter("c")
    assert re.findall(r"<stdout>:ran on (.)", user.finish()) == ["1"]


def test_a_job_in_the_background_says_so_and_prompts_in_the_foreground(local):
    write_script(local, RANK_1_STOPS)
    script = "set -m; hvdrun -np 2 python train.py & read -r; fg; echo suspended; read -r; fg"
    user = Prompt(local, ["bash", "-c", script])
    user.wait_for(r"hvdrun attach \S+")
    user.type("\r")
    assert user.ask("p rate") == "0.1"
    user.type("\x1a")
    user.wait_for("^suspended$")
    assert user.is_in_line_mode()
    user.type("\r")
    assert user.ask("p rate * 2") == "0.2"
    user.enter("c")
    assert "rate 0.1" in user.finish()


def test_with_no_terminal_it_says_how_to_attach_and_sigterm_lets_the_rank_save(local):
    body = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: open("told", "w").close())
        if rank == 1:
            breakpoint()
            wait_for("told")
            print("saved")
    """
    write_script(local, body)
    job = local.start("-np", 2, "python", "train.py", stdin=subprocess.PIPE)
    job.process.stdin.write(b"c\n")
    job.process.stdin.close()
    job.wait_for("hvdrun attach ")
    assert "rank 1 on localhost has stopped at " in job.stderr
    assert job.stdout == ""
    assert job.signal(signal.SIGTERM).finish(143).stdout == "[1]<stdout>:saved\n"
    local.wait_until_idle()


@pytest.mark.full
def test_with_no_terminal_it_keeps_saying_so(local):
    write_script(local, ALL_STOP)
    job = local.start("-np", 1, "python", "train.py").wait_for("hvdrun attach ", count=2)
    job.signal(signal.SIGTERM).finish(143)


def test_a_killed_launcher_leaves_no_stopped_rank(local):
    write_script(local, ALL_STOP)
    local.start("-np", 2, "python", "train.py").wait_for("hvdrun attach ").signal(signal.SIGKILL)
    local.wait_until_idle()


@pytest.mark.cluster
def test_a_rank_that_mpirun_has_started_gets_a_prompt(remote):
    user = debug(remote, RANK_1_STOPS, "--mpi", *remote.two)
    assert user.ask("p rate", rank=1) == "0.1"
    user.enter("q")
    user.finish(1)
    remote.wait_until_idle()
