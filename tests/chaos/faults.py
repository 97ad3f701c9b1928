"""The faults of a chaos run. Each strikes a running `Job` and checks how that job must end."""

import contextlib
import os
import resource
import signal
import time

from tests.support import delay
from tests.support.cluster_host import wait_until

SILENCE = 4
STALL = ("--stall-check-warning-time-seconds", 3, "--stall-check-shutdown-time-seconds", 5)
FAULTS = {}


def fault(*flags, hosts=2):
    """Registers a fault, with the flags and the number of hosts that its job needs."""

    def register(function):
        FAULTS[function.__name__] = function, flags, hosts
        return function

    return register


@fault()
def kill_rank(job):
    os.kill(job.rank_pid(), signal.SIGKILL)
    job.ends(137, rf"rank {job.rank} on {job.host.name} was killed by SIGKILL")


@fault()
def fail_slowly(job):
    """The rank leaves the job, and exits only after its peers have."""
    job.rank_pid()
    (job.site.folder / f"fail.{job.rank}").touch()
    job.ends(42, rf"rank {job.rank} on {job.host.name} exited with code 42\n")


@fault(*STALL)
def stop_rank(job):
    # Before init there is nothing to tell a stopped rank from one that is loading its data.
    is_training = job.launch.stdout.count("step 1.") == job.size
    os.kill(job.rank_pid(), signal.SIGSTOP)
    name = f"rank {job.rank} on {job.host.name}"
    job.ends(1, f"{name} stalled the job\n", f"{name} is stopped" if is_training else "")


@fault()
def kill_agent(job):
    os.kill(job.agent_pid(), signal.SIGKILL)
    job.loses_host("its agent was killed by SIGKILL")


@fault("--host-timeout", SILENCE)
def stop_agent(job):
    os.kill(job.agent_pid(), signal.SIGSTOP)
    job.loses_host(f"it has been silent for {SILENCE} s")


@fault()
def kill_launcher(job):
    job.launch.signal(signal.SIGKILL).finish(-signal.SIGKILL)
    job.site.cluster.wait_until_idle()  # sshd's sessions too, which may yet start a shell.


@fault("--host-timeout", SILENCE)
def stop_launcher(job):
    job.rank_pid()
    job.launch.signal(signal.SIGSTOP)
    wait_until(lambda: not job.site.processes("node1", "node2"), "the hosts to give up")
    job.launch.signal(signal.SIGCONT)
    job.loses_host(f"heard nothing from the launcher for {SILENCE} s", name=r"node\d")


@fault()
def pause_any(job):
    pid = job.random.choice([job.rank_pid, job.agent_pid, lambda: job.launch.process.pid])()
    os.kill(pid, signal.SIGSTOP)
    time.sleep(job.random.uniform(0, 1))
    os.kill(pid, signal.SIGCONT)
    job.succeeds()


@fault("--host-timeout", SILENCE, "--connect-timeout", SILENCE)
def cut_link(job):
    job.host.cut()
    job.loses_host("silent|timed out|no route to the host|No answer")
    wait_until(lambda: not job.site.processes("launcher"), "the launcher's children to end")
    wait_until(lambda: not job.site.named("rank-keeper"), "the host to give up by itself")
    # Until sshd notices, a login that was cut short waits for the rest of the agent's upload.
    job.host.reconnect()


@fault()
def delay_link(job):
    delay.delay_link(job.site.cluster, job.host, job.random.choice([5, 20, 100]))
    job.succeeds()


@fault()
def interrupt_link(job):
    job.host.cut()
    time.sleep(job.random.uniform(0, 0.8))
    job.host.reconnect()
    job.succeeds()


def _between_later_ranks(job):
    """node2 and node3, with ranks 2 and 3, in either order. Both still reach rank 0."""
    job.rank_pid()  # The launcher has tried the hosts' addresses by now.
    return job.random.sample(job.site.cluster.hosts[1:], 2)


def _ends_over_their_link(job):
    job.ends(1, r"rank [23] on node[23] ", r"(?s)node2.*node3|node3.*node2")


@fault(*STALL, "--env", f"HVDRUN_PEER_TIMEOUT={SILENCE}", hosts=3)
def cut_between_ranks(job):
    one, other = _between_later_ranks(job)
    one.ignore(other)
    _ends_over_their_link(job)


@fault(*STALL, hosts=3)
def reset_between_ranks(job):
    one, other = _between_later_ranks(job)
    one.firewall(f"ip saddr {other.address} meta l4proto tcp reject with tcp reset")
    _ends_over_their_link(job)


@fault(hosts=3)
def interrupt_between_ranks(job):
    one, other = _between_later_ranks(job)
    one.ignore(other)
    job.resume()
    time.sleep(job.random.uniform(0, 0.8))
    one.ignore()
    job.succeeds()


@fault("--output-filename", "/run/logs/job")
def fill_log_disk(job):
    job.resume()
    job.launch.wait_for("step 0.")
    job.pause()
    job.site["launcher"].run("cat /dev/zero >/run/logs/filler")
    job.launch.wait_for("No space left on device")
    job.release()
    job.ends(1, ".*/run/logs/job.*No space left on device")
    assert job.launch.stdout.count("finished") == job.size


@fault()
def use_up_descriptors(job):
    """The job goes on if the process needs no more of them."""
    find = job.random.choice([job.rank_pid, job.agent_pid, lambda: job.launch.process.pid])
    pid = find()
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        limit = len(os.listdir(f"/proc/{pid}/fd")) + job.random.randrange(3)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, limit))
    job.release()
    if job.launch.process.wait(job.DEADLINE) == 0:
        return job.succeeds()
    stderr = job.launch.stderr
    assert "Too many open files" in stderr or "shared object file: Error 24" in stderr, stderr
    if find == job.rank_pid:
        assert job.launch.headline().startswith(f"rank {job.rank} on {job.host.name} "), stderr
