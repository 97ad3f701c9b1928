"""The selector, the order and the time limits of scripts/test-gpu, with parts that need no GPU."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu.part_runner import (
    FAILED,
    NOT_RUN,
    PASSED,
    NotRun,
    Part,
    next_part,
    run_parts,
    select,
)
from tests.support.jobs import ROOT, job_env


def part(name, script="true", seconds=60, **options):
    def run(attempt):
        return attempt.run(["sh", "-c", script]).stdout.strip()

    return Part(name, "", run, seconds, **options)


def run(folder, *parts, budget=600, cores=1):
    log = io.StringIO()
    return run_parts(parts, folder, log, budget=budget, cores=cores), log.getvalue()


def is_running(pid_file):
    try:
        return bool(Path("/proc", pid_file.read_text().strip(), "cmdline").read_bytes())
    except OSError:
        return False


def test_chosen_parts_keep_their_order():
    parts = [part("first"), part("jax-host"), part("step"), part("jax-single")]
    chosen = select(parts, ["jax-*", "first", "jax-host"])
    assert [each.name for each in chosen] == ["first", "jax-host", "jax-single"]
    assert select(parts, []) == parts


def test_the_command_lists_its_parts_and_refuses_an_unknown_one(clean_env):
    def command(*words):
        argv = [sys.executable, ROOT / "tests" / "gpu" / "on_hardware.py", *words]
        return subprocess.run(argv, env=job_env(clean_env), capture_output=True, text=True)

    names = [line.split()[0] for line in command("--list").stdout.splitlines()]
    assert names[:4] == ["first", "torch-library", "killed-peer", "elastic"]
    refused = command("first", "setp")
    assert refused.returncode == 2
    assert "no part is called 'setp'; there are: first, " in refused.stderr


def test_parts_share_the_cores_unless_they_measure_or_fill_the_gpu():
    small, large = part("small"), part("large", cores=3)
    timed, greedy = part("timed", alone=True), part("greedy", fills_gpu=True)
    assert next_part([large, small], [], 2) is large
    assert next_part([large, small], [small], 4) is large
    assert next_part([large, small], [small], 3) is small
    assert next_part([greedy, small], [greedy], 4) is small
    assert next_part([timed, small], [small], 4) is None
    assert next_part([small], [timed], 4) is None


def test_parts_that_fit_run_at_the_same_time(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    parts = part("reads", f"cat {pipe}"), part("writes", f"echo hello > {pipe}")
    results, _ = run(tmp_path, *parts, cores=2)
    assert results[0].account == "hello"


def test_a_result_is_printed_while_later_parts_still_run(tmp_path, capsys):
    seen = Part("later", "", lambda _: capsys.readouterr().out, 60)
    results, _ = run(tmp_path, part("early", "echo fine"), seen)
    assert results[1].account.split()[:2] == [PASSED, "early"]


def test_failures_and_reasons_are_told_and_the_rest_goes_on(tmp_path, capsys):
    def absent(_attempt):
        raise NotRun("there is no JAX")

    parts = [part("bad", "echo the cause; exit 3"), Part("absent", "", absent, 60)]
    results, log = run(tmp_path, *parts, Part("bug", "", lambda _: {}["key"], 60), part("good"))
    assert [(result.verdict, result.account) for result in results] == [
        (FAILED, "exit status 3"),
        (NOT_RUN, "there is no JAX"),
        (FAILED, "KeyError('key')"),
        (PASSED, ""),
    ]
    assert "    the cause\n" in capsys.readouterr().out
    assert "the cause" in log


def test_a_part_that_hangs_is_ended_with_all_that_it_started(tmp_path):
    pid = tmp_path / "pid"
    stubborn = f"trap '' TERM; setsid sleep 600 & echo $! > {pid}; wait"
    # The second part would still get over half of its limit if the first had taken no time.
    results, _ = run(tmp_path, part("hangs", stubborn, 1), part("late", seconds=20), budget=10.5)
    assert (results[0].verdict, results[0].account) == (FAILED, "stopped at its limit of 1 s")
    assert not is_running(pid)
    assert results[1].verdict == NOT_RUN
    assert "of the budget were left" in results[1].account


def test_the_budget_shortens_a_limit(tmp_path):
    (result,), _ = run(tmp_path, part("hangs", "exec sleep 600", 3), budget=2.4)
    assert result.account == "stopped at its limit of 2 s"


@pytest.mark.full
def test_a_process_that_outlives_its_part_fails_it(tmp_path):
    pid = tmp_path / "pid"
    (result,), _ = run(tmp_path, part("leaves", f"setsid sleep 600 & echo $! > {pid}"))
    assert (result.verdict, result.account) == (FAILED, "it left 1 process(es) behind")
    assert not is_running(pid)
