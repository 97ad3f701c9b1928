"""A command line of torchrun's works once its first word is changed."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.launches import by_rank, shell

SHOW = """import os, sys
print(os.environ["RANK"], os.environ["WORLD_SIZE"], __name__, *sys.argv[1:])
"""
SLURM = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "a,b,c", "SLURM_TASKS_PER_NODE": "4(x3)"}


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def local(local):
    (local.folder / "train.py").write_text(SHOW)
    return local


def output(job):
    """The lines of all ranks, in the order of the ranks."""
    return [line for _, lines in sorted(by_rank(job.stdout).items()) for line in lines]


@pytest.mark.parametrize(
    "line",
    [
        "--standalone --nproc_per_node=2 train.py",
        "--standalone --nnodes=1:4 --nproc-per-node 2 --max_restarts 1 -m train",
        "--nproc_per_node 2 --nnode=1 --node_rank=0 --master_addr localhost train.py",
        "--nproc 2 --rdzv_backend c10d --rdzv_endpoint=localhost:0 --module train",
        "--nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=localhost --rdzv_id=7 ./train.py",
        "-m --nproc-per-node 2 --rdzv-endpoint= --rdzv-conf= --local-ranks-filter= train",
        "--nproc-per-node 2 --run-path --no_python train.py",
        "--nproc-per-node 2 --no-python python train.py",
        "--nproc-per-node 2 python train.py",
        "--nproc-per-node 2 EPOCHS=3 train.py",
        "-np 2 train.py",
    ],
)
def test_a_command_for_one_node(local, line):
    job = local.run(*line.split(), "--nproc-per-node", "a b")
    assert output(job) == [f"{rank} 2 __main__ --nproc-per-node a b" for rank in range(2)]
    assert job.stderr == ""


def test_torchtitans_command(local):
    line = """--nproc_per_node=2 --rdzv_backend c10d --rdzv_endpoint="localhost:0"
        --local-ranks-filter 0 --role rank --tee 3 -m train --job.config_file x.toml"""
    job = local.run(*shlex.split(line), env={"TMPDIR": local.folder})
    assert (job.stdout, job.stderr) == ("[rank0]:0 2 __main__ --job.config_file x.toml\n", "")


def test_the_local_rank_is_put_into_arguments_only_as_under_torchrun(local):
    words = ["--nproc-per-node", 2, "train.py", "-l=${local_rank}"]
    assert output(local.run(*words)) == ["0 2 __main__ -l=0", "1 2 __main__ -l=1"]
    assert output(local.run("echo", "${local_rank}")) == ["${local_rank}"]


def test_variables_are_defaults_for_flags(local):
    env = {"PET_NPROC_PER_NODE": 3, "PET_MODULE": 1, "PET_STANDALONE": 1, "PET_NNODES": 2}
    assert len(output(local.run("train", env=env))) == 3
    assert len(output(local.run("--nproc-per-node", 2, "train", env=env))) == 2
    env = {"PET_ROLE": "reader", "PET_MAX_RESTARTS": 4, "PET_RDZV_ID": "seven", "PET_MODULE": 0}
    names = ("ROLE_NAME", "TORCHELASTIC_MAX_RESTARTS", "TORCHELASTIC_RUN_ID")
    (seen,) = local.environments("--no-python", env=env)
    assert [seen[name] for name in names] == ["reader", "4", "seven"]
    # These were meant for the torchrun whose rank this is.
    (seen,) = local.environments("--no-python", env=env | {"TORCHELASTIC_RUN_ID": "outer"})
    assert [seen[name] for name in names[:2]] == ["default", "0"]


@pytest.mark.parametrize(
    ("line", "hosts"),
    [
        ("--nproc-per-node 2 -H a,b:1,c:0,d:8", "aabbdd"),
        ("--nproc-per-node 2 -H a,b -np 3", "aab"),
        ("--nproc-per-node 2 --host-discovery-script 'echo a; echo b:3' --min-np 1", "aabb"),
        ("--nproc-per-node 2 -H a,b --nnodes 2 --rdzv-backend c10d --rdzv-endpoint a:1", "aabb"),
        ("--nproc-per-node 2 -H a,b --nnodes 2 --node-rank 0 --master-addr a", "aabb"),
        ("--nproc-per-node 1 -H a,b --nnodes 2 --rdzv-endpoint localhost:0", "ab"),
        ("--nproc-per-node 2 --host-discovery-script 'echo a; echo b:3' --nnodes 1:2", "aabb"),
        ("--nproc-per-node 2 -H a,b,c --nnodes 2", "aabb"),
        ("-H a:2,b:1 train.py", "aab"),
    ],
)
def test_ranks_on_listed_hosts(hvdrun, line, hosts):
    assert hvdrun.plan(*shlex.split(line)) == list(hosts)


def test_in_an_allocation_torchruns_defaults_hold_only_for_its_own_commands(hvdrun):
    def plan(line):
        return hvdrun.plan(*line.split(), env=SLURM)

    assert plan("--nproc-per-node 2 python train.py") == list("aabbcc")
    assert plan("--nproc-per-node 2 --nnodes 3 train.py") == list("aabbcc")
    assert plan("--nnodes 3 train.py") == list("abc")
    assert plan("--nproc-per-node 2 --standalone train.py") == ["localhost"] * 2
    assert plan("train.py") == ["localhost"]
    assert "its allocation has 3 nodes" in hvdrun("--dry-run", "train.py", env=SLURM).stderr


@pytest.mark.parametrize("word", ["cpu", "auto"])
def test_a_rank_for_each_cpu_that_the_job_may_use(local, word):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    for count in {1, len(cpus)}:
        prefix = ["taskset", "-c", ",".join(map(str, cpus[:count]))]
        job = local.run("--device", "cpu", "--nproc-per-node", word, "train.py", prefix=prefix)
        assert len(output(job)) == count


def test_a_pods_auto_keeps_hvdruns_default_for_a_command_of_its_own(local):
    env = {"PET_NNODES": 1, "PET_NPROC_PER_NODE": "auto"}
    assert len(output(local.run("--device", "cpu", "python", "train.py", env=env))) == 1


@pytest.mark.parametrize(
    ("name", "text", "flags", "runner"),
    [
        ("own.py", "#!/bin/echo\n", [], "./own.py"),
        ("own.py", "#!/bin/echo\n", ["--standalone"], "python -u ./own.py"),
        ("own.py", "#!/bin/echo\n", ["--no-python"], "./own.py"),
        ("bare.py", "print()\n", [], "python -u ./bare.py"),
        ("tool", "#!/usr/bin/env python\n", ["--standalone"], "python -u ./tool"),
        ("tool", "x = 1\n", ["--standalone"], "python -u ./tool"),
        ("tool", "#!/bin/echo\n", ["--standalone"], "./tool"),
        ("tool", "#!/bin/echo\n", ["--run-path"], "python -u ./tool"),
        ("tool.sh", "echo sh\n", ["--standalone"], "sh"),
        ("app/__main__.py", "", ["--standalone"], "python -u ./app"),
    ],
)
def test_who_runs_a_script(local, name, text, flags, runner):
    executable(local.folder / name, text)
    python = executable(local.folder / "chosen", '#!/bin/sh\necho python "$@"\n')
    program = "./" + name.removesuffix("/__main__.py")
    assert output(local.run("-np", 1, *flags, program, env={"PYTHON_EXEC": python})) == [runner]


def test_a_program_on_the_path_is_not_taken_for_a_script_in_the_folder(local):
    executable(local.folder / "bin/tool.py", "#!/bin/sh\necho from the path\n")
    (local.folder / "echo").write_text("print('from the folder')\n")
    env = {"PATH": f"{local.folder}/bin:{local.env['PATH']}"}
    assert output(local.run("-np", 1, "tool.py", env=env)) == ["from the path"]
    assert output(local.run("--standalone", "echo", "itself")) == ["itself"]


def test_the_python_beside_hvdrun_wins_over_the_path(local):
    own, other = local.folder / "own/bin", local.folder / "other/bin"
    for folder in (own, other):
        executable(folder / "python3", f"#!/bin/sh\necho {folder.parent.name}\n")
    for name in ("hvdrun", "hvdrun-agent"):
        shutil.copy(shutil.which(name, path=local.env["PATH"]), own)

    def python(*flags):
        command = [own / "hvdrun", *flags, "train.py"]
        env = {**local.env, "PATH": f"{other}:/usr/bin:/bin"}
        text = subprocess.check_output(command, env=env, cwd=local.folder, text=True)
        return by_rank(text)[0]

    assert python() == ["own"]
    assert python("--env", "PATH") == ["other"]
    (own.parent / "pipx_metadata.json").touch()
    assert python() == ["other"]


def test_master_flags_reach_the_ranks_unless_they_lead_elsewhere(local):
    def master(*flags):
        (seen,) = local.environments("--no-python", *flags)
        return seen["MASTER_ADDR"], seen["MASTER_PORT"]

    own_address = master()[0]
    assert master("--master-addr", "localhost", "--master-port", 1234) == ("localhost", "1234")
    assert master("--rdzv-endpoint", "localhost:1234") == ("localhost", "1234")
    assert master("--master-addr", "elsewhere.invalid")[0] == own_address
    assert master("--standalone", "--local-addr", "localhost")[0] == "localhost"
    for flags in (["--standalone"], ["--rdzv-backend", "c10d"]):
        assert master(*flags, "--master-port", 1)[1] != "1"


def test_shutdown_timeout_is_the_grace_time(local):
    script = shell("trap '' TERM; echo ready; sleep 1000")
    # In a pod, a rank would otherwise get an hour.
    job = local.start("--shutdown-timeout", 0, *script, env={"KUBERNETES_SERVICE_HOST": "none"})
    job.wait_for("ready").signal(signal.SIGTERM).finish(143)
    assert "Killed rank 0" in job.stderr


def test_abbreviations_keep_their_older_meaning(local):
    assert local.run("-np", 1, "--no-p", "--sh", 0, "--e", 5, "echo", "a").stdout == "a\n"


def test_flags_without_effect_say_why(local):
    flags = ["--monitor_interval=5", "--rdzv-conf", "timeout=900, read_timeout=9"]
    warnings = local.run(*flags, "train.py").stderr
    assert "--monitor-interval has no effect: hvdrun notices at once" in warnings
    assert "in --rdzv-conf, read_timeout has no effect" in warnings


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--nproc-per-node npu", "expected a number, gpu, xpu, cpu or auto, not 'npu'"),
        ("--nproc-per-node 0", "--nproc-per-node: expected a whole number, 1 to"),
        ("--nproc-per-node gpu --device cpu", "for each GPU, but localhost has none"),
        ("--nproc-per-node 2 --slots-per-host 2", "exclude each other"),
        ("--numa-binding node --cpu-bind gpu", "exclude each other"),
        ("-m --no-python", "--module and --no-python exclude each other"),
        ("--standalone --nnodes 2", "--standalone is for one node, but --nnodes asks for 2"),
        ("--rdzv-endpoint localhost:0 --nnodes 2", "port 0 is for one node"),
        ("--node-rank 1", "need --nnodes"),
        ("--nnodes 2 --rdzv-backend etcd-v2 --rdzv-endpoint a:2379", "does not use etcd"),
        ("--nnodes 2 -H a:1,b:1 --min-np 1", "give --nnodes or --min-np, not both"),
        ("--nnodes 2 -H a:1,b:1 --node-rank 1", "each would start the whole job"),
        ("--rdzv-backend zeus", "expected static, c10d, etcd or etcd-v2"),
        ("--rdzv-conf timeout", "expected KEY=VALUE, not 'timeout'"),
        ("--rdzv-conf join_timeout=soon", "--rdzv-conf: join_timeout: expected a number"),
        ("--tee 4", "--tee: expected 0, 1 (stdout)"),
        ("-r 0:1,2", "--redirects: expected 0, 1 (stdout)"),
        ("--local-ranks-filter first", "--local-ranks-filter"),
        ("--signals-to-handle SIGTERM,SIGALRM", "not 'SIGALRM'"),
        ("--logs-specs mine", "cannot load this plug-in"),
        ("--print-completion zsh", "are installed with it"),
    ],
)
def test_bad_usage_is_explained(hvdrun, line, message):
    assert message in hvdrun.refusal("--dry-run", *line.split(), "train.py")


def test_a_bad_variable_is_named(hvdrun):
    for name in ("PET_TEE", "PET_NPROC_PER_NODE", "HOROVOD_STALL_CHECK_TIME_SECONDS"):
        assert f"{name}: expected" in hvdrun.refusal("train.py", env={name: "many"})


LIST_FLAGS_AND_RUN = """
import json, sys
from torch.distributed import run
flags = {name: action.nargs != 0 for action in run.get_args_parser()._actions
         for name in action.option_strings}
with open("flags", "w") as file:
    json.dump(flags, file)
run.main(sys.argv[1:])
"""
SHARED_FLAGS = [
    *("--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--rdzv-id=7"),
    *("--local-addr=127.0.0.1", "--role=trainer", "--max-restarts=2", "--log-dir=logs"),
    *("--redirects=0:2", "--tee=1:3", "--no-python"),
    *shell("env -0 >env.$RANK; echo out $RANK; echo err $RANK >&2"),
]


def run_and_collect(command, env, folder):
    """The ranks' variables, and the content of each log file by its path in the run's folder."""
    subprocess.run([*command, *SHARED_FLAGS], env=env, cwd=folder, check=True, timeout=300)
    variables = [
        dict(entry.split("=", 1) for entry in file.read_text().split("\0")[:-1])
        for file in sorted(folder.glob("env.*"))
    ]
    (run,) = folder.glob("logs/7_*")
    return variables, {str(f.relative_to(run)): f.read_text() for f in run.glob("*/*/*.log")}


@pytest.fixture(scope="module")
def real_torchrun(clean_env, tmp_path_factory):
    """Its flags, each with whether it takes a value, and what run_and_collect() finds."""
    folder = tmp_path_factory.mktemp("torchrun")
    found = run_and_collect([sys.executable, "-c", LIST_FLAGS_AND_RUN], clean_env, folder)
    return json.loads((folder / "flags").read_text()), *found


def test_every_flag_of_the_installed_torchrun_is_known(hvdrun, real_torchrun):
    flags = real_torchrun[0]
    assert len(flags) >= 30
    for flag, takes_value in flags.items():
        if takes_value:
            assert f"{flag} needs" in hvdrun.refusal(flag)
        elif flag not in ("-h", "--help"):
            assert "no program to run" in hvdrun.refusal(flag)


def test_ranks_get_the_variables_and_logs_that_torchrun_gives(clean_env, tmp_path, real_torchrun):
    _, their_ranks, their_logs = real_torchrun
    our_ranks, our_logs = run_and_collect(["hvdrun"], clean_env, tmp_path)
    assert our_logs == their_logs and len(our_logs) == 3
    may_differ = {"MASTER_PORT", "OMP_NUM_THREADS", "PWD", "PYTHONPATH"}
    may_differ |= {"TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_USE_AGENT_STORE"}
    assert len(our_ranks) == 2
    for ours, theirs in zip(our_ranks, their_ranks, strict=True):
        assert {name for name in theirs if ours.get(name) != theirs[name]} <= may_differ
        assert theirs.keys() <= ours.keys()
    files = {Path(rank["TORCHELASTIC_ERROR_FILE"]) for rank in our_ranks}
    assert len(files) == 2 and not any(file.parent.exists() for file in files)
