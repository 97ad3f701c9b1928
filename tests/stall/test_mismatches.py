"""A PyTorch script whose collectives differ and yet complete does not end with status 0.

STALL_TEST_PYTHON names another Python, to try another version of PyTorch.
"""

import os
import re
from pathlib import Path

import pytest

full = pytest.mark.full

PYTHON = os.environ.get("STALL_TEST_PYTHON", "python")
COMMAND = [PYTHON, Path(__file__).with_name("mismatches.py")]
SHORT = "broadcast (Float [5])", "broadcast (Float [9])"


def assert_report(job, position, calls):
    assert re.match(f"the ranks differed at collective {position}, so the job's", job.headline())
    for rank, call in enumerate(calls):
        assert f"    rank {rank} on localhost called {call}" in job.stderr


def test_a_mismatch_in_the_last_call_fails_the_job_without_a_restart(local):
    job = local.run("-np", 2, "--max-restarts", 1, *COMMAND, "init", "other_type", status=1)
    assert_report(job, 1, ["all_reduce (Float [4])", "all_reduce (Int [4])"])
    assert "restart 1" not in job.stderr


@full
@pytest.mark.parametrize(
    ("steps", "position", "calls"),
    [
        ("short_broadcast many destroy", 1, SHORT),
        ("many many short_broadcast many destroy", 3001, SHORT),
        ("short_broadcast destroy exit_at_once", 1, SHORT),
        ("short_broadcast init_again many destroy", 1, SHORT),
        ("many init_again short_broadcast destroy", 1, SHORT),
        ("in_a_destroyed_group destroy", "1 of group 1", SHORT),
        ("short_gather destroy", 1, ["gather (Float [9])", "gather (Float [5])"]),
        ("other_type_coalesced", 1, ["allgather_coalesced (Float", "allgather_coalesced (Int"]),
    ],
)
def test_a_single_mismatch_fails_a_short_job(local, steps, position, calls):
    assert_report(local.run("-np", 2, *COMMAND, "init", *steps.split(), status=1), position, calls)


@full
@pytest.mark.parametrize("warning_time", [3, 1000], ids=["with a sample", "between samples"])
def test_a_single_mismatch_ends_a_job_that_would_go_on(local, warning_time):
    flags = ["-np", 2, "--stall-check-warning-time-seconds", warning_time]
    job = local.run(*flags, *COMMAND, "init", "short_broadcast", "many", "forever", status=1)
    assert_report(job, 1, SHORT)


@full
def test_no_stall_check_turns_the_comparison_off(local):
    job = local.run("-np", 2, "--no-stall-check", *COMMAND, "init", "short_broadcast", "destroy")
    assert "hvdrun:" not in job.stderr


def test_calls_that_may_differ_raise_no_alarm(local):
    assert "differed" not in local.run("-np", 3, *COMMAND, "init", "correct").stderr


@full
def test_worlds_within_ranks_are_not_compared(local):
    local.run("-np", 2, *COMMAND, "own_worlds")


@full
def test_programs_that_follow_each_other_in_a_rank_are_kept_apart(local):
    """Rank 0 leaves a record only of the first program, and rank 1 only of the second."""
    script = (
        "import os, sys, torch, torch.distributed as dist; turn = int(sys.argv[1]);"
        "dist.init_process_group('gloo'); dist.all_reduce(torch.ones(turn + 1)); dist.barrier();"
        "turn == dist.get_rank() or os._exit(0); dist.destroy_process_group()"
    )
    local.run("-np", 2, "sh", "-c", '"$0" -c "$1" 0 && "$0" -c "$1" 1', PYTHON, script)
