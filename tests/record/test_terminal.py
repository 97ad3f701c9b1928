"""Jobs and viewers whose terminal gets Ctrl-C, or is closed."""

import re
import signal

from tests.record.records import WAIT, WAITING
from tests.support.cluster_host import wait_until
from tests.support.launches import DEADLINE, shell
from tests.support.terminal import Terminal


def test_a_detached_job_outlives_the_shell_and_its_terminal(jobs):
    terminal = Terminal(jobs.site, ["bash", "--norc", "-i"])
    terminal.type(f"hvdrun --detach -np 1 sh -c 'echo one; {WAIT}; echo two' && hvdrun attach\n")
    job = terminal.wait_for(r"`hvdrun attach (\w+)` follows it")[1]
    terminal.wait_for("<stdout>:one")
    terminal.hang_up()
    terminal.launch.process.wait(DEADLINE)
    jobs.release()
    assert jobs.run("attach", job).stdout == "[0]<stdout>:one\n[0]<stdout>:two\n"
    jobs.site.wait_until_idle()


def test_an_ordinary_job_ends_with_its_terminal_and_leaves_a_log(jobs):
    script = "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.02; done"
    terminal = Terminal(jobs.site, ["hvdrun", "-np", 1, *shell(script)])
    terminal.wait_for("ready")
    terminal.hang_up()
    assert terminal.launch.process.wait(DEADLINE) == 128 + signal.SIGHUP
    log = jobs.run("logs")
    assert log.stdout == "[0]<stdout>:ready\n[0]<stdout>:saved\n"
    assert log.headline() == "stopped by SIGHUP"


def test_ctrl_c_leaves_attach_and_not_the_job(jobs):
    job = jobs.detach("-np", 1, *shell(f"seq 1500; printf 'no newline'; {WAIT}"))
    jobs.await_log(job, "no newline")
    terminal = Terminal(jobs.site, ["hvdrun", "attach"])
    terminal.wait_for("no newline")
    assert terminal.text.startswith("hvdrun: leaving out 500 earlier lines")
    assert re.findall(r":(\d+)\n", terminal.text) == list(map(str, range(501, 1501)))
    terminal.type("\x03")
    terminal.wait_for(f"^hvdrun: left the job as it is; `hvdrun stop {job}` ends it")
    terminal.finish(130)
    jobs.release()
    jobs.run("attach", job)


def test_ctrl_c_during_the_start_ends_it(jobs):
    check = ["--health-check", "touch checking; sleep 900"]
    terminal = Terminal(jobs.site, ["hvdrun", "--detach", "--verbose", "-np", 1, *check, *WAITING])
    wait_until((jobs.folder / "checking").exists, "the health check")
    terminal.type("\x03")
    terminal.wait_for("stopped by SIGINT before any rank had started")
    terminal.finish(130)
    jobs.site.wait_until_idle()
