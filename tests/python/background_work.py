"""A rank that fails while a thread is at work. Each save outlasts the exit timeout of 1 s.

Its arguments are a folder, the port of a server that discards, and a function's name for each rank.
"""

import mmap
import os
import socket
import subprocess
import sys
import threading
import time
import zlib
from pathlib import Path

import hvdrun.numpy  # noqa: F401

FOLDER, PORT, *NAMES = sys.argv[1:]
SECONDS, STEPS = 3, 30
MEBIBYTE = os.urandom(1 << 20)


def slowly():
    for step in range(STEPS):
        yield step
        time.sleep(SECONDS / STEPS)


def serialise():
    return [bytearray(MEBIBYTE) for _ in slowly()]


def compress():
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        zlib.compress(MEBIBYTE[:1000])


def compress_politely():
    os.nice(15)  # Beside a usual process, this thread gets 3% of the core.
    compress()


def map_file():
    with Path(FOLDER, "mapped").open("w+b") as file:
        file.truncate(STEPS << 20)
        with mmap.mmap(file.fileno(), 0) as memory:
            for _ in slowly():
                memory.write(MEBIBYTE)


def upload():
    with socket.create_connection(("127.0.0.1", int(PORT))) as server:
        for _ in slowly():
            server.sendall(MEBIBYTE)


def upload_by_command():
    program = f"""
import socket, time
server = socket.create_connection(("127.0.0.1", {PORT}))
for _ in range({STEPS}):
    server.sendall(bytes(1 << 20))
    time.sleep({SECONDS / STEPS})
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def wait_for_storage():
    """No disk is reliably slow. But posix_spawn waits in the same uninterruptible state as fsync,
    here until its child has opened a FIFO. It holds the GIL meanwhile, so a process calls it."""
    os.mkfifo(fifo := Path(FOLDER, "fifo"))
    actions = [(os.POSIX_SPAWN_OPEN, 0, str(fifo), os.O_RDONLY, 0)]
    program = f"import os; os.posix_spawn('/bin/true', ['true'], {{}}, file_actions={actions})"
    with subprocess.Popen([sys.executable, "-c", program]):
        subprocess.run(["sh", "-c", 'sleep "$0"; : > "$1"', str(SECONDS), fifo], check=True)


def poll():
    with Path(FOLDER, "log").open("w") as log:
        while True:
            print(Path(FOLDER, "stop").exists(), file=log, flush=True)
            time.sleep(0.02)


def spin():
    with Path(FOLDER, "other log").open("w"):
        while True:
            pass


def work(name):
    globals()[name]()
    print("saved")


own = NAMES[int(os.environ["RANK"])]
threading.Thread(target=work, args=(own,), name=own).start()
sys.exit(3)
