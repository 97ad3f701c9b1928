"""Stands in for the programs with which PBS, Torque, LSF and Grid Engine start a job's tasks.

    batch_tasks.py FOLDER daemon HOST          on each host, with the variables that tasks get there
    batch_tasks.py FOLDER signal HOST NUMBER   on that host, for the session of its last task
    batch_tasks.py FOLDER pbs_tmrsh HOST WORD...
    batch_tasks.py FOLDER pbsdsh -h HOST WORD...
    batch_tasks.py FOLDER blaunch -n HOST WORD...
    batch_tasks.py FOLDER qrsh -inherit -nostdin HOST WORD...

As with the real ones, a task has no stdin, starts in the home folder and leads a session, whose
other processes are killed when it ends. pbs_tmrsh and pbsdsh run the words as they are, and send
their output to FOLDER/job_output; pbsdsh exits with 0 even if the task fails. blaunch and qrsh join
the words for a shell, and blaunch copies its own variables under the host's.

The host's name must be spelled as the daemon's. Every command line is appended to FOLDER/audit.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

# Each program's flags, the variable by which it finds the job, and its words for an unknown host.
PROGRAMS = {
    "pbs_tmrsh": ([], "PBS_JOBCOOKIE", 'pbs_tmrsh: host "{}" is not a node in job <1>'),
    "pbsdsh": (["-h"], "PBS_JOBCOOKIE", "pbsdsh(): {} not found"),
    "blaunch": (["-n"], "LSB_JOBID", "Host {} is not in the job's allocation"),
    "qrsh": (
        ["-inherit", "-nostdin"],
        "JOB_ID",
        'execution daemon on host "{}" didn\'t accept task',
    ),
}


def signal_session(session, number):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session:
                os.kill(pid, number)


def daemon(folder, host):
    def run(connection):
        request, streams, _, _ = socket.recv_fds(connection, 1 << 20, 2)
        words, copied = json.loads(request)
        task = subprocess.Popen(
            words,
            env={**copied, **os.environ},
            cwd=os.environ["HOME"],
            stdin=subprocess.DEVNULL,
            stdout=streams[0],
            stderr=streams[1],
            start_new_session=True,
        )
        (folder / f"{host}.task").write_text(str(task.pid))
        for stream in streams:
            os.close(stream)
        status = task.wait()
        signal_session(task.pid, signal.SIGKILL)
        with connection:
            connection.send(bytes([status % 256]))

    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"{folder}/{host}.new")
    listener.listen()
    (folder / f"{host}.new").rename(folder / host)
    while True:
        threading.Thread(target=run, args=[listener.accept()[0]]).start()


def start_task(folder, program, words):
    with (folder / "audit").open("a") as audit:
        print(json.dumps([program, *words]), file=audit)
    flags, job_variable, unknown_host = PROGRAMS[program]
    if words[: len(flags)] != flags or job_variable not in os.environ:
        sys.exit(f"{program}: wrong flags, or not in a job")
    host, *command = words[len(flags) :]
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if connection.connect_ex(f"{folder}/{host}") != 0:
        sys.exit(unknown_host.format(host))

    if program.startswith("pbs"):
        streams = [os.open(folder / "job_output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)] * 2
    else:
        streams, command = [1, 2], ["/bin/sh", "-c", " ".join(command)]
    copied = dict(os.environ) if program == "blaunch" else {}
    socket.send_fds(connection, [json.dumps([command, copied]).encode()], streams)
    status = connection.recv(1)[0]
    if program == "pbsdsh" and status != 0:
        print(f"pbsdsh(): task 0 exit status {status}", file=sys.stderr)
    sys.exit(0 if program == "pbsdsh" else status)


if __name__ == "__main__":
    folder, verb, *words = sys.argv[1:]
    if verb == "daemon":
        daemon(Path(folder), *words)
    elif verb == "signal":
        signal_session(int(Path(folder, f"{words[0]}.task").read_text()), int(words[1]))
    else:
        start_task(Path(folder), verb, words)
