"""Signals reach the ranks, and however a job ends, nothing of it is left."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import by_rank, python, shell

# A daemon in a session of its own, with no parent, no variables and no regard for SIGTERM.
DAEMON = """
mkfifo up$RANK.$$
(setsid env -i sh -c 'trap "" TERM INT; echo >"$0"; exec sleep 1000' up$RANK.$$ <&- >&- 2>&- &)
read -r _ <up$RANK.$$
echo ready
"""
QUICK = ("--grace-time", 0.2)

LISTENER = python("""
import signal, sys
numbers = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
while True:
    name = signal.Signals(signal.sigwait(numbers)).name
    print(name, flush=True)
    if "USR" not in name:
        sys.exit(0)
""")


def start_with_daemons(site, *flags):
    job = site.start(*site.two, *QUICK, *flags, *shell(DAEMON + "sleep 1000"))
    return job.wait_for("ready", 2)


@pytest.mark.parametrize("last", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_signals_reach_every_rank(site, last):
    job = site.start(*site.two, "--grace-time", 100, *LISTENER).wait_for("ready", 2)
    job.signal(signal.SIGUSR1).wait_for("SIGUSR1", 2).signal(signal.SIGUSR2).wait_for("SIGUSR2", 2)
    job.signal(last).finish(128 + last)
    assert by_rank(job.stdout) == {r: ["ready", "SIGUSR1", "SIGUSR2", last.name] for r in (0, 1)}
    assert job.stderr == f"hvdrun: stopped by {last.name}\n"


def test_ranks_start_with_default_signals_and_no_stray_descriptors(site):
    script = shell("grep '^Sig[BI]' /proc/self/status; ls /proc/$$/fd")
    job = site.run(*site.two, *script, prefix=["nohup"])
    zero = "0" * 16
    assert by_rank(job.stdout)[1] == [f"SigBlk:\t{zero}", f"SigIgn:\t{zero}", "0", "1", "2"]


def test_a_hangup_ends_the_job_except_under_nohup(local):
    job = local.start("-np", 1, *LISTENER).wait_for("ready").signal(signal.SIGHUP).finish(129)
    assert "SIGTERM" in job.stdout
    job = local.start("-np", 1, *LISTENER, prefix=["nohup"]).wait_for("ready")
    job.signal(signal.SIGHUP).signal(signal.SIGUSR1).wait_for("SIGUSR1")
    job.signal(signal.SIGINT).finish(130)


def test_a_rank_has_the_grace_time_and_no_more(local):
    script = shell("trap 'sleep 0.2; echo saved' TERM; echo ready; while :; do sleep 1; done")
    job = local.start("-np", 1, "--grace-time", 2, *script).wait_for("ready")
    start = time.monotonic()
    assert "saved" in job.signal(signal.SIGTERM).finish(143).stdout
    assert time.monotonic() - start >= 2
    assert "stopped by SIGTERM\n  Killed rank 0, still running; --grace-time" in job.stderr


def test_a_second_ctrl_c_cuts_the_grace_time_short(local):
    script = shell("trap 'sleep 0.3; echo busy' INT; echo ready; while :; do sleep 1; done")
    job = local.start("-np", 1, "--grace-time", 1000, *script).wait_for("ready")
    job.signal(signal.SIGINT).wait_for("busy").signal(signal.SIGINT).finish(130)
    assert local.processes() == []


@pytest.mark.parametrize("status", [0, 3])
def test_daemons_are_gone_when_the_launcher_returns(site, status):
    site.run(*site.two, *QUICK, *shell(f"{DAEMON} exit {status}"), status=status)
    assert site.named("sleep") == []
    site.wait_until_idle()


def test_a_process_that_keeps_forking_is_caught(local):
    (local.folder / "hop").write_text("trap '' TERM; [ -e hop ] && sleep 0.01 && setsid sh hop &")
    try:
        local.run("-np", 2, *QUICK, "sh", "hop")
        time.sleep(0.1)
        assert local.processes() == []
    finally:
        (local.folder / "hop").unlink()


def test_sigkill_of_the_launcher_leaves_nothing_and_spares_another_job(site):
    other = site.start(*site.two, *LISTENER).wait_for("ready", 2)
    before = {process.pid for process in site.processes()}
    start_with_daemons(site).signal(signal.SIGKILL).finish(-9)
    wait_until(lambda: {p.pid for p in site.processes()} == before, "just the other job to be left")
    other.signal(signal.SIGUSR1).wait_for("SIGUSR1", 2)


@pytest.mark.parametrize(
    ("victim", "number", "reason"),
    [
        ("hvdrun-agent", signal.SIGKILL, "its agent was killed by SIGKILL"),
        ("hvdrun-agent", signal.SIGTERM, "its agent got SIGTERM"),
        ("hvdrun-agent", signal.SIGHUP, "its agent got SIGHUP"),
        ("rank-keeper", signal.SIGKILL, ""),
    ],
)
def test_killing_an_agent_fails_the_job_and_leaves_nothing(site, victim, number, reason):
    job = start_with_daemons(site)
    os.kill(site.named(victim)[0].pid, number)
    last_line = job.finish(255).stderr.splitlines()[-1]
    assert last_line.startswith(tuple(f"hvdrun: lost {name} (rank" for name in site.names))
    assert last_line.endswith(reason)
    site.wait_until_idle()


def test_killing_everything_named_hvdrun_leaves_nothing(local):
    start_with_daemons(local)
    victims = [process for process in local.processes() if "hvdrun" in process.argv[0]]
    assert len(victims) == 2
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in victims:
            os.kill(process.pid, number)
    local.wait_until_idle()


@pytest.mark.cluster
@pytest.mark.parametrize("timeout", [2, pytest.param(None, marks=pytest.mark.full)])
def test_a_cut_link_ends_the_job_on_both_sides(remote, timeout):
    job = start_with_daemons(remote, *(["--host-timeout", timeout] if timeout else []))
    remote["node2"].cut()
    job.finish(255)
    assert job.stderr == f"hvdrun: lost node2 (rank 1): it has been silent for {timeout or 25} s\n"
    remote.wait_until_idle()


@pytest.mark.cluster
def test_neither_a_busy_rank_nor_a_stuck_reader_makes_a_host_lost(remote):
    script = "[ $RANK = 0 ] && exec seq 1000000; timeout 4 sh -c 'while :; do :; done'; touch done"
    job = remote.start(*remote.two, "--host-timeout", 2, *shell(script), stdout=subprocess.PIPE)
    wait_until((remote.folder / "done").exists, "the busy rank")
    with job.process.stdout as pipe:
        assert pipe.read().count(b"\n") == 1000000
    assert job.finish().stderr == ""


def test_ctrl_z_suspends_the_ranks_for_as_long_as_it_takes(site):
    def stopped(pid):
        return "\nState:\tT" in Path(f"/proc/{pid}/status").read_text()

    job = site.start(*site.two, "--host-timeout", 2, *LISTENER).wait_for("ready", 2)
    ranks = [process.pid for process in site.processes() if process.argv == LISTENER]
    assert len(ranks) == 2
    job.signal(signal.SIGTSTP)
    wait_until(lambda: all(map(stopped, [job.process.pid, *ranks])), "all to stop")
    time.sleep(3 if site.names[0] != "localhost" else 0)
    job.signal(signal.SIGCONT).signal(signal.SIGUSR1).wait_for("SIGUSR1", 2)
    job.signal(signal.SIGTERM).finish(143)
