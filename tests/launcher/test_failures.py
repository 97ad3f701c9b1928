"""Which failure ends a job, and what the user then reads."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.launches import by_rank, python, shell


def rank_1(script):
    return shell(f"[ $RANK = 1 ] || exec sleep 1000; {script}")


def test_the_block_comes_last_and_names_rank_host_code_and_last_lines(site):
    script = rank_1(r"seq 30 >&2; printf '1%%\r99%%' >&2; printf partial; exit 7")
    job = site.run(*site.two, *script, status=7, stderr=subprocess.STDOUT)
    assert job.stdout.endswith(
        f"\nhvdrun: rank 1 on {site.names[1]} exited with code 7\n  Its last lines of stderr:\n"
        + "".join(f"    {line}\n" for line in [*range(22, 31), "99%"])
    )
    assert "[1]<stdout>:partial\n" in job.stdout


def test_pytorchs_warnings_at_exit_do_not_hide_a_gpu_error(local):
    """The warnings are those of PyTorch 2.11 after a failed assertion in a kernel."""
    script = """
import os, time
start = "[rank0]:[W102 08:40:16.254477518 CUDAEvent.h:57] Warning: "
event = start + "CUDA warning: device-side assert triggered (function ~CUDAEvent)\\n"
group = start + "WARNING: destroy_process_group() was not called before program exit, which\\n"
text = "Traceback\\nCUDA error: device-side assert triggered\\n" + event * 500 + group + event
for piece in text[:-60], text[-60:-9], text[-9:]:
    os.write(2, piece.encode())
    time.sleep(0.01)
os._exit(1)"""
    job = local.run("-np", 1, *python(script), status=1)
    assert job.stderr.count("~CUDAEvent") == 501
    assert job.stderr.endswith(
        "  Its last lines of stderr:\n    Traceback\n    CUDA error: device-side assert triggered\n"
    )


@pytest.mark.parametrize("frames", [3, 30])
def test_the_exception_that_aborts_a_rank_is_shown_once_however_long_its_stack(local, frames):
    """PyTorch's watchdog for NCCL ends a rank in this way."""
    script = f"""exec >&2; ulimit -c 0
echo "terminate called after throwing an instance of 'c10::DistBackendError'"
echo "  what():  CUDA error: device-side assert triggered"
seq -f "frame #%g: c10::Error" {frames}; kill -ABRT $$"""
    job = local.run("-np", 1, *shell(script), status=134)
    block = job.stderr[job.stderr.index("hvdrun: rank 0") :]
    assert block.count("CUDA error: device-side assert triggered") == 1
    assert block.endswith(f"frame #{frames}: c10::Error\n")


def test_a_signal_is_named_and_gives_128_more(local):
    job = local.run("-np", 2, *rank_1("ulimit -c 0; kill -SEGV $$"), status=139)
    assert job.stderr == "hvdrun: rank 1 on localhost was killed by SIGSEGV (Segmentation fault)\n"


def test_a_hidden_ranks_last_lines_are_still_reported(local):
    job = local.run("-np", 2, "--show-ranks", 0, *rank_1("echo why >&2; exit 1"), status=1)
    assert job.stderr.startswith("hvdrun: rank 1") and job.stderr.endswith("    why\n")


def test_the_block_stays_short_after_an_endless_line(local):
    job = local.run("-np", 1, *shell("printf '%0500000d' 0 >&2; exit 1"), status=1)
    assert len(job.stderr[job.stderr.index("hvdrun: rank 0") :]) < 600


def test_the_rank_that_failed_first_is_named_even_if_it_exits_last(site):
    script = """
if [ $RANK = 0 ]; then
  echo "Connection closed by peer [10.0.0.2]:4321" >&2; touch noticed; exit 1
fi
until [ -e noticed ]; do sleep 0.02; done; sleep 0.3; echo "the real cause" >&2; exit 5"""
    job = site.run(*site.two, *shell(script), status=5)
    assert job.stderr.endswith(
        f"hvdrun: rank 1 on {site.names[1]} exited with code 5\n  Also failed: rank 0.\n"
        "  Its last lines of stderr:\n    the real cause\n"
    )


def test_a_rank_that_succeeds_early_stops_nobody(local):
    script = "[ $RANK = 0 ] && exec touch gone; until [ -e gone ]; do sleep 0.02; done; sleep 0.3"
    assert by_rank(local.run("-np", 2, *shell(script + "; echo end")).stdout) == {1: ["end"]}


RENDEZVOUS = """
import http.client, os
def ask(method, key, body=None):
    env = os.environ
    link = http.client.HTTPConnection(
        env["HOROVOD_GLOO_RENDEZVOUS_ADDR"], int(env["HOROVOD_GLOO_RENDEZVOUS_PORT"]))
    link.request(method, "/scope/" + key, body, {"Hvdrun-Wait": "1"})
    reply = link.getresponse()
    return reply.status, reply.read()
value = bytes(range(256)) * 20000
if os.environ["RANK"] == "1":
    ask("PUT", "key", value)
else:
    print(ask("GET", "key") == (200, value), ask("GET", "never"))
"""


def test_the_rendezvous_is_relayed_and_a_wait_ends_when_a_rank_has_gone(site):
    assert by_rank(site.run(*site.two, *python(RENDEZVOUS)).stdout) == {
        0: [f"True (410, b'rank 1 on {site.names[1]} exited with code 0')"]
    }


# The kernel's counter is replaced by a file, in both layouts: exhausting real memory would put the
# rest of the machine at risk.
FAKE_COUNTER = """
mount -t tmpfs none /sys/fs/cgroup
group=/sys/fs/cgroup/$(sed -n 's/^0:://p' /proc/self/cgroup)
mkdir -p "$group" /sys/fs/cgroup/memory
echo "oom_kill 4" >counter
ln -s "$PWD/counter" "$group/memory.events"
ln -s "$PWD/counter" /sys/fs/cgroup/memory/memory.oom_control
exec "$@"
"""


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("echo oom_kill 5 >counter; kill -KILL $$", "was killed by SIGKILL (out of memory)"),
        ("echo oom_kill 5 >counter; exit 137", "exited with code 137 (out of memory)"),
        ("kill -KILL $$", "was killed by SIGKILL"),
    ],
)
def test_out_of_memory_is_told_from_the_kernels_counter(remote, script, ending):
    prefix = ["unshare", "--mount", "sh", "-ec", FAKE_COUNTER, "sh"]
    job = remote.run("-np", 1, *shell(script), prefix=prefix, status=137)
    assert job.stderr == f"hvdrun: rank 0 on localhost {ending}\n"


def test_a_program_that_cannot_run_is_explained(local):
    (local.folder / "train.py").touch()
    (local.folder / "old.sh").write_text("#!/no/such/shell\n")
    (local.folder / "old.sh").chmod(0o755)
    for program, status, explanation in [
        ("pyhton", 127, "cannot run pyhton on localhost: it is not in any folder on PATH\n"),
        ("train.py", 127, "as in: python train.py"),
        ("old.sh", 127, "write ./old.sh"),
        ("python train.py", 127, "leave out the quotes"),
        ("./train.py", 126, "./train.py is not executable"),
        ("./nothing", 127, "there is no such file"),
        ("/tmp", 126, "it is a folder"),
        ("./old.sh", 127, "the interpreter on its #! line"),
        ("ONLY=assignment", 2, "no program to run"),
    ]:
        assert explanation in local.run("-np", 1, "--no-python", program, status=status).stderr


def broken_programs():
    """Each file's name and content, with the status and the reason that it must get."""
    true = Path("/bin/true").read_bytes()
    vax = true[:18] + (75).to_bytes(2, sys.byteorder) + true[20:]
    return [
        ("gone", b"#!/no/python\n", 127, "'/no/python', cannot run: there is no such file"),
        ("env", b"#!/usr/bin/env pyhton\n", 127, "'pyhton', cannot run: it is not in any folder"),
        ("flags", b"#!/usr/bin/env sh -e\n", 127, "write env -S"),
        ("dos", b"#!/bin/sh\r\n", 127, "carriage return (CRLF)"),
        ("dos_env", b"#!/usr/bin/env sh\r\n", 127, "carriage return (CRLF)"),
        ("mark", b"\xef\xbb\xbf#!/bin/sh\n", 126, "a byte order mark hides its #! line"),
        ("folder", b"#!/tmp\n", 126, "'/tmp', cannot run: it is a folder"),
        ("loop", b"#!./loop\n", 126, "nested too deeply"),
        ("bare", b"# Trains.\nimport os\n", 126, "it has no #! line"),
        ("loader", true.replace(b"/ld-linux", b"/no-linux"), 127, "its ELF loader '/lib"),
        ("vax", vax, 126, "it is built for ELF machine 75, but this host is"),
        ("mac", b"\xcf\xfa\xed\xfe\0\0", 126, "neither a Linux program nor a script"),
    ]


def write_program(site, name, content):
    (site.folder / name).write_bytes(content)
    (site.folder / name).chmod(0o755)
    return f"./{name}"


def test_a_file_that_cannot_start_gets_the_true_reason_before_any_rank_starts(local):
    for name, content, status, reason in broken_programs():
        program = write_program(local, name, content)
        headline = local.run("-np", 1, program, status=status).headline()
        assert headline.startswith(f"cannot run {program} on localhost: ") and reason in headline
    bare = write_program(local, "bare.py", b"print(1)\n")
    assert "it has no #! line" in local.run("--no-python", bare, status=126).headline()
    assert "(CRLF)" in local.run("check", "./dos", status=127).stdout
    (local.folder / "link").symlink_to("nowhere")
    assert "broken link to 'nowhere'" in local.run("-np", 1, "./link", status=127).stderr


def test_unusual_scripts_that_a_shell_would_run_are_not_refused(local):
    for head in (b"", b"#!\n", b"#! /bin/sh -e\n", b"#!/usr/bin/env -S sh -e\r\n"):
        program = write_program(local, "script", head + b"echo ran\n")
        assert local.run("-np", 1, program).stdout == "[0]<stdout>:ran\n"


@pytest.mark.cluster
def test_a_file_system_that_forbids_programs_is_named(remote):
    mount = "mkdir /run/data; mount -t tmpfs -o noexec none /run/data; cp /bin/true /run/data"
    remote["node1"].run(mount, check=True)
    assert "mounted with noexec" in remote.run("-H", "node1:1", "/run/data/true", status=126).stderr


@pytest.mark.cluster
def test_a_program_missing_on_one_host_starts_no_rank(remote):
    remote["node1"].write("/run/train", "#!/bin/sh\ntouch ran\n", mode="755")
    job = remote.run(*remote.two, "/run/train", status=127)
    assert job.stderr == "hvdrun: cannot run /run/train on node2: there is no such file\n"
    remote.wait_until_idle()
    assert not (remote.folder / "ran").exists()


def test_a_failed_job_restarts_afresh_until_it_succeeds(site):
    script = """
echo "try $TORCHELASTIC_RESTART_COUNT of $TORCHELASTIC_MAX_RESTARTS"
touch up$RANK.$HVDRUN_RESTART_COUNT
[ $HVDRUN_RESTART_COUNT = 1 ] && exit 0
[ $RANK = 0 ] && exec sleep 1000
until [ -e up0.0 ]; do sleep 0.02; done; exit 3"""
    job = site.run(*site.two, "--max-restarts", 2, "--output-filename", "logs", *shell(script))
    assert by_rank(job.stdout) == {rank: ["try 0 of 2", "try 1 of 2"] for rank in (0, 1)}
    assert "exited with code 3\nhvdrun: restart 1 of 2\nhvdrun: lost at least " in job.stderr
    assert (site.folder / "logs/rank.0/stdout").read_text().count("try") == 2


def test_restarts_run_out_and_forget_the_rendezvous(local):
    script = RENDEZVOUS.split("value =")[0].replace(', {"Hvdrun-Wait": "1"}', "")
    script += 'print(ask("GET", "key")[0]); ask("PUT", "key", b"stale"); raise SystemExit(4)'
    job = local.run("-np", 1, "--max-restarts", 1, *python(script), status=4)
    assert by_rank(job.stdout) == {0: ["404", "404"]}
    assert job.stderr.count("hvdrun: restart ") == 1
    assert job.stderr.endswith("\nhvdrun: rank 0 on localhost exited with code 4\n")


TRAINING = """
import atexit, os, sys, time
if os.environ["RANK"] == "2":
    atexit.register(time.sleep, {delay})  # Registered first, so it runs after the runtime's.
import numpy, hvdrun.numpy as hvd
hvd.init()
hvd.allreduce(numpy.ones(1))
if hvd.rank() == 2:
    {fault}
try:
    hvd.allreduce(numpy.ones(1))
except Exception:
    {reaction}
"""
MISLEAD = "sys.exit('lost rank 1 on node1')"
OWN_WORDS = "print('lost rank 0: Connection closed by peer', file=sys.stderr); sys.exit(7)"


def training(fault, reaction="raise", delay=1):
    return [sys.executable, "-c", TRAINING.format(fault=fault, reaction=reaction, delay=delay)]


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("script", "status", "ending"),
    [
        (training("sys.exit(7)", delay=7), 7, "exited with code 7"),
        (training("os.abort()"), 134, "was killed by SIGABRT (Aborted)"),
        (training(OWN_WORDS, MISLEAD), 7, "exited with code 7"),
        (
            training("hvd.shutdown(); time.sleep(1); os._exit(7)", "os._exit(3)"),
            7,
            "exited with code 7",
        ),
        (training("sys.exit(0)"), 1, "exited with code 0 while other ranks still needed it"),
        pytest.param(
            training("sys.exit(7)", delay=1000), 7, "exited with code 7", marks=pytest.mark.full
        ),
    ],
    ids=["slow", "abort", "misleading", "silent", "early", "endless"],
)
def test_the_runtimes_peers_are_not_taken_for_the_cause(remote, script, status, ending):
    job = remote.run("-H", "node1:2,node2:2", *script, status=status)
    assert job.headline() == f"rank 2 on node2 {ending}"


TORCH = """
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1:
    dist.destroy_process_group()
    time.sleep(6)
    os._exit(7)
dist.all_reduce(torch.ones(1))
"""


@pytest.mark.full
def test_the_peers_of_a_slow_rank_of_torch_distributed_are_not_taken_for_the_cause(local):
    job = local.run("-np", 2, sys.executable, "-c", TORCH, status=7)
    assert job.headline() == "rank 1 on localhost exited with code 7"
