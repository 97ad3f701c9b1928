"""Hosts come and go over real SSH. Every job must end with the weights of an undisturbed run."""

import json
import signal
import time

import pytest

from tests.elastic.jobs import NO_RETURN, QUICK_RETURN

pytestmark = pytest.mark.cluster

ALL = ("node1", "node2", "node3")
TWO = ALL[:2]
STALL_LIMIT = ("--stall-check-shutdown-time-seconds", 4)


def identities(workers):
    return [(worker["host"], worker["pid"]) for worker in workers]


def test_a_job_grows_and_shrinks_with_the_list(cluster_job):
    job = cluster_job.start("--min-np", 1, hosts=["node1"])
    first = job.await_size(1)
    job.touch("start-slowly.node2")
    job.list("node1", "node2:2")
    job.launch.wait_for("starting slowly")
    job.touch("go-on.node2")
    grown = job.await_size(3)
    assert identities(grown)[0] == identities(first)[0]
    assert grown[0]["step"] > 0

    job.list("node2:2")
    assert identities(job.await_size(2)) == identities(grown)[1:]
    job.site["node1"].wait_until_idle()
    job.list("node2:1")
    assert identities(job.await_size(1)) == identities(grown)[1:2]
    job.finish(1)
    assert job.changes()[-3:] == [
        "node2 joined; now 3 ranks on 2 hosts",
        "node1 left: it is no longer listed; now 2 ranks on 1 host",
        "rank 1 on node2 left: its slot is no longer listed; now 1 rank on 1 host",
    ]


def test_survivors_of_rank_0_keep_their_process_and_its_host_comes_back(cluster_job):
    job = cluster_job.start("-np", 3, "--min-np", 2, *QUICK_RETURN, hosts=ALL)
    before = job.await_size(3)
    job.site[before[0]["host"]].kill(before[0]["pid"])
    after = job.await_size(3)
    assert identities(after)[:2] == identities(before)[1:]
    assert after[2]["host"] == "node1"
    job.finish(3)
    assert job.changes()[0].startswith("rank 0 on node1 was killed by SIGKILL; ")


def test_a_host_whose_link_is_cut_is_dropped_and_rejoins(cluster_job):
    flags = ("-np", 3, "--min-np", 1, "--host-timeout", 6, "--connect-timeout", 2, *QUICK_RETURN)
    # The ranks' own links would wait for a day: only the launcher can free them.
    job = cluster_job.start(*flags, hosts=ALL, env={"HVDRUN_PEER_TIMEOUT": 86400})
    before = job.await_size(3)
    job.site["node1"].cut()
    assert identities(job.await_size(2)) == identities(before)[1:]
    job.site["node1"].reconnect()
    job.await_size(3)
    job.finish(3)
    assert job.changes()[0] == "node1 was lost: it has been silent for 6 s; now 2 ranks on 2 hosts"


@pytest.mark.parametrize("fault", ["die-in-restore", "die-in-sync"])
def test_the_next_rank_0_dies_during_the_recovery(cluster_job, fault):
    job = cluster_job.start("-np", 3, "--min-np", 1, *NO_RETURN, hosts=ALL)
    before = job.await_size(3)
    job.touch(f"{fault}.node2")
    job.site["node1"].kill(before[0]["pid"])
    assert identities(job.await_size(1)) == identities(before)[2:]
    job.finish(1)
    (line,) = job.changes()
    assert line.count("was killed by SIGKILL") == 2


def test_sigterm_to_an_agent_is_a_leave_at_a_commit(cluster_job):
    job = cluster_job.start("-np", 3, "--min-np", 1, *NO_RETURN, hosts=ALL)
    before = job.await_size(3)
    job.signal_agent(job.site["node1"])
    assert identities(job.await_size(2)) == identities(before)[1:]
    job.site["node1"].wait_until_idle()
    job.finish(2)
    assert job.changes() == ["node1 left: its agent got SIGTERM; now 2 ranks on 2 hosts"]
    assert "<stderr>" not in job.launch.stderr


def test_the_state_outlives_a_change_of_all_hosts(cluster_job):
    job = cluster_job.start("-np", 1, hosts=["node1"])
    job.await_size(1)
    job.list("node2")
    job.await_size(2)
    (heir,) = job.await_size(1)
    assert heir["host"] == "node2" and heir["step"] > 0
    job.finish(1)


def test_new_hosts_are_checked_and_a_bad_one_disturbs_nobody(cluster_job):
    job = cluster_job.start("-np", 1, *NO_RETURN, hosts=["node1"])
    job.await_size(1)
    job.touch("die-at-start.node2")
    for other in ALL[:2]:
        job.site["node3"].run(f"ip route add prohibit {job.site[other].address}", check=True)
        job.site[other].run(f"ip route add prohibit {job.site['node3'].address}", check=True)
    job.list(*ALL, "nowhere")
    job.launch.wait_for("cannot use nowhere for the next 3600 s")
    job.launch.wait_for("a new worker on node2 was killed by SIGKILL before it joined")
    job.launch.wait_for("cannot use node3 for the next 3600 s: ")
    assert "cannot reach" in job.launch.stderr
    job.finish(1)
    assert job.changes() == []


def kill(job, worker, number=signal.SIGKILL):
    job.site[worker["host"]].kill(worker["pid"], number)


def test_below_the_minimum_the_survivors_wait(cluster_job):
    job = cluster_job.start("-np", 2, *NO_RETURN, hosts=TWO)
    kill(job, job.await_size(2)[0])
    job.launch.wait_for("was killed by SIGKILL; waiting, with 1 of 2 slots ready")
    job.list("node2:2")
    job.await_size(2)
    job.finish(2)


def test_max_np_caps_the_job_and_a_spare_slot_fills_a_loss(cluster_job):
    job = cluster_job.start("-np", 1, "--max-np", 2, *NO_RETURN, hosts=["node1", "node2:4"])
    workers = job.await_size(2)
    status = json.loads(job.site.run("status", "--json").stdout)
    assert json.dumps(status).count('"node2"') == 1
    kill(job, workers[0])
    assert [worker["host"] for worker in job.await_size(2)] == ["node2"] * 2
    job.finish(2)


def test_one_rank_that_exits_with_0_has_not_completed_the_job(cluster_job):
    job = cluster_job.start("-np", 2, "--min-np", 1, *NO_RETURN, hosts=TWO)
    job.await_size(2)
    job.touch("exit.node1")
    job.await_size(1)
    job.finish(1)
    assert job.changes() == ["rank 0 on node1 exited with code 0; now 1 rank on 1 host"]


def test_a_rank_that_dies_as_the_others_return_leaves_them_to_finish(cluster_job):
    cluster_job.touch("die-at-end.node1")
    job = cluster_job.start("-np", 2, "--min-np", 1, *NO_RETURN, hosts=TWO)
    job.await_size(2)
    job.finish(1)
    assert job.lines("training")[-1]["rank"] == 0


def test_a_signal_ends_members_and_waiting_workers_alike(cluster_job):
    cluster_job.touch("start-slowly.node2")
    job = cluster_job.start("-np", 1, hosts=["node1"])
    job.await_size(1)
    job.list(*TWO)
    job.launch.wait_for("starting slowly").signal(signal.SIGTERM).finish(143)
    job.site.wait_until_idle()


def test_a_host_whose_calls_go_unanswered_holds_up_no_other_newcomer(cluster_job):
    job = cluster_job.start("-np", 1, *NO_RETURN, hosts=["node1"])
    job.await_size(1)
    job.site["node1"].ignore(job.site["node2"])
    job.list(*ALL)
    assert [worker["host"] for worker in job.await_size(2)] == ["node1", "node3"]
    job.launch.wait_for("cannot use node2")
    job.finish(2)


def test_a_bad_host_that_is_the_first_to_answer_does_not_keep_the_others_out(cluster_job):
    cluster_job.site["node1"].firewall("iif eth0 tcp dport != 22 tcp flags == syn reject")
    job = cluster_job.start("-np", 2, *QUICK_RETURN, hosts=["node1"])
    job.launch.wait_for("waiting, with 1 of 2 slots ready\n")
    job.list(*ALL)
    assert {worker["host"] for worker in job.await_size(2)} == {"node2", "node3"}
    job.finish(2)


def test_newcomers_that_cannot_reach_each_other_do_not_both_join(cluster_job):
    cluster_job.site["node2"].ignore(cluster_job.site["node3"])
    job = cluster_job.start("-np", 1, *NO_RETURN, hosts=["node1"])
    job.await_size(1)
    job.list(*ALL)
    job.launch.wait_for("cannot use node")
    job.await_size(2)
    job.finish(2)
    assert len(job.changes()) == 1


@pytest.mark.parametrize(
    ("cuts", "leaver"),
    [
        ([("node2", "node3")], "node3"),
        ([("node1", "node2"), ("node1", "node3")], "node1"),
        pytest.param([("node1", "node3")], "node3", marks=pytest.mark.full),
    ],
)
def test_a_host_that_is_cut_off_leaves_until_it_reaches_the_others(cluster_job, cuts, leaver):
    flags = ("-np", 3, "--min-np", 1, *QUICK_RETURN)
    job = cluster_job.start(*flags, hosts=ALL, env={"HVDRUN_PEER_TIMEOUT": 3})
    before = job.await_size(3)
    for one, other in cuts:
        job.site[one].ignore(job.site[other])
    assert identities(job.await_size(2)) == [w for w in identities(before) if w[0] != leaver]
    job.launch.wait_for(f"cannot use {leaver}")
    (line,) = job.changes()
    assert line.startswith(f"{leaver} left: it is cut off from node")
    for one, _ in cuts:
        job.site[one].ignore()
    job.await_size(3)
    job.finish(3)


@pytest.mark.parametrize("deaf", ["node1", "node2"])
def test_a_cut_that_outlasts_the_stall_limit_costs_one_host_and_no_more(cluster_job, deaf):
    """Either end of the link may stall first, and so may the ranks that only wait for them."""
    flags = ("-np", 3, "--min-np", 1, *STALL_LIMIT, "--stall-check-warning-time-seconds", 2)
    env = {"HVDRUN_PEER_TIMEOUT": 3}
    job = cluster_job.start(*flags, *NO_RETURN, hosts=ALL, env=env)
    before = job.await_size(3)
    job.site[deaf].ignore(job.site["node3"])
    assert identities(job.await_size(2)) == identities(before)[:2]
    job.finish(2)
    assert job.changes() == [f"node3 left: it is cut off from {deaf}; now 2 ranks on 2 hosts"]


@pytest.mark.parametrize(("rank", "how"), [(0, "stop"), (1, "sleep")])
def test_a_rank_that_hangs_is_killed_and_its_host_stays_out(cluster_job, rank, how):
    job = cluster_job.start("-np", 3, "--min-np", 1, *STALL_LIMIT, hosts=ALL)
    before = job.await_size(3)
    hung = before.pop(rank)
    if how == "stop":
        kill(job, hung, signal.SIGSTOP)
    else:
        job.touch(f"hang.{hung['host']}")
    assert identities(job.await_size(2)) == identities(before)
    time.sleep(4)  # An ordinary first cool-down is at most 3 s.
    assert not [p for p in job.site[hung["host"]].processes() if "tests.elastic.worker" in p.argv]
    job.finish(2)
    assert job.changes() == [
        f"rank {rank} on {hung['host']} stalled the job, and was killed; now 2 ranks on 2 hosts"
    ]


def test_a_rank_that_hangs_after_its_last_collective_is_killed_too(cluster_job):
    cluster_job.touch("hang-at-end.node2")
    job = cluster_job.start("-np", 2, "--min-np", 1, *STALL_LIMIT, hosts=TWO)
    job.await_size(2)
    job.finish(1)
    assert job.changes() == [
        "rank 1 on node2 stalled the job, and was killed; now 1 rank on 1 host"
    ]


@pytest.mark.full
def test_a_rank_that_is_stopped_between_rounds_is_killed_without_any_limit_set(cluster_job):
    job = cluster_job.start("-np", 3, *NO_RETURN, hosts=ALL)
    _, second, third = job.await_size(3)
    kill(job, third)
    job.launch.wait_for("waiting, with 2 of 3 slots ready")
    kill(job, second, signal.SIGSTOP)
    job.list("node1:3", "node2")
    time.sleep(110)  # Most of the limit, which is longer than wait_for() waits.
    job.launch.wait_for("on node2 stalled the job, and was killed; now 3 ranks on 1 host")
    job.finish(3)
