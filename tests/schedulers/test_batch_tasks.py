"""Jobs under PBS, Torque, LSF and Grid Engine, whose programs are stand-ins."""

import functools
import json
import signal

import pytest

from tests.schedulers.batch_site import COOKIE, JOBS, BatchSite
from tests.support.doubles import library_path
from tests.support.launches import by_rank, python, shell

pytestmark = pytest.mark.cluster

MASK = "CUDA_VISIBLE_DEVICES"
MASKS = {"here": {MASK: "2,3"}, "there": {MASK: "1"}}
SHOW_MASK = shell(f"echo $(hostname) ${MASK}")
OWN_MASKS = {0: ["launcher 2,3"], 1: ["launcher 2,3"], 2: ["node1 1"]}
OVER_SSH = ("--remote-exec", "ssh {host} {command}")
SAVES = """
import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIG{0}])
print("ready", flush=True)
signal.sigwait([signal.SIG{0}])
print("saving", flush=True)
while not os.path.exists("done"):
    time.sleep(0.01)
print("saved")
"""


@pytest.fixture
def batch(make_cluster, build_dir):
    return functools.partial(BatchSite, make_cluster, build_dir)


def uuids(*gpus):
    return ",".join(f"GPU-a{gpu}000000-0000-0000-0000-000000000000" for gpu in gpus)


def plan(site, *words, **options):
    ranks = json.loads(site.run("--dry-run", "--json", *words, **options).stdout)["ranks"]
    return "".join(rank["host"][0] for rank in ranks)


@pytest.mark.parametrize("program", JOBS)
def test_each_of_the_jobs_gpus_gets_a_rank_with_its_hosts_mask(batch, program):
    site = batch(program, **MASKS)
    job = site.run(*SHOW_MASK)
    assert (by_rank(job.stdout), job.stderr) == (OWN_MASKS, "")
    (task,) = site.tasks()
    assert COOKIE not in " ".join(task)
    site.wait_until_idle()


def test_the_users_counts_and_the_other_commands_see_the_same_gpus(batch):
    site = batch("pbs_tmrsh", **MASKS)
    assert plan(site) == "lln"
    assert plan(site, "-np", 2) == "ll"
    assert plan(site, "--slots-per-host", 2) == "llnn"
    assert plan(site, "--device", "cpu") == "lllnnn"
    assert site.run("check").stdout.endswith("Ready: 3 slots on 2 hosts.\n")


def test_hosts_that_a_flag_takes_from_the_allocation_stay_in_the_job(batch):
    site = batch("pbs_tmrsh", **MASKS)
    assert by_rank(site.run("-H", "localhost:2,NODE1.site:1", *SHOW_MASK).stdout) == OWN_MASKS


def test_a_task_of_another_pbs_job_is_not_taken_for_the_agent(batch):
    site = batch("pbs_tmrsh", there={"PBS_JOBCOOKIE": "0" * 32})
    job = site.run("--start-timeout", 2, "--device", "cpu", "touch", "ran", status=255)
    assert "node1" in job.stderr and not (site.folder / "ran").exists()
    assert len(site.tasks()) == 1


def test_a_refusal_by_the_schedulers_program_is_quoted_with_its_likely_cause(batch):
    site = batch("qrsh")
    (site.state / "node1").unlink()
    stderr = site.run("true", status=255).stderr
    assert "node1: qrsh exited with code 1: execution daemon on host" in stderr
    assert "control_slaves TRUE" in stderr


def test_over_ssh_a_host_without_a_mask_is_refused_until_its_gpus_are_named(batch):
    site = batch("pbs_tmrsh", sshd=True, **MASKS)
    refusal = "ranks on node1 could take another job's GPUs"
    assert refusal in site.run(*OVER_SSH, "true", status=2).stderr
    site["launcher"].run(["rm", site.program], check=True)
    stderr = site.run("true", status=2).stderr
    assert refusal in stderr and f"--env {MASK}=0,1,2,3" in stderr
    assert refusal in site.run("check", status=2).stdout
    assert plan(site, "--env", f"{MASK}=2,3") == "llnn"
    assert plan(site, "--device", "cpu") == "lllnnn"
    assert site.tasks() == []


def test_blaunch_does_not_copy_the_first_hosts_mask_to_a_host_that_has_none(batch):
    site = batch("blaunch", here={MASK: "2,3"})
    assert "LSF set none there" in site.run("true", status=2).stderr
    assert plan(site, env={MASK: "0,1,2,3"}) == "llllnnnn"


def test_gpus_that_grid_engine_only_names_become_each_hosts_mask(batch):
    site = batch("qrsh", here={"SGE_HGR_gpu": "gpu2 gpu3"}, there={"SGE_HGR_gpu": "1"})
    here, there = [f"launcher {uuids(2, 3)}"], [f"node1 {uuids(1)}"]
    assert by_rank(site.run(*SHOW_MASK).stdout) == {0: here, 1: here, 2: there}
    stderr = site.run("true", env={"SGE_HGR_gpu": "gpu7"}, status=2).stderr
    assert "Grid Engine gave the job the GPU 'gpu7' on launcher," in stderr
    # A cgroup leaves only the job's GPUs, and numbers them from 0.
    assert plan(site, env={"DOUBLE_NVIDIA_GPUS": 2}) == "lln"


def test_gpus_that_torque_only_lists_become_each_hosts_mask(batch):
    site = batch("pbsdsh", here={"PBS_GPUFILE": "/run/job/gpus"})
    site["launcher"].write("/run/job/gpus", "launcher-gpu3\nnode1-gpu0\n")
    masks = {0: [f"launcher {uuids(3)}"], 1: [f"node1 {uuids(0)}"]}
    assert by_rank(site.run(*SHOW_MASK).stdout) == masks


def test_gpus_that_the_schedulers_count_leaves_idle_are_reported(batch):
    site = batch("blaunch")
    line = (
        "launcher, node1: 3 ranks for 4 GPUs, by the scheduler's count; "
        "if the job has all 4, add --slots-per-host 4\n"
    )
    stderr = site.run("true").stderr
    assert stderr.endswith(line) and stderr.count("\n") == 1
    assert line in site.run("check").stdout
    for words in (["-np", 6], ["--slots-per-host", 1], ["-H", "node1:1"]):
        assert site.run(*words, "true").stderr == ""


def test_ranks_share_the_threads_that_pbs_gives_to_a_host(batch):
    threads = {"NCPUS": "2", "OMP_NUM_THREADS": "2"}
    site = batch("pbs_tmrsh", here=threads, there=threads)
    site["launcher"].write("/run/job/nodes", "launcher\nnode1\n")

    def counts(*words, **env):
        return [rank["OMP_NUM_THREADS"] for rank in site.environments(*words, env=env)]

    assert counts("--slots-per-host", 2) == ["1"] * 4
    assert counts(NCPUS=1, OMP_NUM_THREADS=1) == ["1"] * 2
    assert counts(OMP_NUM_THREADS=5) == ["5"] * 2
    assert counts("--slots-per-host", 2, "--env", "OMP_NUM_THREADS") == ["2"] * 4


def test_variables_from_where_the_job_was_submitted_change_nothing(batch):
    site = batch("blaunch", **MASKS)
    stray = {
        "SLURM_JOB_ID": "9",
        "SLURM_JOB_NODELIST": "old[1-2]",
        "PBS_NODEFILE": "/run/gone",
        "OMPI_MCA_plm_rsh_agent": "/etc/mpi/kubexec.sh",
    }
    ranks = site.environments("--slots-per-host", 1, env=stray)
    assert [(rank[MASK], "SLURM_JOB_ID" in rank) for rank in ranks] == [
        ("2,3", False),
        ("1", False),
    ]


@pytest.mark.parametrize(
    ("program", "name", "status"),
    [("pbs_tmrsh", "TERM", 143), ("blaunch", "INT", 130), ("qrsh", "USR2", 0)],
)
def test_every_rank_saves_on_the_schedulers_signal_to_the_jobs_sessions(
    batch, program, name, status
):
    site = batch(program, **MASKS)
    job = site.start(*python(SAVES.format(name))).wait_for("ready", 3)
    job.signal(signal.Signals[f"SIG{name}"]).wait_for("saving", 3)
    site.signal_task(signal.Signals[f"SIG{name}"])
    (site.folder / "done").touch()
    assert job.finish(status).stdout.count("saved") == 3
    site.wait_until_idle()


def test_no_rank_outlives_the_session_that_pbs_kills(batch):
    site = batch("pbs_tmrsh", **MASKS)
    job = site.start("--grace-time", 1, *shell("trap '' TERM; echo ready; exec sleep 600"))
    job.wait_for("ready", 3).signal(signal.SIGKILL)
    site.signal_task(signal.SIGKILL)
    site.wait_until_idle()


def test_gpus_that_slurms_tasks_leave_idle_are_reported(local, build_dir):
    job = {
        "SLURM_JOB_NODELIST": "localhost",
        "SLURM_NTASKS": 1,
        "SLURM_TASKS_PER_NODE": 1,
        "DOUBLE_NVIDIA_GPUS": 8,
        "LD_LIBRARY_PATH": library_path(build_dir, "nvml", "cuda_driver"),
    }
    assert "localhost: 1 rank for 8 GPUs" in local.run("true", env=job).stderr
