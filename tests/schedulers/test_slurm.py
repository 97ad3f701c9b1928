"""The ways to ask a real Slurm for nodes and GPUs, and what the ranks then get."""

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import by_rank

pytestmark = pytest.mark.cluster

ALL = "0,1,2,3"


def places(*nodes):
    """What `sh place` prints on each rank, for nodes given as (name, ranks, GPUs)."""
    size = sum(ranks for _, ranks, _ in nodes)
    lines = [[f"{name} {size} {gpus}"] for name, ranks, gpus in nodes for _ in range(ranks)]
    return dict(enumerate(lines))


TWO_FULL_NODES = places(("node1", 4, ALL), ("node2", 4, ALL))


def case(flags, expected, line="hvdrun", full=False):
    marks = [pytest.mark.full] if full else []
    return pytest.param(flags, line, expected, id=f"{flags}; {line}", marks=marks)


@pytest.mark.parametrize(
    ("flags", "line", "expected"),
    [
        case("-N2 --ntasks-per-node=4 --gpus-per-node=4", TWO_FULL_NODES),
        case("-N2 --ntasks-per-node=4 --gpus-per-task=1", TWO_FULL_NODES),
        case("-N2 --gpus=8", TWO_FULL_NODES),
        case("-N2 --gpus=8 --ntasks-per-node=4", TWO_FULL_NODES),
        case("-N2 --gpus=8 --ntasks-per-gpu=1", TWO_FULL_NODES),
        case("-N2 -n8 --ntasks-per-gpu=1", TWO_FULL_NODES, full=True),
        case("-N2 --gpus-per-node=4 --hint=nomultithread", TWO_FULL_NODES),
        case("-N2 --gpus-per-node=4 --threads-per-core=1", TWO_FULL_NODES, full=True),
        case("-N2 -n6 --gpus=8", places(("node1", 4, ALL), ("node2", 2, ALL)), full=True),
        case("-N2 --exclusive", TWO_FULL_NODES, full=True),
        case("-N2 --gpus=2 --exclusive", TWO_FULL_NODES, full=True),
        case("-N2 --gpus=8 --cpus-per-gpu=2", TWO_FULL_NODES, full=True),
        case("-N2 --gpus=8 --gres=nic:1", TWO_FULL_NODES, full=True),
        case("-N2 -n8 --gpus=8 --gpu-bind=single:1", TWO_FULL_NODES),
        case("-N2 --gres=gpu:2", places(("node1", 2, "0,1"), ("node2", 2, "0,1")), full=True),
        case("-N2 --gpus=6", places(("node1", 4, ALL), ("node2", 2, "0,1"))),
        case(
            "-N2 -n6 --gpus-per-task=1", places(("node1", 4, ALL), ("node2", 2, "0,1")), full=True
        ),
        case("-N1 -n2 --gpus-per-task=2", places(("node1", 2, ALL))),
        case(
            "-N3 --gpus=12", places(("node1", 4, ALL), ("node3", 4, ALL)), "hvdrun --exclude node2"
        ),
        case(
            "-N1 --ntasks-per-node=2 : -N2 --ntasks-per-node=2",
            places(("node1", 2, "none"), ("node2", 2, "none"), ("node3", 2, "none")),
            full=True,
        ),
        case(
            "-N1 -n2 --gpus-per-task=1 : -N2 --gpus=6",
            places(("node1", 2, "0,1"), ("node2", 4, ALL), ("node3", 2, "0,1")),
        ),
        # On one node, the script may share the GPUs out itself.
        case("-N1 --gpus=4", places(("node1", 2, "2,3")), "CUDA_VISIBLE_DEVICES=2,3 hvdrun -np 2"),
    ],
)
def test_ranks_get_all_of_the_allocation(slurm, flags, line, expected):
    output = slurm.batch(flags, f"{line} sh place")
    assert by_rank(output) == expected and output.count("\n") == len(expected), output


def test_a_job_can_be_detached_inside_an_allocation(slurm):
    line = 'job=$(hvdrun --detach sh place) && hvdrun attach "$job"'
    assert by_rank(slurm.batch("-N2 --gpus=8", line)) == TWO_FULL_NODES


def test_a_first_node_with_fewer_gpus_does_not_keep_the_others_from_theirs(slurm):
    other = slurm.command("sbatch --parsable -w node1 --gres=gpu:2 -o /dev/null --wrap 'sleep 999'")
    wait_until(lambda: slurm.command(f"squeue -hj {other} -o %T") == "RUNNING", "the other job")
    output = slurm.batch("-N2 -w node1,node2 --gpus=6", f"hvdrun sh place && scancel {other}")
    assert by_rank(output) == places(("node1", 2, "2,3"), ("node2", 4, ALL)), output


@pytest.mark.parametrize("flags", ["--gres=gpu:4", "--gres=gpu:4 --exclusive"])
def test_salloc_gives_a_rank_for_each_gpu(slurm, flags):
    assert by_rank(slurm.command(f"salloc -N2 {flags} hvdrun sh place")) == TWO_FULL_NODES


@pytest.mark.parametrize("line", ["hvdrun", pytest.param("srun hvdrun", marks=pytest.mark.full)])
def test_each_node_keeps_its_nccl_configuration(slurm, line):
    slurm.cluster["node2"].write("/etc/site.conf", "NCCL_SOCKET_IFNAME=ib0\n")
    show = "NCCL_CONF_FILE=/etc/site.conf sh -c 'echo ${NCCL_SOCKET_IFNAME-none}'"
    assert by_rank(slurm.batch("-N2 -w node1,node2", f"{line} {show}")) == {
        0: ["eth0"],
        1: ["none"],
    }


def test_sync_sends_a_folder_that_only_the_submitting_host_has(slurm):
    slurm.cluster.launcher.write("/run/project/x.sh", "echo sent; echo $RANK >out$RANK")
    line = "cd /run/project && salloc -N2 hvdrun --sync --sync-back . sh x.sh"
    assert by_rank(slurm.command(line)) == {0: ["sent"], 1: ["sent"]}
    assert slurm.command("cat /run/project/out*").split() == ["0", "1"]


def test_all_agents_start_in_one_step_whatever_the_fan_out(slurm):
    line = "salloc -N3 hvdrun --verbose --fan-out 1 printenv SLURM_STEP_ID"
    result = slurm.cluster.run(line, check=True)
    assert by_rank(result.stdout) == {rank: ["0"] for rank in range(3)}
    assert result.stderr.count("; srun and TLS in ") == 3


@pytest.mark.parametrize(
    ("flags", "line", "nodes"),
    [
        ("--nodes=2 --ntasks=3 --cpus-per-task=4", "hvdrun", "112"),
        ("--nodes=3 --ntasks-per-node=1", "srun hvdrun", "123"),
        ("--nodes=3", "hvdrun --mpi", "123"),
        pytest.param("-N3", "hvdrun --slots-per-host 2 -np 3", "112", marks=pytest.mark.full),
        pytest.param("-N3", "srun hvdrun --mpi", "123", marks=pytest.mark.full),
        pytest.param(
            "-N3", "hvdrun --mpi --env HVDRUN_MPIRUN=mpirun.mpich", "123", marks=pytest.mark.full
        ),
    ],
)
def test_a_batch_script_trains(slurm, flags, line, nodes):
    output = slurm.batch(flags, f"{line} python3 train.py")
    assert by_rank(output) == {r: [f"node{n} 3.0 -1.0 None"] for r, n in enumerate(nodes)}, output
    assert output.count("\n") == len(nodes), output


def test_a_failure_sets_the_scripts_status(slurm):
    output = slurm.batch("-N3", "hvdrun sh -c '[ $RANK = 2 ] && exit 5; sleep 1000'", status=5)
    assert output == "hvdrun: rank 2 on node3 exited with code 5\n"


@pytest.mark.parametrize(
    ("seconds", "flags"),
    [(4, "--connect-timeout 2"), pytest.param(35, "", marks=pytest.mark.full)],
)
def test_a_slow_prolog_is_waited_for(slurm, seconds, flags):
    node = slurm.cluster["node2"]
    node.write("/run/prolog-seconds", str(seconds))
    try:
        output = slurm.batch("-N2", f"hvdrun {flags} sh place")
    finally:
        node.run(["rm", "/run/prolog-seconds"], check=True)
    assert by_rank(output) == places(("node1", 1, "none"), ("node2", 1, "none")), output
    assert "node2 (Slurm has not started the job step yet)" in output


def test_without_the_controllers_answer_gpus_are_not_guessed(slurm):
    hide = "mkdir -p bin; printf '#!/bin/sh\\necho no answer; exit 1' >bin/scontrol; chmod +x bin/*"
    line = f"{hide}; PATH=$PWD/bin:$PATH hvdrun sh place"
    output = slurm.batch("-N2 -n8 --gpus-per-task=1", line, status=255)
    assert "cannot learn which GPUs the job has" in output and "no answer" in output


def test_a_failing_srun_is_quoted(slurm):
    line = "SLURM_JOB_ID=99999 hvdrun true"
    output = slurm.batch("-N2", line, status=255)
    assert "node1, node2: srun exited with code 1: srun: " in output and "99999" in output


def test_in_a_container_on_one_node_the_ranks_stay_inside(slurm):
    line = "APPTAINER_CONTAINER=x.sif hvdrun sh -c 'echo ${SLURM_STEP_ID-batch}'"
    assert by_rank(slurm.batch("-N1", line)) == {0: ["batch"]}


@pytest.mark.parametrize(
    ("flags", "line", "expected"),
    [
        case("-N2 --ntasks-per-node=1", places(("node1", 1, "none"), ("node2", 1, "none")), "srun"),
        case("-N2 --ntasks-per-node=4 --gpus-per-task=1", TWO_FULL_NODES, "srun"),
        case("-N2 --ntasks-per-node=1 --gpus-per-node=4", TWO_FULL_NODES, "srun", full=True),
        case("-N1 -n4 --gpus-per-task=1", places(("node1", 4, ALL)), "srun", full=True),
        case("-N3", places(("node2", 1, "none"), ("node3", 1, "none")), "srun -N2 -n2 -r1"),
        case("-N2", places(("node2", 1, "none")), "srun -N1 -n1 -r1", full=True),
    ],
)
def test_under_srun_the_copies_make_one_job(slurm, flags, line, expected):
    output = slurm.batch(flags, f"{line} hvdrun sh place")
    assert by_rank(output) == expected and output.count("\n") == len(expected), output


def test_under_srun_a_component_without_gpus_keeps_its_tasks(slurm):
    line = "srun hvdrun sh place : hvdrun sh place"
    output = slurm.batch("-N1 -n2 : -N1 -n2 --gpus-per-node=4", line)
    assert by_rank(output) == places(("node1", 2, "none"), ("node2", 2, ALL)), output


def test_under_srun_every_task_ends_with_the_jobs_status(slurm):
    line = """srun sh -c 'hvdrun sh -c "exit \\$((RANK == 3 ? 5 : 0))"; echo task $?'"""
    output = slurm.batch("-N2 --ntasks-per-node=2", line)
    assert sorted(output.splitlines()) == [
        "hvdrun: rank 3 on node2 exited with code 5",
        *["task 5"] * 4,
    ]


def test_tasks_that_hold_only_some_of_the_gpus_do_not_take_the_rest(slurm):
    # node2's tasks hold all of its GPUs, and learn of the refusal from the leader.
    output = slurm.batch("-N2 -n6 --gpus-per-task=1", "srun -N2 -n4 hvdrun sh place", status=2)
    assert output.count("their step has only some of the job's GPUs") == 1 and not by_rank(output)


@pytest.mark.parametrize(
    "line",
    [
        "srun hvdrun --nnodes 2 --nproc_per_node 4 --rdzv_id $$ --rdzv_backend c10d"
        " --rdzv_endpoint node1:29500 --node_rank $SLURM_PROCID",
        pytest.param("hvdrun --nnodes 2 --nproc-per-node 4", marks=pytest.mark.full),
        pytest.param(
            "srun hvdrun --nnodes 2 --nproc_per_node 4 --master_addr node1 --master_port 6000",
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_batch_script_of_torchruns(slurm, line):
    output = slurm.batch(
        "-N2 --ntasks-per-node=1 --gpus-per-node=4", f"{line} --no-python sh place"
    )
    assert by_rank(output) == TWO_FULL_NODES, output


def test_a_node_count_that_is_not_sruns_is_refused(slurm):
    output = slurm.batch("-N2 -n4", "srun hvdrun --nnodes 2 sh place", status=2)
    assert "srun has started 4 copies" in output and not by_rank(output)


def test_an_inner_job_stays_on_its_ranks_node(slurm):
    output = slurm.batch("-N2", "hvdrun hvdrun --no-prefix sh -c 'echo $(hostname) $WORLD_SIZE'")
    assert by_rank(output) == {0: ["node1 1"], 1: ["node2 1"]}


def test_a_job_that_a_rank_submits_is_no_inner_job(slurm):
    submit = f"sbatch -N3 -n3 -o {slurm.folder}/next --wrap 'srun hvdrun sh place'"
    slurm.batch("-N1", f"hvdrun {submit}")
    assert len(by_rank((slurm.folder / "next").read_text())) == 3


def test_on_one_node_ranks_keep_what_wraps_hvdrun(slurm):
    assert by_rank(slurm.batch("-N1", "nice -n 7 hvdrun nice")) == {0: ["7"]}


def test_a_script_that_was_submitted_from_a_step_is_no_task_of_it(slurm):
    submit = f"sbatch -N3 -n3 -o {slurm.folder}/inner --wrap 'hvdrun sh place'"
    slurm.batch("-N2 -n2", f'srun sh -c "[ \\$SLURM_PROCID = 0 ] || {submit}"')
    assert len(by_rank((slurm.folder / "inner").read_text())) == 3


def test_a_command_in_the_shell_of_srun_pty_is_the_only_copy(slurm):
    shell = "srun -N2 -n2 --pty sh -c 'if [ -t 0 ]; then setsid -w hvdrun sh place >typed; fi'"
    slurm.command(["script", "-qec", shell, "/dev/null"])
    assert len(by_rank((slurm.folder / "typed").read_text())) == 2
