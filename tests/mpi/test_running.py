"""--mpi with each real MPI: ranks, network, options and the choice of controller."""

import os
import shutil
import sys

import pytest

from tests.support.launches import LocalSite, by_rank, shell

pytestmark = pytest.mark.cluster

THREE = ("-H", "node1:1,node2:2")
SUMS = {r: [f"rank {r} of 3 on node{min(r, 1) + 1}: sum 6"] for r in range(3)}


def test_an_mpi_program_runs_on_unequal_hosts_with_one_login_each(site, mpi):
    job = site.run(*THREE, *mpi.flags, mpi.program)
    assert (by_rank(job.stdout), job.stderr) == (SUMS, "")
    for host in site.cluster.hosts:
        assert host.traffic()[1] > 1 << 20
        assert host.sshd_log().count("Accepted publickey") == 1


def test_an_inner_job_gets_nothing_that_mpirun_set(site, mpi):
    nested = ("-H", "node1:1", "hvdrun", "-np", 1)
    (under_mpi,) = site.environments(*mpi.flags, *nested)
    (under_gloo,) = site.environments(*mpi.flags[1:], *nested)
    assert under_mpi.keys() == under_gloo.keys()


def test_a_rank_may_be_done_before_another_hosts_daemon_has_started(site, mpi):
    job = site.run(*THREE, *mpi.flags, "hostname")
    assert by_rank(job.stdout) == {0: ["node1"], 1: ["node2"], 2: ["node2"]}


def test_it_runs_on_this_machine_with_more_ranks_than_cores(clean_env, tmp_path, mpi):
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    job = LocalSite(clean_env, tmp_path).run("-np", 3, *mpi.flags, mpi.program, prefix=one_core)
    assert job.stdout.count(": sum 6\n") == 3


def test_the_runtime_loads_the_library_of_that_mpirun(site, mpi):
    script = """
import numpy as np, hvdrun.numpy as hvd
hvd.init()
print(hvd.mpi_enabled(), hvd.allreduce(np.full(100_000, hvd.rank() + 1), op=hvd.Sum).min())"""
    job = site.run(*THREE, *mpi.flags, sys.executable, "-c", script)
    assert by_rank(job.stdout) == {rank: ["True 6"] for rank in range(3)}


def test_a_port_range_gets_mpi_through_a_firewall(site, mpi):
    for host in site.cluster.hosts:
        host.firewall("iif != lo tcp dport != { 22, 7000-7029 } tcp flags == syn reject")
    job = site.run(*THREE, *mpi.flags, "--port-range", "7000-7029", mpi.program)
    assert (by_rank(job.stdout), job.stderr) == (SUMS, "")


def test_the_smallest_port_range_holds_the_runtimes_connections_too(site, mpi):
    for host in site.cluster.hosts:
        host.firewall("iif != lo tcp dport != { 22, 7000-7007 } tcp flags == syn reject")
    script = """
import numpy as np, hvdrun.numpy as hvd
hvd.init()
print(hvd.alltoall(np.ones(60_000, int)).sum())"""
    flags = ("-H", "node1:3,node2:3", *mpi.flags, "--port-range", "7000-7007")
    job = site.run(*flags, sys.executable, "-c", script)
    assert by_rank(job.stdout) == {rank: ["60000"] for rank in range(6)}


def test_a_build_without_the_header_of_the_jobs_mpi_names_the_remedy(site, build_dir):
    runtime = site.folder / "lib"
    runtime.mkdir()
    for library in build_dir.glob("lib/libhvdrun.so*"):
        shutil.copy(library, runtime)
    shutil.copy(build_dir / "lib/libhvdrun_mpich.so", runtime)
    flags = (*site.two, "--env", f"LD_LIBRARY_PATH={runtime}", "--env")
    program = (build_dir / "tests/mix_worker", 0, 0)
    job = site.run("--mpi", *flags, "HVDRUN_MPIRUN=mpirun.openmpi", *program, status=1)
    assert "this job uses Open MPI, but hvdrun was built without its mpi.h" in job.stderr
    assert "Install libopenmpi-dev" in job.stderr
    site.run("--mpi", *flags, "HVDRUN_MPIRUN=mpirun.mpich", *program)


@pytest.mark.full
def test_a_schedulers_and_an_operators_variables_do_not_mislead_mpirun(site, mpi):
    env = {"SLURM_JOBID": "7", "SLURM_NODELIST": "other", "SLURM_TASKS_PER_NODE": "1"}
    env |= {"OMPI_MCA_plm_rsh_agent": "false", "I_MPI_PERHOST": "1", "HYDRA_LAUNCHER": "slurm"}
    assert by_rank(site.run(*THREE, *mpi.flags, mpi.program, env=env).stdout) == SUMS


def test_arguments_and_variables_arrive_whole_and_stay_off_mpis_command_lines(site, mpi):
    word, value = "a 'b' : $HOME -np 1", 'x "y"\n`z`'
    script = 'printf %s "$1$SECRET" >got.$RANK; exec "$0" hold'
    command = [*THREE, *mpi.flags, *shell(script), mpi.program, word]
    reader, writer = os.pipe()
    job = site.start(*command, env={"SECRET": value}, stdin=reader).wait_for("sum", 3)
    shown = str([process.argv for process in site.processes("node1", "node2")])
    assert "$HOME -np 1" not in shown and "`z`" not in shown
    os.write(writer, b"go\n")
    job.finish()
    os.close(reader), os.close(writer)
    assert [(site.folder / f"got.{rank}").read_text() for rank in range(3)] == [word + value] * 3


def test_mpi_args_and_binding_args_reach_mpirun(site):
    script = shell("echo $GREETING $(nproc)")
    flags = ["--mpi", "--mpi-args=-x 'GREETING=two words'", "--binding-args=--bind-to hwthread"]
    job = site.run(*site.two, *flags, "--env", "OMP_NUM_THREADS=", *script)
    assert by_rank(job.stdout) == {0: ["two words 1"], 1: ["two words 1"]}


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--mpi-args='open", 2, "--mpi-args"),
        ("--mpi-args=--no-such-option", None, "mpirun on node1 exited"),
        ("--mpi-args=--map-by node", 1, "Leave out the MPI arguments that move ranks"),
        (
            "--env=HVDRUN_MPIRUN=absent",
            127,
            "--mpi needs mpirun, which is not on the PATH of node1",
        ),
        ("--env=HVDRUN_MPIRUN=true", 1, "is not Open MPI, MPICH or Intel MPI"),
    ],
)
def test_what_keeps_mpirun_from_starting_is_explained(site, flag, status, message):
    job = site.start("-H", "node1:2,node2:2", "--mpi", flag, "sleep", 1000)
    assert job.process.wait(120) == status or (status is None and job.process.returncode > 0)
    assert message in job.stderr.partition("hvdrun: ")[2]


@pytest.mark.parametrize(
    ("symbols", "flags", "controller"),
    [
        ("MPIController", [], "mpi"),
        ("MPIController", ["--gloo"], "gloo"),
        ("GlooController", [], "gloo"),
    ],
)
def test_the_workers_horovod_chooses_the_controller_without_being_imported(
    site, symbols, flags, controller
):
    for host in site.cluster.hosts:
        host.write("/run/packages/horovod/__init__.py", "raise SystemExit(9)")
        host.write("/run/packages/horovod/torch/mpi_lib_v2.so", symbols)
    script = shell("echo $HOROVOD_CONTROLLER $OMPI_COMM_WORLD_RANK")
    job = site.run(*site.two, *flags, *script, env={"PYTHONPATH": "/run/packages"})
    assert by_rank(job.stdout)[1] == [{"mpi": "mpi 1", "gloo": "gloo"}[controller]]


def test_only_open_mpis_harmless_warning_is_dropped(site, tmp_path):
    mpirun = tmp_path / "mpirun"
    mpirun.write_text(r"""#!/bin/sh
[ "$1" = --version ] ||
  printf 'before\n[a:1] plm:rsh: Warning: setpgid(5,5) failed in parent\nafter\n' >&2
exec mpirun.openmpi "$@"
""")
    mpirun.chmod(0o755)
    job = site.run(*THREE, "--mpi", "--env", f"HVDRUN_MPIRUN={mpirun}", "true")
    assert job.stderr == "before\nafter\n"
