"""Restarts that heal: spares, health checks, changes of size, and when a job stops restarting."""

import re
import signal
import sys

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, by_rank, shell

pytestmark = pytest.mark.cluster
full = pytest.mark.full

PLACE = "echo $HVDRUN_RESTART_COUNT:$RANK/$WORLD_SIZE@$(hostname)"
# Runs until there is a file `enough`, and says so when it gets SIGTERM.
TRAIN = shell(f"""
trap 'echo saved; exit' TERM
{PLACE}
until [ -e enough ]; do sleep 0.05 & wait; done""")
HANGS_ON_NODE2 = """
import os, time, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if os.uname().nodename == "node2":
    time.sleep(1000)
dist.barrier()
print("done on", os.uname().nodename)
dist.destroy_process_group()
"""
THREE = ("-H", "node1:1,node2:1,node3:1")
QUICK = ("--grace-time", 1)


@pytest.fixture
def site(make_cluster):
    site = ClusterSite(make_cluster(3))
    yield site
    site.close()


def places(job):
    return sorted(re.findall(r"\d+:\d+/\d+@\w+", job.stdout))


def finish(site, job):
    (site.folder / "enough").touch()
    return job.finish()


def lose(site, name):
    """Turns the host off, in a way that the launcher notices at once."""
    site[name].stop_sshd()
    for process in site.processes(name):
        if "hvdrun-agent" in process.argv[0] or "rank-keeper" in process.argv[0]:
            site[name].kill(process.inner_pid)
            return
    raise AssertionError(f"no agent on {name}: {site.processes(name)}")


def offer(site, *names):
    (site.folder / "offer.new").write_text("".join(f"{name}:1\n" for name in names))
    (site.folder / "offer.new").replace(site.folder / "offer")


def test_a_spare_takes_the_ranks_of_a_lost_host(site):
    job = site.start(
        "-np", 2, "-H", "node1:1,node2:1,nowhere:1,node3:1", "--max-restarts", 1, *QUICK, *TRAIN
    )
    job.wait_for("@node", 2)
    lose(site, "node1")
    finish(site, job.wait_for("@node", 4))
    assert places(job) == ["0:0/2@node1", "0:1/2@node2", "1:0/2@node3", "1:1/2@node2"]
    assert "running 2 ranks on node3, node2\n  Left out node1: " in job.stderr
    assert re.search(r"to 1 restart\n  .*s: lost node1 \(rank 0\)", job.stderr)
    assert site["node2"].sshd_log().count("Accepted publickey") == 1
    site.wait_until_idle()


@full
def test_a_job_restarts_smaller_once_the_ranks_of_a_cut_host_are_gone(site):
    # On node2 the rank ignores SIGTERM. The next attempt fails if that rank still has its lock.
    script = f"""
if [ $HVDRUN_RESTART_COUNT = 1 ]; then flock -sn lock true && {PLACE}; exit; fi
if [ $RANK = 1 ]; then trap '' TERM; exec 9>lock; flock 9; fi
{PLACE}; exec sleep 1000"""
    job = site.start(
        "--nnodes",
        "1:3",
        *THREE,
        "--max-restarts",
        1,
        "--host-timeout",
        4,
        "--grace-time",
        4,
        *shell(script),
    )
    job.wait_for("@node", 3)
    site["node2"].cut()
    assert places(job.finish())[3:] == ["1:0/2@node1", "1:1/2@node3"]
    assert "until the ranks on node2 have surely been ended" in job.stderr
    site.wait_until_idle()


def test_a_host_that_is_dead_at_the_start_is_replaced_only_if_the_job_may_restart(site):
    site["node2"].stop_sshd()
    assert "cannot reach 1 of 2 hosts" in site.run("-np", 2, *THREE, "true", status=255).stderr
    job = site.run("-np", 2, *THREE, "--max-restarts", 1, *shell(PLACE))
    assert places(job) == ["0:0/2@node1", "0:1/2@node3"]
    job = site.run(*THREE, "--max-restarts", 1, "true", status=255)
    assert job.headline() == "too few hosts to start: the job needs 3 hosts and has 2"
    assert "\n  node2: connection refused" in job.stderr


def test_a_job_without_a_spare_waits_for_its_host_without_using_restarts(site):
    job = site.start(*site.two, "--max-restarts", 1, "--start-timeout", 100, *QUICK, *TRAIN)
    job.wait_for("@node", 2)
    lose(site, "node2")
    job.wait_for("s for hosts: the job needs 2 hosts and has 1")
    site["node2"].start_sshd()
    assert places(finish(site, job.wait_for("@node", 4)))[2:] == ["1:0/2@node1", "1:1/2@node2"]


@full
def test_the_wait_for_a_host_ends_with_a_report_or_a_signal(site):
    job = site.start(*site.two, "--max-restarts", 9, "--start-timeout", 8, *QUICK, *TRAIN)
    job.wait_for("@node", 2)
    lose(site, "node2")
    assert job.finish(255).headline().startswith("too few hosts are left to restart")
    assert "restart 2" not in job.stderr and "It waited 8 s for hosts" in job.stderr
    job = site.start("-H", "node1:1,node3:1", "--max-restarts", 9, *QUICK, *TRAIN)
    job.wait_for("@node", 2)
    lose(site, "node3")
    job.wait_for("s for hosts").signal(signal.SIGINT).finish(130)
    site.wait_until_idle()


def test_a_host_that_keeps_failing_is_replaced_but_not_for_the_fault_of_a_rank(site):
    def run(fails, status):
        script = f"""
{PLACE}; touch up.$HVDRUN_JOB_ID.$HVDRUN_RESTART_COUNT.$RANK
until [ $(ls up.$HVDRUN_JOB_ID.$HVDRUN_RESTART_COUNT.* | wc -l) = 2 ]; do sleep 0.02; done
! [ {fails} ]"""
        return site.run("-np", 2, *THREE, "--max-restarts", 4, *shell(script), status=status)

    job = run("$(hostname) = node2", 0)
    assert places(job)[2:] == ["1:0/2@node1", "1:1/2@node2", "2:0/2@node1", "2:1/2@node3"]
    assert "Left out node2: the last 2 failures began there" in job.stderr
    job = run("$RANK = 0", 1)
    assert "node1 was not at fault" in job.stderr and job.stderr.count("Left out") == 1
    site.wait_until_idle()


@full
def test_a_job_shrinks_only_if_the_failure_follows_the_host(site):
    def run(fails, status):
        script = shell(f"if [ {fails} ]; then {PLACE}; exit 1; fi")
        return site.run("--nnodes", "1:2", *site.two, "--max-restarts", 4, *script, status=status)

    job = run("$RANK = 1", 1)
    assert places(job) == ["0:1/2@node2", "1:1/2@node2", *(f"{n}:1/2@node1" for n in (2, 3, 4))]
    assert "node2 was not at fault" in job.stderr and "Left out" not in job.stderr
    job = run("$(hostname) = node2", 0)
    assert places(job) == ["0:1/2@node2", "1:1/2@node2", "2:0/2@node2"]
    assert job.stderr.endswith(
        "the job ended on fewer hosts than it could have had, with 1 rank on node1\n"
        "  Without node2: the last 3 failures began there\n"
    )


@full
def test_a_host_on_which_the_job_keeps_hanging_is_replaced(site):
    (site.folder / "hangs.py").write_text(HANGS_ON_NODE2)
    stall = ("--stall-check-warning-time-seconds", 2, "--stall-check-shutdown-time-seconds", 4)
    job = site.start("-np", 2, *THREE, "--max-restarts", 2, *stall, sys.executable, "hangs.py")
    job.wait_for("restart 1 of 2").wait_for("restart 2 of 2").finish()
    assert by_rank(job.stdout) == {0: ["done on node1"], 1: ["done on node3"]}
    assert "Left out node2: the last 2 failures began there" in job.stderr


def test_the_health_check_runs_before_each_attempt_and_leaves_hosts_out(site):
    check = "hostname >>checked; if [ -e sick.$(hostname) ]; then echo 'GPU 3 is gone'; exit 4; fi"
    script = f"{PLACE}; [ $RANK = 0 ] || [ -e sick.node2 ] || {{ touch sick.node2; exit 1; }}"
    job = site.run("-np", 2, *THREE, "--max-restarts", 1, "--health-check", check, *shell(script))
    assert places(job)[-2:] == ["1:0/2@node1", "1:1/2@node3"]
    assert "node2: its health check exited with code 4\n    GPU 3 is gone\n" in job.stderr
    checked = sorted((site.folder / "checked").read_text().split())
    assert checked == ["node1", "node1", "node2", "node2", "node3"]

    job = site.run("--nnodes", "1:3", *THREE, "--health-check", check, *shell(PLACE))
    assert places(job) == ["0:0/2@node1", "0:1/2@node3"]
    job = site.run(*site.two, "--health-check", check, "touch", "ran", status=255)
    assert job.headline().startswith("too few hosts to start") and "GPU 3" in job.stderr
    assert not (site.folder / "ran").exists()
    site.wait_until_idle()


def test_a_report_quotes_other_programs_as_plain_text(local):
    red = r"printf '\033]0;title\007\033[31mtoo hot\033[0m\n' >&2; exit 1"
    assert "\n    too hot\n" in local.run("-np", 1, *shell(red), status=1).stderr
    job = local.run("-np", 1, "--health-check", red, "true", status=255)
    assert "\n    too hot\n" in job.stderr and "\x1b" not in job.stderr


def test_an_elastic_job_checks_each_host_that_it_admits(site):
    check = ("--health-check", "echo overheated; [ $(hostname) != node1 ]")
    job = site.start("--min-np", 1, *site.two, *check, *shell("hostname; exec sleep 1000"))
    job.wait_for("its health check exited with code 1\n    overheated").wait_for(">:node2")
    assert "node1" not in job.signal(signal.SIGINT).finish(130).stdout


@full
def test_a_spare_that_cannot_run_the_program_or_reach_the_others_is_passed_over(make_cluster):
    site = ClusterSite(make_cluster(4))
    for name in ("node1", "node3", "node4"):
        site[name].write("/run/train", f"#!/bin/sh\n{PLACE}\n", mode="755")
    site["node1"].ignore(site["node3"])
    hosts = ("-H", "node1:1,nowhere:1,node2:1,node3:1,node4:1")
    job = site.run("-np", 2, *hosts, "--max-restarts", 1, "/run/train")
    assert places(job) == ["0:0/2@node1", "0:1/2@node4"]
    site["node4"].stop_sshd()
    job = site.run("-np", 2, *hosts, "--max-restarts", 1, "/run/train", status=255)
    assert "cannot run /run/train on node2" in job.stderr
    assert job.headline().startswith("the hosts cannot all reach each other")


@full
def test_a_job_follows_its_discovery_script_without_using_restarts(site):
    offer(site, "node1")
    job = site.start("--nnodes", "1:2", "--host-discovery-script", "cat offer", *TRAIN)
    job.wait_for("0:0/1@node1")
    (site.folder / "offer").unlink()
    job.wait_for("Its last list of hosts stays in force")
    offer(site)
    job.wait_for("too few hosts are listed")
    offer(site, "nowhere", "node1")
    job.wait_for("cannot use nowhere")
    assert "saved" not in job.stdout
    offer(site, "node2", "node1", "node3")
    job.wait_for("0:0/2@node1").wait_for("0:1/2@node2")
    offer(site, "node2")
    finish(site, job.wait_for("0:0/1@node2"))
    assert job.stdout.count("saved") == 3 and "to 2 changes of size" in job.stderr
    site.wait_until_idle()


@full
@pytest.mark.parametrize("ports", [(), ("--port-range", "21000-21002")], ids=["any", "few"])
def test_a_job_is_not_stopped_for_a_host_that_it_cannot_reach(site, ports):
    site["node2"].ignore(site["node1"])
    offer(site, "node1")
    job = site.start("--nnodes", "1:3", "--host-discovery-script", "cat offer", *ports, *TRAIN)
    job.wait_for("0:0/1@node1")
    offer(site, "node1", "node2")
    job.wait_for("cannot use node2: ").wait_for("node1 cannot reach node2")
    assert "saved" not in job.stdout
    offer(site, "node1", "node2", "node3")
    finish(site, job.wait_for("0:0/2@node1").wait_for("0:1/2@node3"))
    assert job.stdout.count("saved") == 1 and "\n  Without node2: " in job.stderr
    site.wait_until_idle()


@full
@pytest.mark.parametrize("offered", [("node1", "node2", "node3"), ("node1", "node3")])
@pytest.mark.parametrize("fault", ["rank", "host"])
def test_a_job_goes_back_to_its_former_hosts_if_a_new_one_fails(site, offered, fault):
    script = f"""
trap exit TERM
{PLACE}
until [ -e enough ]; do [ -e fail.$(hostname) ] && exit 9; sleep 0.05 & wait; done"""
    offer(site, "node1", "node2")
    flags = ("--nnodes", "2:3", "--host-discovery-script", "cat offer", *QUICK)
    job = site.start(*flags, *shell(script)).wait_for("@node", 2)
    offer(site, *offered)
    job.wait_for("@node", 2 + len(offered))
    if fault == "host":
        lose(site, "node3")
    else:
        (site.folder / "fail.node3").touch()
    job.wait_for("going back to the former hosts").wait_for("@node", 4 + len(offered))
    assert job.stdout.count("0:1/2@node2") == 2
    (site.folder / "fail.node1").touch()
    assert job.finish(9).headline() == "rank 0 on node1 exited with code 9"
    assert ("lost node3" if fault == "host" else "on node3 exited with code 9") in job.stderr
    site.wait_until_idle()


def test_nnodes_takes_the_first_hosts(site):
    assert places(site.run("--nnodes", 2, *THREE, *shell(PLACE))) == ["0:0/2@node1", "0:1/2@node2"]
    assert "Accepted" not in site["node3"].sshd_log()
    plan = site.run("--dry-run", "--nnodes", 2, "-np", 4, "-H", "node1:4,node2:4,node3:4").stdout
    assert [line.split()[-1] for line in plan.splitlines()[-3:]] == ["0-1", "2-3", "spare"]
    job = site.run("--nnodes", 4, *THREE, "true", status=2)
    assert job.headline() == "--nnodes asks for 4 hosts, but -H has 3: node1, node2, node3"


def test_a_job_that_keeps_failing_at_once_stops_restarting(local):
    job = local.run("-np", 1, "--max-restarts", 1000, *shell("echo $PPID; exit 7"), status=7)
    agents = by_rank(job.stdout)[0]
    assert len(agents) == 6 and len(set(agents)) == 1
    assert job.stderr.endswith(
        "not restarting the job again, since it has failed 6 times in a row within 15 s of its "
        "start\nhvdrun: rank 0 on localhost exited with code 7\n"
    )
    wait_until(lambda: not local.processes(), "the agent to exit")
