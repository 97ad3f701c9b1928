"""Jobs and viewers whose terminal gets Ctrl-C, or is closed."""

import os
import pty
import re
import select
import signal

from tests.record.records import WAIT, WAITING
from tests.support.cluster_host import wait_until
from tests.support.launches import DEADLINE, Launch, shell


class Window:
    """Runs a command on a new controlling terminal, which the test can close as a user does."""

    def __init__(self, jobs, *argv):
        self.fd, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.launch = Launch(jobs.site, ["setsid", "--ctty", *argv], **streams)
        os.close(theirs)
        self.screen = ""

    def wait_for(self, pattern):
        while not (found := re.search(pattern, self.screen)):
            assert select.select([self.fd], [], [], DEADLINE)[0], self.screen
            self.screen += os.read(self.fd, 65536).decode()
        return found

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def close(self):
        os.close(self.fd)
        return self.launch.process.wait(DEADLINE)


def test_a_detached_job_outlives_the_shell_and_its_terminal(jobs):
    window = Window(jobs, "bash", "--norc", "-i")
    window.type(f"hvdrun --detach -np 1 sh -c 'echo one; {WAIT}; echo two' && hvdrun attach\n")
    job = window.wait_for(r"`hvdrun attach (\w+)` follows it")[1]
    window.wait_for(r"<stdout>:\S*one")
    window.close()
    jobs.release()
    assert jobs.run("attach", job).stdout == "[0]<stdout>:one\n[0]<stdout>:two\n"
    jobs.site.wait_until_idle()


def test_an_ordinary_job_ends_with_its_terminal_and_leaves_a_log(jobs):
    script = "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.02; done"
    window = Window(jobs, "hvdrun", "-np", 1, *shell(script))
    window.wait_for("ready")
    assert window.close() == 128 + signal.SIGHUP
    log = jobs.run("logs")
    assert log.stdout == "[0]<stdout>:ready\n[0]<stdout>:saved\n"
    assert log.headline() == "stopped by SIGHUP"


def test_ctrl_c_leaves_attach_and_not_the_job(jobs):
    job = jobs.detach("-np", 1, *shell(f"seq 1500; printf 'no newline'; {WAIT}"))
    jobs.await_log(job, "no newline")
    window = Window(jobs, "hvdrun", "attach")
    window.wait_for("no newline")
    assert window.screen.startswith("hvdrun: leaving out 500 earlier lines")
    assert re.findall(r"\x1b\[0m(\d+)\r\n", window.screen) == list(map(str, range(501, 1501)))
    window.type("\x03")
    window.wait_for(f"\r\nhvdrun: left the job as it is; `hvdrun stop {job}` ends it")
    window.launch.finish(130)
    window.close()
    jobs.release()
    jobs.run("attach", job)


def test_ctrl_c_during_the_start_ends_it(jobs):
    check = ["--health-check", "touch checking; sleep 900"]
    window = Window(jobs, "hvdrun", "--detach", "--verbose", "-np", 1, *check, *WAITING)
    wait_until((jobs.folder / "checking").exists, "the health check")
    window.type("\x03")
    window.wait_for("stopped by SIGINT before any rank had started")
    window.launch.finish(130)
    window.close()
    jobs.site.wait_until_idle()
