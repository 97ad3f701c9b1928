"""What a standby needs to know of its own process, and how it starts that afresh."""

from __future__ import annotations

import _socket
import os
import sys

from .record import words_in

# A process has these open once it has initialised CUDA, ROCm or Level Zero.
_GPU_DEVICES = ("/dev/nvidia-uvm", "/dev/kfd", "/dev/dri/", "/dev/dxg")
_OOM_SCORE = "/proc/self/oom_score_adj"


def say(message: str) -> None:
    os.write(2, os.fsencode(f"hvdrun: {message}\n"))


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            pass


def _descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        try:
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
        except OSError:
            pass
    return found


def has_opened_gpu() -> bool:
    return any(target.startswith(_GPU_DEVICES) for target in _descriptors().values())


def has_network_socket() -> bool:
    for descriptor, target in _descriptors().items():
        if target.startswith("socket:"):
            socket = _socket.socket(fileno=descriptor)
            family = socket.family
            socket.detach()
            if family in (_socket.AF_INET, _socket.AF_INET6):
                return True
    return False


def _swap_oom_score(score: str) -> str:
    try:
        with open(_OOM_SCORE) as file:
            before = file.read()
        with open(_OOM_SCORE, "w") as file:
            file.write(score)
    except OSError:
        return score
    return before


class OwnProcess:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.command = words_in("/proc/self/cmdline")
        self.directory = os.getcwd()
        #: What start_again() starts with.
        self.variables = dict(entry.split("=", 1) for entry in words_in("/proc/self/environ"))
        self._streams: list[int] = []
        self._oom_score = ""

    def step_aside(self) -> None:
        """Puts the standard streams away, and asks to be killed first if memory runs out."""
        self._streams = [os.dup(stream) for stream in range(3)]
        null = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(null, stream)
        os.close(null)
        self._oom_score = _swap_oom_score("1000")

    def step_in(self) -> None:
        if not self._streams:
            return
        flush_streams()
        for stream, saved in enumerate(self._streams):
            os.dup2(saved, stream)
            os.close(saved)
        self._streams = []
        _swap_oom_score(self._oom_score)

    def start_again(self) -> None:
        """Replaces this process by a new Python with the same command line. Does not return."""
        try:
            self.step_in()
            os.chdir(self.directory)
            for descriptor in _descriptors():
                if descriptor > 2:
                    os.close(descriptor)
            os.execve(sys.executable, self.command, self.variables)
        finally:
            os._exit(1)
