"""The prompt and the progress bars in `hvdrun attach`."""

import contextlib
import os
import re
import signal

import pytest

from tests.debug.prompts import Prompt, debug, write_script
from tests.security.test_other_users import abstract_sockets, attempt
from tests.support.cluster_host import wait_until

RANK_1_STOPS = """
    rate = 0.1
    if rank == 1:
        breakpoint()
        print("rate", rate)
"""
# Says what a viewer says first, and reads until a prompt or the end.
VIEWER = """
import socket, sys
caller = socket.socket(socket.AF_UNIX)
caller.connect("\\0" + sys.argv[1])
received = b""
try:
    caller.sendall(bytes([2, 0, 0, 0, 0, 1]))
    while b"(Pdb)" not in received and (piece := caller.recv(4096)):
        received += piece
except ConnectionError:
    pass
print("prompt" if received else "closed")
"""


@pytest.fixture(autouse=True)
def no_detached_job_stays(local):
    yield
    for process in local.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


def detach(site, body):
    write_script(site, body)
    return site.run("--detach", *site.two, "python", "train.py").stdout.strip()


def attach(site, job):
    return Prompt(site, ["hvdrun", "attach", job])


def wait_for_advice(site, job, count=1):
    def advice():
        return site.run("logs", job).stderr.count(f": hvdrun attach {job}\n") >= count

    wait_until(advice, "the log to say how to attach")


@pytest.mark.cluster
def test_a_detached_job_says_how_to_attach_and_gives_its_prompt_there(remote):
    job = detach(remote, RANK_1_STOPS)
    wait_for_advice(remote, job)
    user = attach(remote, job)
    assert user.ask("p os.uname().nodename", rank=1) == "'node2'"
    user.enter("rate = 0.5")
    user.enter("c")
    assert "[1]<stdout>:rate 0.5" in user.finish()
    remote.wait_until_idle()


@pytest.mark.parametrize(
    "how",
    [
        "hang-up",
        "Ctrl-C",
        "SIGTERM",
        "SIGKILL",
        "SIGTSTP",
        pytest.param("SIGSTOP", marks=pytest.mark.full),
    ],
)
def test_a_viewer_that_goes_leaves_the_rank_stopped_for_the_next(local, how):
    job = detach(local, RANK_1_STOPS)
    wait_for_advice(local, job)
    first = attach(local, job)
    first.ask("rate = 0.5")
    if how == "hang-up":
        first.hang_up()
    elif how == "SIGTERM":
        first.launch.signal(signal.SIGTERM)
        first.finish(-signal.SIGTERM)
    elif how.startswith("SIG"):
        first.launch.signal(signal.Signals[how])
    else:
        wait_until(lambda: first.type("\x03") or first.is_in_line_mode(), "the prompt to end")
    wait_for_advice(local, job, count=2)
    second = attach(local, job)
    assert second.ask("p rate") == "0.5"
    assert '-> print("rate", rate)' in second.text
    second.enter("q")
    assert "stopped by quitting the debugger of rank 1" in second.finish(1)
    first.launch.process.kill()
    local.wait_until_idle()


def test_attach_takes_the_prompt_from_the_launchers_terminal_and_gives_it_back(local):
    first = debug(local, RANK_1_STOPS)
    job = first.ask("print(os.environ['HVDRUN_JOB_ID'])")
    second = attach(local, job)
    second.ask("rate = 0.5")
    first.wait_for("another terminal has the prompt")
    second.hang_up()
    assert first.ask("p rate") == "0.5"
    first.enter("c")
    first.finish()


def test_bars_keep_their_lines_and_a_later_breakpoint_finds_the_viewer(local):
    body = """
        for i in range(10):
            sys.stderr.write(f"\\rstep {i}")
        wait_for("go")
        if rank == 1:
            breakpoint()
    """
    user = attach(local, detach(local, body))
    user.wait_for(r"^\[0\]<stderr>:step 9\n\[1\]<stderr>:step 9\Z")
    (local.folder / "go").touch()
    user.enter("c", rank=1)
    assert re.findall(r"<stderr>:step (\d)", user.finish()) == ["9", "9"]


def test_a_job_without_a_record_still_gives_its_prompt(local):
    write_script(local, RANK_1_STOPS)
    job = local.start(*local.two, "python", "train.py", env={"XDG_STATE_HOME": "/dev/null/none"})
    user = attach(local, re.search(r"attach (\w+)", job.wait_for("hvdrun attach ").stderr)[1])
    assert user.ask("p rate") == "0.1"
    user.enter("c")
    assert "its status is not known" in user.finish(255)
    assert job.finish().stdout == "[1]<stdout>:rate 0.1\n"


@pytest.mark.cluster
def test_another_user_gets_no_prompt(remote):
    write_script(remote, RANK_1_STOPS)
    job = remote.start(*remote.two, "python", "train.py").wait_for("hvdrun attach ")
    launcher = remote["launcher"]
    (name,) = abstract_sockets(launcher, "hvdrun-debug/")
    assert attempt(launcher, VIEWER, name) == "closed"
    assert attempt(launcher, VIEWER, name, user=None) == "prompt"
    job.signal(signal.SIGTERM).finish(143)
