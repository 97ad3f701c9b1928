"""One hvdrun on each node, joined into one job by flags or by the variables of a PyTorch pod."""

import signal

import pytest

from tests.k8s.pods import TRAIN
from tests.support.cluster import Cluster
from tests.support.cluster_host import wait_until
from tests.support.launches import ClusterSite, Launch, by_rank, shell

pytestmark = pytest.mark.cluster

SECRET = "0123456789abcdef" * 4
PLACE = shell("echo $(hostname) $RANK/$WORLD_SIZE $LOCAL_RANK")
SAVER = shell("trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.1 & wait; done")
ELASTIC = """
import os, time, hvdrun.numpy as hvd
hvd.init()

@hvd.elastic.run
def train(state):
    print("size", hvd.size())
    while not hvd.broadcast_object(os.path.exists("enough")):
        time.sleep(0.05)
        state.commit()

train(hvd.elastic.ObjectState())
"""


class Nodes(ClusterSite):
    def on(self, name, *words, env=None, **options):
        """Starts a copy on that host."""
        self.popen = self[name].popen
        return Launch(
            self, ["hvdrun", *words], env={"HVDRUN_SECRET": SECRET, **(env or {})}, **options
        )

    def copy(self, rank, *words, count=2, **options):
        """Starts the copy with this node rank on the host of that number, counted from 0."""
        flags = ["--nnodes", count, "--node-rank", rank, "--rdzv-endpoint", "node1:7000"]
        return self.on(f"node{rank + 1}", *flags, *words, **options)

    def copies(self, *words, count=2, **options):
        return [self.copy(rank, *words, count=count, **options) for rank in range(count)]


@pytest.fixture(scope="module")
def three_hosts(cluster_available, clean_env):
    cluster = Cluster(clean_env, 3, sshd=False)
    yield cluster
    cluster.close()


@pytest.fixture
def nodes(three_hosts):
    site = Nodes(three_hosts)
    yield site
    site.close()
    site.wait_until_idle()


def finish(copies, status=0):
    return [copy.finish(status) for copy in copies]


def test_copies_train_as_one_job_in_the_order_of_their_node_ranks(nodes):
    flags = ["--nnodes", 3, "--rdzv-endpoint", "node2", "python3", "-c", TRAIN]
    ranks = {"node3": 1, "node1": 2, "node2": 0}
    *followers, leader = finish([nodes.on(n, "--node-rank", r, *flags) for n, r in ranks.items()])
    assert by_rank(leader.stdout) == {r: [f"{n} 3.0 -1.0 None"] for n, r in ranks.items()}
    for follower in followers:
        assert follower.stdout == "" and "which shows the job's output" in follower.stderr


def test_pods_of_a_pytorch_job_need_no_flags_and_wait_for_the_masters_name(nodes):
    pod = {"PET_NNODES": 2, "PET_NPROC_PER_NODE": 2, "PET_MASTER_PORT": 29500}
    pod |= {"PET_MASTER_ADDR": "job-node-0-0.job", "HVDRUN_SECRET": SECRET + "\n"}
    # A PyTorchJob also sets these, with the pod's place and not a rank's.
    pod |= {"WORLD_SIZE": 2, "MASTER_PORT": 29500}
    pods = [nodes.on(f"node{i + 1}", *PLACE, env={**pod, "PET_NODE_RANK": i}) for i in range(2)]
    pods[0].wait_for("waiting for node rank 1 to join at port 29500")
    names = nodes.cluster.names
    nodes.cluster.set_names({**names, "job-node-0-0.job": nodes["node1"].address})
    expected = {r: [f"node{r // 2 + 1} {r}/4 {r % 2}"] for r in range(4)}
    assert by_rank(finish(pods)[0].stdout) == expected


def test_one_pod_runs_as_many_ranks_as_it_was_asked_for(nodes):
    job = nodes.on("node1", *PLACE, env={"PET_NNODES": 1, "PET_NPROC_PER_NODE": 3}).finish()
    assert by_rank(job.stdout) == {r: [f"node1 {r}/3 {r}"] for r in range(3)}


def test_without_node_ranks_the_endpoints_host_leads(nodes):
    pod = {"PET_NNODES": "2:3", "PET_RDZV_ENDPOINT": "node2:7000", "PET_RDZV_ID": "a"}
    copies = finish([nodes.on(name, *PLACE, env=pod) for name in ("node3", "node2", "node1")])
    assert by_rank(copies[1].stdout) == {r: [f"node{n} {r}/3 0"] for r, n in enumerate("213")}


def test_a_range_of_nodes_starts_with_those_that_came(nodes):
    copies = [nodes.copy(rank, "--start-timeout", 3, *PLACE, count="2:3") for rank in (0, 1)]
    assert len(by_rank(finish(copies)[0].stdout)) == 2


def test_torchruns_static_flags_with_a_count_and_a_role_for_each_node(nodes):
    flags = ["--nnodes=2", "--master_addr=node1", "--master_port=7000", "--no-python"]
    show = shell(
        "echo $MASTER_ADDR $((MASTER_PORT != 7000)) $ROLE_NAME $ROLE_RANK/$ROLE_WORLD_SIZE"
    )
    leader, _ = finish(
        [
            nodes.on("node1", *flags, "--node_rank=0", "--role=a", *show),
            nodes.on("node2", *flags, "--node_rank=1", "--role=b", "--nproc_per_node=2", *show),
        ]
    )
    assert by_rank(leader.stdout) == {
        rank: [f"node1 1 {place}"] for rank, place in enumerate(["a 0/1", "b 0/2", "b 1/2"])
    }


def test_with_c10d_node_ranks_are_ignored_and_the_last_call_can_be_set(nodes):
    flags = ["--nnodes=2:3", "--node_rank=0", "--rdzv_backend=c10d", "--rdzv_id=7"]
    flags += [f"--rdzv_endpoint={nodes['node2'].address}:7000", "--rdzv_conf=last_call_timeout=0"]
    _, leader = finish([nodes.on(name, *flags, *PLACE) for name in ("node1", "node2")])
    assert by_rank(leader.stdout) == {0: ["node2 0/2 0"], 1: ["node1 1/2 0"]}


def test_torchruns_join_timeout_limits_the_wait_for_other_nodes(nodes):
    assert "1 s" in nodes.copy(0, "--rdzv-conf", "join_timeout=1", "true").finish(255).stderr


def test_two_copies_on_one_machine_are_two_hosts(nodes):
    flags = ["--nnodes", 2, "--rdzv-endpoint", "localhost", "python3", "-c", TRAIN]
    copies = finish([nodes.on("node1", *flags) for _ in range(2)])
    output = "".join(copy.stdout for copy in copies)
    assert by_rank(output) == {rank: ["node1 3.0 -1.0 None"] for rank in range(2)}


def test_each_nodes_ranks_keep_its_own_variables_folder_and_slots(nodes):
    copies = []
    for rank in range(2):
        (folder := nodes.folder / f"folder{rank}").mkdir()
        words = ["--slots-per-host", rank + 1, *shell("echo $SHARD ${PWD##*/} ${ONLY-unset}")]
        env = {"SHARD": rank, "ONLY": None if rank else "leader"}
        copies.append(nodes.copy(rank, *words, env=env, cwd=folder))
    other = ["1 folder1 unset"]
    assert by_rank(finish(copies)[0].stdout) == {0: ["0 folder0 leader"], 1: other, 2: other}


def test_a_node_that_is_left_out_waits_for_the_status(nodes):
    copies = finish(nodes.copies("--exclude", "node2", *shell("hostname; exit 3"), count=3), 3)
    assert ["node2"] not in by_rank(copies[0].stdout).values()


def test_every_copy_ends_with_the_failure(nodes):
    for copy in finish(nodes.copies(*shell("[ $RANK = 1 ] && exit 5; sleep 1000")), 5):
        assert copy.headline() == "rank 1 on node2 exited with code 5"


def test_a_job_that_cannot_start_ends_every_copy(nodes):
    for copy in finish(nodes.copies("-np", 5, "true"), 2):
        assert "5" in copy.headline() and "the nodes that joined" in copy.stderr


def test_a_restart_uses_the_same_copies(nodes):
    script = "echo $HVDRUN_RESTART_COUNT; [ $RANK = 0 ] || [ $HVDRUN_RESTART_COUNT = 1 ]"
    leader, _ = finish(nodes.copies("--max-restarts", 1, *shell(script)))
    assert by_rank(leader.stdout)[1] == ["0", "1"]


def test_a_restart_waits_for_the_replacement_of_a_lost_copy(nodes):
    script = "echo run $HVDRUN_RESTART_COUNT; [ $HVDRUN_RESTART_COUNT = 1 ] || sleep 1000"
    words = ["--max-restarts", 1, *shell(script)]
    leader, follower = nodes.copies(*words)
    leader.wait_for("run 0", 2)
    follower.signal(signal.SIGKILL).finish(-9)
    leader.wait_for("restart 1 of 1")
    finish([nodes.copy(1, *words), leader])
    assert by_rank(leader.stdout) == {rank: ["run 0", "run 1"] for rank in range(2)}


@pytest.mark.full
def test_a_range_of_nodes_shrinks_for_a_lost_copy_and_grows_for_a_late_one(nodes):
    script = "echo run $HVDRUN_RESTART_COUNT size $WORLD_SIZE; [ -e grown ] || exec sleep 1000"
    words = ["--max-restarts", 1, "--grace-time", 1, *shell(script)]
    leader, follower = (nodes.copy(rank, *words, count="1:2") for rank in range(2))
    leader.wait_for("run 0 size 2", 2)
    follower.signal(signal.SIGKILL).finish(-9)
    leader.wait_for("run 1 size 1")
    wait_until(lambda: nodes.named("sleep"), "the rank to sleep")
    (nodes.folder / "grown").touch()
    finish([nodes.copy(1, *words, count="1:2"), leader])
    assert leader.stdout.count("run 1 size 2") == 2
    assert "to 1 restart and 1 change of size" in leader.stderr


def test_a_dry_run_and_hvdrun_run_do_not_wait_for_the_other_copies(nodes):
    assert "one of the job's 2 nodes" in nodes.copy(1, "--dry-run").finish().stderr
    pod = {"PET_NNODES": 2, "PET_NODE_RANK": 0, "PET_MASTER_ADDR": "node1"}
    call = nodes["node1"].run(["python3", "-c", "import hvdrun; hvdrun.run(print)"], env=pod)
    assert call.returncode != 0 and "only one could get the results" in call.stderr


def test_commands_that_follow_each_other_make_one_job_each(nodes):
    line = "for n in 1 2 3 4; do hvdrun --nnodes 2 --rdzv-endpoint node1 echo $n || exit; done"
    env = {"HVDRUN_SECRET": SECRET}
    follower = nodes["node2"].popen(shell(line), env=env)
    leader = nodes["node1"].run(line, env=env, check=True)
    assert follower.wait(60) == 0
    assert by_rank(leader.stdout) == {rank: list("1234") for rank in range(2)}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--nnodes", 4, "true"], "disagree on --nnodes: 3 on node1, but 4 on node3"),
        (["true", "--token=hidden"], "were given different commands, from word 2 on"),
        (["--node-rank", 1, "true"], "both have node rank 1"),
    ],
)
def test_copies_that_do_not_fit_end_the_start_on_every_node(nodes, words, message):
    copies = [nodes.copy(rank, "true", count=3) for rank in range(2)]
    copies[1].wait_for("joined")
    for copy in finish([*copies, nodes.copy(2, *words, count=3)], 2):
        assert message in copy.headline() and "hidden" not in copy.stderr


def test_a_copy_that_comes_after_a_misfit_hears_of_it_too(nodes):
    early = [nodes.copy(0, "true", count=3), nodes.copy(1, "false", count=3)]
    early[1].wait_for("joined")
    for copy in finish([*early, nodes.copy(2, "true", count=3)], 2):
        assert "on node1 and node2 were given different commands" in copy.headline()


def test_a_warning_to_every_copy_reaches_each_rank_once(nodes):
    copies = nodes.copies(*shell("trap 'echo warned' USR1; " + SAVER[-1]))
    copies[0].wait_for("ready", 2)
    for copy in copies:
        copy.signal(signal.SIGUSR1)
    copies[0].wait_for("warned", 2).signal(signal.SIGTERM)
    expected = {rank: ["ready", "warned", "saved"] for rank in range(2)}
    assert by_rank(finish(copies, 143)[0].stdout) == expected


def test_hosts_with_different_default_secrets_are_told_how_to_share_one(nodes):
    copies = nodes.copies("--start-timeout", 4, "touch", "ran", env={"HVDRUN_SECRET": None})
    for copy in finish(copies, 2):
        assert ".hvdrun/secret" in copy.stderr and "Give every host the same secret" in copy.stderr
    assert not (nodes.folder / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "env"), [([], {"HVDRUN_SECRET": "x" * 32}), (["--rdzv-id", "other"], {})]
)
def test_a_stranger_neither_joins_nor_ends_the_start(nodes, flags, env):
    leader = nodes.copy(0, *PLACE)
    nodes.copy(1, *flags, *PLACE, env=env).finish(2)
    noise = "exec 3<>/dev/tcp/node1/7000; head -c 5000 /dev/urandom >&3; true"
    nodes["node3"].run(["bash", "-c", noise], check=True)
    finish([leader, nodes.copy(1, *PLACE)])
    assert len(by_rank(leader.stdout)) == 2


def test_a_copy_that_waits_in_vain_says_for_whom(nodes):
    leader = nodes.copy(0, "--start-timeout", 1, "true", count=3).finish(255)
    assert leader.headline() == "the job was not complete after 1 s: it lacks node ranks 1, 2"
    follower = nodes.copy(1, "--start-timeout", 1, "true").finish(255)
    assert "at node1, port 7000 within 1 s: connection refused" in follower.headline()


@pytest.mark.parametrize(("victim", "status"), [(0, 143), (1, 255)])
def test_sigterm_to_any_copy_lets_all_ranks_save(nodes, victim, status):
    copies = nodes.copies(*SAVER)
    copies[0].wait_for("ready", 2)
    copies[victim].signal(signal.SIGTERM)
    assert by_rank(finish(copies, status)[0].stdout) == {r: ["ready", "saved"] for r in range(2)}


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_copy_ends_the_other(nodes, victim):
    copies = nodes.copies(*SAVER)
    copies[0].wait_for("ready", 2)
    copies[victim].signal(signal.SIGKILL).finish(-9)
    assert "lost " in copies[1 - victim].finish(255).headline()


def test_a_cut_link_ends_both_copies(nodes):
    copies = nodes.copies("--host-timeout", 2, *SAVER)
    copies[0].wait_for("ready", 2)
    nodes["node2"].cut()
    try:
        for copy in finish(copies, 255):
            assert "lost " in copy.headline() and "silent" in copy.headline()
    finally:
        nodes["node2"].reconnect()


def test_an_elastic_job_lets_a_node_go_and_takes_its_replacement(nodes):
    words = ["-np", 2, "--min-np", 1, "--blacklist-cooldown-range", 1, 1, "python3", "-c", ELASTIC]
    leader, follower = nodes.copies(*words)
    leader.wait_for("size 2", 2)
    follower.signal(signal.SIGTERM).finish(143)
    leader.wait_for("size 1")
    replacement = nodes.on(
        "node3", "--nnodes", 2, "--node-rank", 1, "--rdzv-endpoint", "node1:7000", *words
    )
    wait_until(lambda: leader.stdout.count("size 2") == 4, "the replacement")
    (nodes.folder / "enough").touch()
    finish([leader, replacement])


@pytest.mark.parametrize(
    ("words", "env", "message"),
    [
        (["--nnodes", 2], {}, "a job of 2 nodes needs --rdzv-endpoint"),
        (["--node-rank", 1], {}, "need --nnodes"),
        (["--nnodes", 2, "--node-rank", 2], {}, "node rank 2 is too high for 2 nodes"),
        (["--nnodes", "3:2"], {}, "--nnodes"),
        (["--nnodes", 2, "--rdzv-endpoint", "node1:http"], {}, "--rdzv-endpoint"),
        (["--nnodes", 2, "--rdzv-endpoint", "node2", "-H", "node1,node2"], {}, "each would start"),
        ([], {"PET_NNODES": "two"}, "PET_NNODES"),
        (["-H", "node1"], {"PET_NNODES": 2, "PET_NODE_RANK": 1}, "each would start the whole job"),
        (["-H", "node1"], {"PET_NNODES": 2, "PET_RDZV_ENDPOINT": "node2"}, "each would start"),
    ],
)
def test_a_request_that_makes_no_one_job_is_refused(nodes, words, env, message):
    assert message in nodes.on("node1", *words, "true", env=env).finish(2).headline()


def test_inside_a_rank_the_pods_variables_start_no_second_meeting(nodes):
    pod = {"PET_NNODES": 2, "PET_NODE_RANK": 1, "PET_MASTER_ADDR": "node1"}
    job = nodes.on("node2", *PLACE, env={**pod, "TORCHELASTIC_RUN_ID": "outer"}).finish()
    assert by_rank(job.stdout) == {0: ["node2 0/1 0"]}
