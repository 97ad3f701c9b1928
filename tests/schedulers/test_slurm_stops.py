"""Warnings, scancel, pre-emption and failed nodes under a real Slurm."""

import re
from pathlib import Path

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import by_rank

pytestmark = pytest.mark.cluster

# It notes every signal in a file, since the launcher may be gone. A save lasts until the file
# `release` exists, and then as long as a second SIGTERM could take to come.
SAVER = """
import os, signal, time
log = open(f"signals.{os.environ['HOROVOD_RANK']}", "w", buffering=1)
stopping = []
signal.signal(signal.SIGUSR1, lambda *_: print("warned", file=log))
signal.signal(signal.SIGTERM, lambda *_: stopping.append(print("SIGTERM", file=log)))
print("ready")
while not (stopping and os.path.exists("release")):
    time.sleep(0.05)
time.sleep(1.5)
print("saved", file=log)
"""
ELASTIC = """
import os, time, hvdrun.numpy as hvd
hvd.init()

@hvd.elastic.run
def train(state):
    while hvd.size() > 2 or state.step < 3:
        hvd.barrier()
        time.sleep(0.05)
        state.step += 1
        state.commit()
        if state.step == 3:
            print("ready")
    print("finished on", hvd.size())

train(hvd.elastic.ObjectState(step=0))
"""
RESUMING = """
import os, pathlib, signal, sys, time
checkpoint = pathlib.Path(f"checkpoint.{os.environ['RANK']}")
if checkpoint.exists():
    sys.exit(print("resumed in run", os.environ["SLURM_RESTART_COUNT"]))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(checkpoint.touch()))
print("ready")
time.sleep(1000)
"""

# srun, which would carry the output, may end with the batch script.
UNDER_SRUN = "srun sh -c 'exec hvdrun {} >>output 2>&1'"

both_trackings = pytest.mark.parametrize("slurm", ["linuxproc", "pgid"], indirect=True)


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def start_savers(slurm, nodes, line, released=True):
    for file in [*slurm.folder.glob("signals.*"), slurm.folder / "release"]:
        file.unlink(missing_ok=True)
    if released:
        (slurm.folder / "release").touch()
    (slurm.folder / "saver.py").write_text(SAVER)
    job = slurm.submit(
        f"-N{nodes} --ntasks-per-node=1 --exclusive", line.format("python3 saver.py")
    )
    slurm.wait_for("ready", nodes)
    return job


def signals(slurm):
    return [file.read_text().split() for file in sorted(slurm.folder.glob("signals.*"))]


def headline(output):
    return re.findall(r"(?m)^hvdrun: (.*)$", output)[-1]


def preempt(slurm):
    slurm.command("sbatch -p urgent -N3 --exclusive -o /dev/null --wrap true")


@both_trackings
@pytest.mark.parametrize(
    ("nodes", "line"),
    [(1, "exec hvdrun {}"), (2, UNDER_SRUN), full(3, "exec hvdrun {}")],
)
def test_a_warning_and_scancel_reach_each_rank_once(slurm, nodes, line):
    job = start_savers(slurm, nodes, line)
    slurm.command(f"scancel --signal=USR1 {job}")
    wait_until(lambda: all(signals(slurm)), "the warning")
    slurm.command(f"scancel {job}")
    output = slurm.wait_until_idle()
    assert signals(slurm) == [["warned", "SIGTERM", "saved"]] * nodes, output
    assert headline(output) == "stopped by SIGTERM: the job was cancelled in Slurm"


@both_trackings
def test_ranks_save_when_scancel_takes_the_launcher_with_the_script(slurm):
    job = start_savers(slurm, 1, "hvdrun {}; true")
    slurm.command(f"scancel {job}")
    output = slurm.wait_until_idle()
    assert signals(slurm) == [["SIGTERM", "saved"]], output


@both_trackings
def test_signals_for_the_batch_script_reach_each_rank_once(slurm):
    job = start_savers(slurm, 2, "exec hvdrun {}")
    slurm.command(f"scancel --batch --signal=USR1 {job}")
    wait_until(lambda: all(signals(slurm)), "the warning")
    slurm.command(f"scancel --batch --signal=TERM {job}")
    output = slurm.wait_until_idle()
    assert signals(slurm) == [["warned", "SIGTERM", "saved"]] * 2, output
    assert headline(output) == "stopped by SIGTERM"


@both_trackings
@pytest.mark.parametrize("flags", ["--max-restarts 2", full("--min-np 1 -np 2")])
def test_preemption_lets_ranks_save_and_is_reported(slurm, flags):
    slurm.command("scontrol update PartitionName=all GraceTime=60")
    try:
        start_savers(slurm, 2, f"hvdrun {flags} {{}}; echo status $?")
        preempt(slurm)
        slurm.wait_for("status 143")
    finally:
        slurm.command("scontrol update PartitionName=all GraceTime=3")
    assert signals(slurm) == [["SIGTERM", "saved"]] * 2
    assert headline(slurm.output.read_text()) == "stopped by SIGTERM: Slurm pre-empted the job"


@pytest.mark.full
@both_trackings
def test_ranks_that_run_through_the_grace_time_are_requeued(slurm):
    job = start_savers(slurm, 2, "exec hvdrun {}", released=False)
    preempt(slurm)
    wait_until(lambda: "Restarts=1" in slurm.command(f"scontrol show job {job}"), "a requeue", 120)
    (slurm.folder / "release").touch()
    slurm.wait_for("hvdrun: stopped by SIGTERM: Slurm ")
    assert [lines[-1] for lines in signals(slurm)] == ["saved"] * 2


# At the limit Slurm sends SIGTERM twice, and with linuxproc it sends both to the ranks itself.
@pytest.mark.full
@pytest.mark.parametrize("slurm", ["pgid"], indirect=True)
def test_the_time_limit_is_announced_and_reported(slurm):
    start_savers(slurm, 1, "#SBATCH --time=1 --signal=USR1@45\nexec hvdrun {}")
    output = slurm.wait_until_idle()
    assert signals(slurm) == [["warned", "SIGTERM", "saved"]], output
    assert headline(output) == "stopped by SIGTERM: the job reached its time limit in Slurm"


@pytest.mark.parametrize("slurm", ["pgid"], indirect=True)
def test_the_manuals_recipe_resumes_after_preemption(slurm):
    manual = (Path(__file__).parents[2] / "docs/schedulers.md").read_text()
    recipe = re.search(r"## Pre-emption.*?```sh\n#!/bin/bash\n(.*?)```", manual, re.DOTALL)[1]
    (slurm.folder / "resuming.py").write_text(RESUMING)
    job = slurm.submit(
        "-N2 --ntasks-per-node=1 --exclusive",
        recipe.replace("python train.py", "python3 resuming.py"),
    )
    slurm.wait_for("ready", 2)
    preempt(slurm)

    def is_requeued():
        return slurm.command(f"squeue -hj {job} -o %T") == "PENDING"

    wait_until(is_requeued, "a requeue")
    # Slurm would hold it for two minutes. It kills a job that starts again within the second in
    # which it ended, since the new credential then counts as revoked.
    slurm.command(f"scontrol update JobId={job} StartTime=now+2")
    slurm.wait_for("resumed in run 1", 2)


def test_an_elastic_job_outlives_a_failed_node(slurm):
    (slurm.folder / "elastic.py").write_text(ELASTIC)
    slurm.submit("-N3 --no-kill", "hvdrun -np 3 --min-np 1 python3 elastic.py; echo status $?")
    slurm.wait_for("ready", 3)
    slurm.command("scontrol update NodeName=node3 State=DOWN Reason=test")
    slurm.wait_for("status 0")
    output = slurm.output.read_text()
    assert [by_rank(output)[rank][-1] for rank in (0, 1)] == ["finished on 2"] * 2, output
    assert "node3" in headline(output) and "cpu binding" not in output, output


@pytest.mark.full
def test_a_spare_of_the_allocation_replaces_a_failed_node(slurm):
    (slurm.folder / "rank.sh").write_text(
        "echo run $HVDRUN_RESTART_COUNT on $SLURMD_NODENAME\n"
        "case $HVDRUN_RESTART_COUNT$RANK in 01) exit 1;; 2?) exit 0;; esac; exec sleep 1000\n"
    )
    line = "hvdrun -np 2 --max-restarts 2 sh rank.sh; echo status $?"
    slurm.submit("-N3 --ntasks-per-node=1 --no-kill", line)
    slurm.wait_for("run 1", 2)
    slurm.command("scontrol update NodeName=node2 State=DOWN Reason=test")
    slurm.wait_for("status 0")
    assert by_rank(slurm.output.read_text())[1][-1] == "run 2 on node3"


def test_a_failed_node_is_named_in_a_job_of_fixed_size(slurm):
    start_savers(slurm, 3, "#SBATCH --no-kill\nhvdrun {}; echo status $?")
    slurm.command("scontrol update NodeName=node3 State=DOWN Reason=test")
    slurm.wait_for("status 255")
    assert headline(slurm.output.read_text()).startswith("lost node3 (rank 2): ")
