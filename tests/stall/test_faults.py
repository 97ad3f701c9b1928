"""Faults and long pauses, planted in a PyTorch script that knows nothing of hvdrun.

STALL_TEST_PYTHON names another Python, to try another version of PyTorch. With pytest's -s, each
test prints how long after the fault the launcher spoke.
"""

import os
import re
import time
from pathlib import Path

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import DEADLINE, ClusterSite

pytestmark = pytest.mark.cluster
full = pytest.mark.full

SCRIPT = Path(__file__).with_name("train.py")
PYTHON = os.environ.get("STALL_TEST_PYTHON", "python")
WARNING = 3
KINDS = ["ddp", "fsdp"]


def line(marker):
    """A pattern for the place in the script that has this marker."""
    lines = SCRIPT.read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"# line: {marker}"))
    return rf"train\.py:{number}\b"


class Job:
    """It has reached its planted fault or pause."""

    def __init__(self, site, kind, name, *flags, hosts="node1,node2", seconds=0):
        self.site, self.title = site, f"{kind} {name}"
        flags = ["-H", hosts, "--stall-check-warning-time-seconds", WARNING, *flags]
        self.launch = site.start(
            *flags, PYTHON, SCRIPT, kind, name, seconds, env={"OMP_NUM_THREADS": "1"}
        )
        self._wait_until((site.folder / "planted").exists, "the fault")
        self.planted_at = time.monotonic()

    def _wait_until(self, condition, what):
        def holds():
            ended = self.launch.process.poll() is not None
            result = condition()
            assert result or not ended, f"it ended without {what}:\n{self.launch.stderr}"
            return result

        try:
            return wait_until(holds, what, DEADLINE)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.launch.stderr}") from None

    def messages(self):
        """The launcher's own, each with its indented lines."""
        return re.findall(r"(?m)^hvdrun: .*\n(?: .*\n)*", self.launch.stderr)

    def report(self, pattern):
        """Waits for a message that has the pattern."""
        found = self._wait_until(
            lambda: [text for text in self.messages() if re.search(pattern, text)], repr(pattern)
        )
        print(f"\n{self.title}: after {time.monotonic() - self.planted_at:.1f} s\n{found[0]}")
        return found[0]


@pytest.fixture
def site(cluster):
    return ClusterSite(cluster)


# For each fault, what one line of the report says after the name of the rank and its host. A
# collective that differs hangs or crashes Gloo, depending on the sizes, so both wordings are right.
FAULTS = {
    "skipped": f"(waits in .*,|was) at .*{line('step')}",
    "wrong_order": f"waits in broadcast.*{line('wrong_order')}",
    "wrong_shape": f"(waits in .*,|was) at .*{line('wrong_shape')}",
    "stuck_loader": f"is stuck in the data loader, at .*{line('stuck_loader')}",
    "held_gil": f"holds the GIL, at .*{line('held_gil')}",
    "sigstop": f"is stopped, .*{line('sigstop')}",
    "slow": f"was most often at .*{line('slow')}",
    "never_arrives": f"has not called init_process_group, .*{line('never_arrives')}",
    "early_exit": "exited with code 0 while other ranks still needed it",
}
SLICE = [("fsdp", "wrong_order")]


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        pytest.param(kind, fault, marks=[] if (kind, fault) in SLICE else [full])
        for kind in KINDS
        for fault in FAULTS
    ],
)
def test_a_fault_is_named_by_rank_host_and_line(site, kind, fault):
    report = Job(site, kind, fault).report(f"rank 1 on node2 {FAULTS[fault]}")
    if "first differ" in report or fault not in ("skipped", "wrong_order", "wrong_shape"):
        assert "rank 1 on node2" in report.splitlines()[0]
    if fault == "stuck_loader":
        assert re.search(f"of rank 1 on node2 is at .*{line('stuck_worker')}", report)


@pytest.mark.parametrize("kind", ["ddp", pytest.param("fsdp", marks=full)])
def test_a_link_that_is_cut_between_two_workers_is_named_until_it_is_mended(site, kind):
    job = Job(site, kind, "cut_link")
    site["node1"].ignore(site["node2"])
    job.report(r"the link between node\d and node\d is silent(?s:.*)gets no answer from node")
    site["node1"].ignore()
    job.report("the job is moving again")


@full
@pytest.mark.parametrize("kind", KINDS)
def test_a_host_that_is_cut_off_is_named_before_it_is_given_up(site, kind):
    job = Job(site, kind, "cut_link", "--host-timeout", 100)
    site["node2"].cut()
    job.report("rank 1 on node2 cannot be inspected: the host does not answer")


@full
def test_the_odd_one_of_four_ranks_comes_first(site):
    report = Job(site, "ddp", "wrong_order", hosts="node1:2,node2:2").report("waits in broadcast")
    assert report.splitlines()[1].startswith("  rank 3 on node2 waits in broadcast")
    assert "\n  ranks 0-2 on node1, node2 wait in all_reduce" in report


@full
@pytest.mark.parametrize(
    ("hosts", "who"), [("node1", "rank 0 on node1 is"), ("node1,node2", "ranks 0-1 on .* are")]
)
def test_a_job_is_reported_if_all_its_ranks_are_stuck_in_their_loaders(site, hosts, who):
    Job(site, "ddp", "all_loaders", hosts=hosts).report(f"{who} stuck in the data loader")


@full
def test_a_hang_at_exit_names_the_thread(site):
    job = Job(site, "ddp", "hangs_at_exit")
    job.report(f"thread uploader of rank 1 on node2 is at .*{line('never_arrives')}")


@full
def test_a_rank_that_spins_gets_a_calm_note(site):
    job = Job(site, "ddp", "spins")
    job.report("note: for .* rank 1 on node2 keeps other ranks waiting")
    assert not any("warning" in text for text in job.messages())


@full
def test_a_job_that_moves_again_says_so_and_succeeds(site):
    job = Job(site, "ddp", "sleeps")
    job.report("rank 1 on node2 is idle")
    (site.folder / "go_on").touch()
    job.report("the job is moving again")
    (site.folder / "finish").touch()
    job.launch.finish()


@full
def test_the_shutdown_time_ends_a_hang_and_the_job_restarts(site):
    flags = ["--stall-check-shutdown-time-seconds", 2 * WARNING, "--max-restarts", 1]
    job = Job(site, "ddp", "sleeps", *flags)
    job.report("the job was ended after .* without progress: rank 1 on node2")
    for name in ("go_on", "finish"):
        (site.folder / name).touch()
    assert job.launch.finish().stdout.count("done") == 2


@full
def test_a_certain_deadlock_ends_the_job_by_default(site):
    job = Job(site, "ddp", "wrong_order")
    if "first differ" not in job.report("waits in broadcast"):
        pytest.skip("this PyTorch has no Flight Recorder for Gloo")
    job.report("the job was ended after .* in a deadlock")
    job.launch.finish(1)


@full
def test_collectives_that_differ_and_yet_complete_fail_the_job(site):
    """It needs a PyTorch whose Gloo has a Flight Recorder."""
    job = Job(site, "ddp", "short_broadcast")
    job.report(r"the ranks differed at(?s:.*)rank 1 on node2 called broadcast \(Float \[9\]\)")
    job.launch.finish(1)


@full
@pytest.mark.parametrize("flag", ["--no-stall-check", "--stall-check-warning-time-seconds=0"])
def test_the_flags_turn_the_reports_off(site, flag):
    job = Job(site, "ddp", "naps", flag, seconds=4 * WARNING)
    job.launch.finish()
    assert job.messages() == []


@pytest.mark.parametrize(
    ("kind", "pause"),
    [
        pytest.param(kind, pause, marks=[] if (kind, pause) == ("ddp", "checkpoint") else [full])
        for kind in KINDS
        for pause in ("checkpoint", "evaluation", "compile", "child")
    ],
)
def test_work_on_one_rank_raises_no_alarm(site, kind, pause, pytestconfig):
    warning_times = 5 if pytestconfig.getoption("--full") else 2
    job = Job(site, kind, pause, seconds=warning_times * WARNING)
    at_start = len(job.messages())
    assert job.launch.finish().stdout.count("done") == 2
    assert job.messages()[at_start:] == []


@full
def test_a_loop_of_receives_from_a_slow_sender_is_no_stall(site):
    job = Job(site, "ddp", "transfers", seconds=5 * WARNING)
    at_start = len(job.messages())
    assert job.launch.finish().stdout.count("done") == 2
    for text in job.messages()[at_start:]:
        assert text.startswith("hvdrun: note: rank 0 on node1 is slow")
