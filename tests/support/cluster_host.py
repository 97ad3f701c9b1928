"""One host of the test cluster: running commands on it, and looking at it from outside."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def tool(name):
    return shutil.which(name, path=SYSTEM_PATH)


def wait_until(condition, what, timeout=60):
    """Returns the first true result of `condition`, for states that announce no event."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return result


@contextlib.contextmanager
def children_in_pid_namespace(pid):
    """Unlike `nsenter --pid` this puts no process in between, so signals reach the command."""

    def enter(path):
        with open(path) as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
                raise OSError(ctypes.get_errno(), f"cannot enter {path}")

    enter(f"/proc/{pid}/ns/pid")
    try:
        yield
    finally:
        enter("/proc/self/ns/pid")


@dataclass
class HostSpec:
    name: str
    interface: str = "eth0"
    port: int = 22
    shell: str = "/bin/bash"
    #: An SSH banner, and start-up files that write to stdout and stderr.
    noisy_login: bool = False
    #: Interface name to an address that leads nowhere, such as {"docker0": "172.17.0.1/16"}.
    decoys: dict = field(default_factory=dict)
    shm_size: str = "1g"
    #: False leaves it to Host.start_sshd().
    sshd: bool = True
    sshd_config: tuple = ()
    #: Folders besides /etc whose changes stay on this host, such as "/opt".
    private: tuple = ()
    #: The command and added variables of process 1, as in a container.
    init: tuple = ("env", "--ignore-signal=CHLD", "sleep", "infinity")
    init_env: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Process:
    pid: int  #: As the test sees it.
    inner_pid: int  #: As the host sees it.
    argv: list


class Host:
    def __init__(self, cluster, spec, index):
        self.cluster, self.spec, self.name = cluster, spec, spec.name
        self.address = f"10.77.{index // 200}.{index % 200 + 1}"
        self.address6 = f"fd77::{index + 1:x}"
        self.folder = cluster.folder / spec.name
        #: Where the test finds this host's home. On the host it is `cluster.home`.
        self.home = cluster.home if cluster.shared_home or index == 0 else self.folder / "home"
        self.pid = None
        self._sshd = None

    def popen(self, argv, *, env=None, cwd=None, user=None, **options):
        """Starts a command here. `env` is added to the clean one; a value of None removes."""
        variables = {**self.cluster.env, **(env or {})}
        enter = [tool("nsenter"), "-t", self.pid, "-n", "-m", "-u", "-i"]
        enter += [tool("env"), f"--chdir={cwd or self.cluster.work}"]
        if user:
            enter += [tool("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        options.setdefault("stdin", subprocess.DEVNULL)
        return self.cluster.spawn(
            self.pid,
            [*enter, "--", *argv],
            env={name: str(value) for name, value in variables.items() if value is not None},
            **options,
        )

    def run(self, argv, *, input=None, timeout=120, check=False, text=True, **options):
        """Runs a command here to its end and captures its output. A string goes to `sh -c`."""
        argv = ["sh", "-c", argv] if isinstance(argv, str) else argv
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if input is not None:
            pipes["stdin"] = subprocess.PIPE
        process = self.popen(argv, text=text, **{**pipes, **options})
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired as expired:
            process.kill()
            output = f"{expired.stdout!r}\n{expired.stderr!r}"
            raise AssertionError(f"{argv} ran for over {timeout} s:\n{output}") from None
        assert not check or process.returncode == 0, f"{argv}: {process.returncode}\n{stderr}"
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def write(self, path, text, mode="644"):
        """Writes a file that only this host sees."""
        private = ("/etc", "/run", "/dev/shm", self.cluster.home, *self.spec.private)
        assert any(Path(path).is_relative_to(p) for p in private), f"{path} is not private"
        script = 'mkdir -p "${1%/*}" && rm -f "$1" && cat >"$1" && chmod "$2" "$1"'
        self.run(["sh", "-c", script, "sh", path, mode], input=text, check=True)

    def processes(self):
        """What is alive here, but for process 1 and the listening sshd."""
        namespace = os.readlink(f"/proc/{self.pid}/ns/pid")
        own = {self.pid, self._sshd and self._sshd.pid}
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(entry / "ns/pid") != namespace or int(entry.name) in own:
                    continue
                lines = (entry / "status").read_text(errors="replace").splitlines()
                status = {key: value.split() for key, _, value in (s.partition(":") for s in lines)}
                if status["State"][0] not in "ZX":
                    argv = os.fsdecode((entry / "cmdline").read_bytes()).rstrip("\0").split("\0")
                    found.append(Process(int(entry.name), int(status["NSpid"][-1]), argv))
        return found

    def wait_until_idle(self, timeout=60):
        try:
            wait_until(lambda: not self.processes(), "processes to end", timeout)
        except AssertionError:
            raise AssertionError(f"left on {self.name}: {self.processes()}") from None

    def kill(self, inner_pid, number=signal.SIGKILL):
        """Signals a process by the id that it has on this host, such as a rank's os.getpid()."""
        (process,) = (p for p in self.processes() if p.inner_pid == int(inner_pid))
        os.kill(process.pid, number)

    def cut(self):
        """Drops this host's packets silently, in both directions."""
        self.cluster.configure_switch([f"link set port{self.pid} nomaster"])

    def reconnect(self):
        self.cluster.configure_switch([f"link set port{self.pid} master switch"])

    def firewall(self, rules):
        """Filters what comes in, with nftables rules."""
        chain = f"chain input {{ type filter hook input priority 0; {rules}; }}"
        self.run(["nft", "-f", "-"], input=f"table inet test {{ {chain}; }}\n", check=True)

    def ignore(self, other=None):
        """Drops what comes from one more host, silently. Without a host, ends all filtering."""
        if other is None:
            self.run(["nft", "flush", "ruleset"], check=True)
        else:
            self.firewall(f"ip saddr {other.address} drop; ip6 saddr {other.address6} drop")

    def shrink_send_buffers(self):
        """Makes TCP's send buffers so small that a sender often finds them full."""
        self.run("echo 4096 16384 65536 >/proc/sys/net/ipv4/tcp_wmem", check=True)

    def traffic(self):
        """Bytes (received, sent) on this host's link so far."""
        for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines():
            name, _, counters = line.partition(":")
            if name.strip() == self.spec.interface:
                return int(counters.split()[0]), int(counters.split()[8])
        raise AssertionError(f"{self.name} has no {self.spec.interface}")

    @property
    def sshd_pid(self):
        return self._sshd.pid

    def start_sshd(self, wait=True):
        command = [tool("sshd"), "-D", "-f", self.folder / "sshd_config"]
        self._sshd = self.popen([*command, "-E", self.folder / "sshd.log"])
        if wait:
            self.wait_for_sshd()

    def wait_for_sshd(self):
        def listening():
            assert self._sshd.poll() is None, self.sshd_log()
            return "Server listening" in self.sshd_log()

        wait_until(listening, f"sshd on {self.name}")

    def stop_sshd(self):
        self._sshd.terminate()
        self._sshd.wait()
        (self.folder / "sshd.log").unlink()

    def sshd_log(self):
        log = self.folder / "sshd.log"
        return log.read_text() if log.exists() else ""
