"""A signal from outside reaches each rank's program once, and the program has time to save."""

import os
import shlex
import signal
import sys
import time

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import by_rank, shell

# It prints each signal that it or its worker gets. After one that stops the job, it saves for as
# long as the file `hold` exists. The worker stays until it is signalled.
TRAIN = """
import os, signal, time

def say(text):
    os.write(1, f"{text}\\n".encode())

def note(number, _):
    say(f"{role} {signal.Signals(number).name}")
    if role == "worker":
        os._exit(0)
    got.append(number)

role, got = "program", []
stops = {signal.SIGINT, signal.SIGTERM, signal.SIGQUIT}
for number in {*stops, signal.SIGUSR1, signal.SIGUSR2}:
    signal.signal(number, note)
worker = os.fork()
if worker == 0:
    role = "worker"
    say("ready")
    time.sleep(1000)
while not stops & set(got):
    time.sleep(0.01)
time.sleep(0.3)
while os.path.exists("hold"):
    time.sleep(0.01)
if os.waitpid(worker, os.WNOHANG) == (0, 0):
    say("saved")
if "KEEP_WORKER" not in os.environ:
    os.kill(worker, signal.SIGKILL)
"""

# Runs its arguments, as a launcher written in Python would.
PYTHON_WRAPPERS = {
    "waits.py": "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))",
    "forwards.py": """
import signal, subprocess, sys
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1):
    signal.signal(number, lambda number, _: child.send_signal(number))
child = subprocess.Popen(sys.argv[1:])
child.wait()
""",
    "keeps_it.py": """
import signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: None)
subprocess.call(["sh", "-c", '"$@"; exit', "sh", *sys.argv[1:]])
""",
    "retries.py": "import subprocess, sys\nwhile True: subprocess.call(sys.argv[1:])",
    "relays.py": """
import subprocess, sys
for line in subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout:
    print(line, end="")
""",
}

FEEDS = """
import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: None)
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
time.sleep(1000)
"""

PYTHON = shlex.join([sys.executable, "-S"])
PROGRAM = f"{PYTHON} train.py"
FORWARD = 'for s in INT TERM QUIT USR1; do trap "kill -$s \\$pid" $s; done'
WRAPPERS = {
    "none": ["sh", f"exec {PROGRAM}"],
    "sh": ["sh", f"true; {PROGRAM}; echo next"],
    "bash": ["bash", f"true; {PROGRAM}; echo next"],
    "loop": ["bash", f"while :; do {PROGRAM}; done"],
    "exit trap": ["bash", f"trap 'touch cleaned' EXIT; {PROGRAM}; echo next"],
    "nested": ["sh", f"bash -c '{PROGRAM}; echo next'; echo next"],
    "tee": ["bash", f"{PROGRAM} 2>&1 | tee log$RANK; echo next"],
    "tee for the script": ["bash", f"exec > >(tee log$RANK); {PROGRAM}; echo next"],
    "read loop": ["bash", f'{PROGRAM} | while read -r line; do echo "$line"; done'],
    "fed by a pipe": ["sh", f"{PYTHON} feeds.py | {PROGRAM}"],
    "time": ["bash", f"time env A=1 {PROGRAM}; echo next"],
    "timeout": ["sh", f"timeout 1000 {PROGRAM}; echo next"],
    "own session": ["sh", f"setsid {PROGRAM}; echo next"],
    "forwarding trap": ["bash", f"{FORWARD}; {PROGRAM} & pid=$!; wait; wait"],
    "forwarding trap that leaves": ["sh", f"{FORWARD}; {PROGRAM} & pid=$!; wait"],
    **{name: ["sh", f"exec {PYTHON} {name} {PROGRAM}"] for name in PYTHON_WRAPPERS},
}


def start(site, wrapper, *flags, **options):
    for name, text in {"train.py": TRAIN, "feeds.py": FEEDS, **PYTHON_WRAPPERS}.items():
        (site.folder / name).write_text(text)
    program, script = WRAPPERS[wrapper]
    return site.start(*site.two, *flags, program, "-c", script, **options).wait_for("ready", 2)


def assert_each_rank_printed(job, *lines):
    assert by_rank(job.stdout) == {rank: ["ready", *lines] for rank in (0, 1)}, job.stderr


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_warning_and_sigterm_reach_the_program_once_and_spare_its_worker(local, wrapper):
    job = start(local, wrapper).signal(signal.SIGUSR1).wait_for("SIGUSR1", 2)
    job.signal(signal.SIGTERM).finish(143)
    assert "Killed" not in job.stderr
    assert_each_rank_printed(job, "program SIGUSR1", "program SIGTERM", "saved")
    assert (local.folder / "cleaned").exists() == (wrapper == "exit trap")
    assert local.processes() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT], ids=["INT", "QUIT"])
@pytest.mark.parametrize(
    "wrapper", ["none", "sh", "bash", "loop", "tee", "timeout", "forwarding trap", "waits.py"]
)
def test_sigint_and_sigquit_do_too(local, wrapper, number):
    job = start(local, wrapper).signal(number).finish(128 + number)
    assert "Killed" not in job.stderr
    assert_each_rank_printed(job, f"program {number.name}", "saved")


def test_a_worker_gets_the_signal_once_the_program_has_exited(site):
    job = start(site, "sh", "-x", "KEEP_WORKER=1").signal(signal.SIGTERM).finish(143)
    assert_each_rank_printed(job, "program SIGTERM", "saved", "worker SIGTERM")


def test_a_signal_to_the_launchers_process_group_arrives_once(local):
    job = start(local, "bash", start_new_session=True)
    os.killpg(job.process.pid, signal.SIGTERM)
    assert_each_rank_printed(job.finish(143), "program SIGTERM", "saved")


@pytest.mark.parametrize("victim", ["hvdrun-agent", "rank-keeper"])
def test_sigterm_to_one_hosts_agent_lets_the_ranks_of_all_hosts_save(site, victim):
    job = start(site, "bash")
    os.kill(site.named(victim)[0].pid, signal.SIGTERM)
    job.finish(255)
    assert "its agent got SIGTERM" in job.stderr
    assert_each_rank_printed(job, "program SIGTERM", "saved")


def test_an_elastic_job_is_no_different(local):
    job = start(local, "tee", "--min-np", 1).signal(signal.SIGTERM).finish(143)
    assert_each_rank_printed(job, "program SIGTERM", "saved")


def test_a_program_that_ignores_sigint_as_a_background_command_gets_sigterm(local):
    inner = "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done"
    job = local.start("-np", 1, *shell(f"sh -c {shlex.quote(inner)} & wait")).wait_for("ready")
    assert "saved" in job.signal(signal.SIGINT).finish(130).stdout


def test_a_script_that_saves_in_its_own_trap_keeps_its_background_commands(local):
    script = (
        "trap 'sleep 0.3; kill $! && echo saved; exit' TERM; sleep 999 & echo ready; sleep 1000"
    )
    job = local.start("-np", 1, *shell(script)).wait_for("ready")
    wait_until(lambda: len(local.named("sleep")) == 2, "both commands")
    assert "saved" in job.signal(signal.SIGTERM).finish(143).stdout


def stop_script(site, text, number, *, ready=1):
    """Runs Python source as the only rank, and returns what it printed after the signal."""
    (site.folder / "script.py").write_text(text)
    job = site.start("-np", 1, "--no-prefix", "--grace-time", 1000, sys.executable, "script.py")
    job.wait_for("ready", ready).signal(number).finish(128 + number)
    assert site.processes() == []
    return job.stdout.split()[ready:]


def test_a_wrapper_that_reads_and_retries_is_stopped_too(local):
    script = """
import subprocess
inner = "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done"
while True:
    for line in subprocess.Popen(["sh", "-c", inner], stdout=subprocess.PIPE, text=True).stdout:
        print(line, end="", flush=True)
"""
    assert stop_script(local, script, signal.SIGTERM)[0] == "saved"


def test_the_workers_of_a_fork_server_do_not_hold_up_the_end(local):
    script = """
import concurrent.futures, multiprocessing, time
if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    pool = concurrent.futures.ProcessPoolExecutor(2, mp_context=context)
    pool.submit(abs, 1).result()
    print("ready", flush=True)
    time.sleep(1000)
"""
    assert stop_script(local, script, signal.SIGTERM) == []


def test_sigint_reaches_a_program_that_is_waiting_for_a_script_of_its_own(local):
    script = """
import subprocess, sys
evaluate = "import time; print('ready'); time.sleep(99)"
try:
    subprocess.run([sys.executable, "-uc", evaluate], check=True)
except KeyboardInterrupt:
    print("saved")
"""
    assert stop_script(local, script, signal.SIGINT) == ["saved"]


@pytest.mark.full
def test_the_processes_of_torchs_spawn_save_before_their_parent_goes(local):
    script = """
import os, signal, time, torch.multiprocessing
def train(_):
    told = []
    signal.signal(signal.SIGTERM, lambda *_: told.append(1))
    os.write(1, b"ready\\n")
    while not told: time.sleep(0.01)
    time.sleep(2)
    os.write(1, b"saved\\n")
if __name__ == "__main__":
    torch.multiprocessing.spawn(train, nprocs=2)
"""
    assert stop_script(local, script, signal.SIGTERM, ready=2) == ["saved"] * 2


TRAINER = """
import os, signal, time, {framework}
got = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: got.append(1))
open("started", "w")
while not got: time.sleep(0.01)
time.sleep(0.5)
open("checkpoint", "w").write(str(len(got)))
"""
POLLER = """
import signal, subprocess, sys, time
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: {handler})
child = subprocess.Popen(["sh", "-c", '"$@"; exit', "sh", *sys.argv[1:]])
while child.poll() is None: time.sleep(0.01)
"""
# Wrappers that nothing but their lack of a framework tells from a trainer with a helper.
LIKE_PROGRAMS = {
    "polls": POLLER.format(handler="None"),
    "polls and forwards": POLLER.format(handler="child.send_signal(number)"),
    "captures": "import subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True)",
}


def signals_seen_by_trainer(site, wrapper, number, framework="hvdrun.numpy"):
    (site.folder / "wrapper.py").write_text(wrapper)
    (site.folder / "trainer.py").write_text(TRAINER.format(framework=framework))
    command = [sys.executable, "wrapper.py", sys.executable, "trainer.py"]
    job = site.start("-np", 1, "--grace-time", 1000, *command)
    wait_until((site.folder / "started").exists, "the trainer")
    job.signal(number).finish(128 + number)
    assert site.processes() == []
    return int((site.folder / "checkpoint").read_text())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
@pytest.mark.parametrize("wrapper", LIKE_PROGRAMS)
def test_a_trainer_saves_under_any_process_that_has_no_framework(local, wrapper, number):
    assert signals_seen_by_trainer(local, LIKE_PROGRAMS[wrapper], number) == 1


@pytest.mark.full
@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax"])
def test_a_trainer_need_not_import_hvdrun(local, framework):
    assert signals_seen_by_trainer(local, LIKE_PROGRAMS["polls"], signal.SIGTERM, framework) == 1


def test_a_trainer_saves_before_a_helper_that_has_a_framework_too(local):
    (local.folder / "helper.py").write_text(TRAINER.format(framework="hvdrun.numpy"))
    script = """
import os, signal, subprocess, sys, time, hvdrun.numpy
told = []
signal.signal(signal.SIGTERM, lambda *_: told.append(1))
helper = subprocess.Popen([sys.executable, "helper.py"])
while not os.path.exists("started"): time.sleep(0.01)
print("ready", flush=True)
while not told: time.sleep(0.01)
time.sleep(1)
print("saved" if helper.poll() is None else "disturbed")
"""
    assert stop_script(local, script, signal.SIGTERM) == ["saved"]


def test_a_scheduler_that_signals_every_process_is_not_echoed(local):
    program = (
        "trap 'echo term' TERM; echo ready; until [ -e done ]; do sleep 0.05; done; echo saved"
    )
    script = shell(f"sh -c {shlex.quote(program)}; echo next")
    job = local.start("-np", 1, *script, env={"PBS_JOBID": "1"}).wait_for("ready")
    # The launcher is held back, so that its order to stop is sure to come second.
    job.signal(signal.SIGSTOP)
    for process in local.processes():
        if process.argv[0] != "sleep":
            os.kill(process.pid, signal.SIGTERM)
    job.signal(signal.SIGCONT).wait_for("term")
    time.sleep(1.5)
    (local.folder / "done").touch()
    assert by_rank(job.finish(143).stdout) == {0: ["ready", "term", "saved"]}


def save_for(site, seconds):
    """Lets the ranks, which have been told to stop, finish saving after that long."""
    time.sleep(seconds)
    (site.folder / "hold").unlink()


def test_a_save_may_outlast_the_time_that_ranks_get_after_a_failure(local):
    (local.folder / "hold").touch()
    job = start(local, "bash").signal(signal.SIGTERM).wait_for("program SIGTERM", 2)
    save_for(local, 6)
    assert_each_rank_printed(job.finish(143), "program SIGTERM", "saved")


def test_ranks_may_save_for_as_long_when_the_launcher_is_killed(local):
    script = "trap 'sleep 6; touch saved$RANK; exit' TERM; echo ready; sleep 1000"
    job = local.start(*local.two, *shell(script)).wait_for("ready", 2)
    job.signal(signal.SIGKILL).finish(-9)
    local.wait_until_idle()
    assert len(list(local.folder.glob("saved*"))) == 2


@pytest.mark.full
@pytest.mark.parametrize("variable", ["SLURM_JOB_ID", "KUBERNETES_SERVICE_HOST"])
def test_a_scheduler_or_pod_decides_how_long_a_save_may_take(local, variable):
    (local.folder / "hold").touch()
    job = start(local, "bash", env={variable: "1"}).signal(signal.SIGTERM)
    save_for(local, 50)
    assert_each_rank_printed(job.finish(143), "program SIGTERM", "saved")


def test_a_program_under_a_wrapper_is_killed_after_the_grace_time(local):
    (local.folder / "hold").touch()
    job = start(local, "timeout", "--grace-time", 1).signal(signal.SIGTERM).finish(143)
    assert_each_rank_printed(job, "program SIGTERM")
    assert "Killed ranks 0, 1" in job.stderr
    assert local.processes() == []
