"""Runs the real launcher, on this machine or on the test cluster, behind one interface."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster_host import Process, wait_until

DEADLINE = 120


def shell(script):
    return ["sh", "-c", script]


def python(script):
    return [sys.executable, "-I", "-S", "-c", script]


def by_rank(text, stream="stdout"):
    """Each rank's lines, without their prefixes."""
    lines = {}
    for rank, line in re.findall(rf"^\[(\d+)\]<{stream}>:(.*)$", text, re.MULTILINE):
        lines.setdefault(int(rank), []).append(line)
    return lines


class Launch:
    """A running launcher. Its output goes to files, unless `options` say otherwise."""

    def __init__(self, site, argv, **options):
        site.launches.append(self)
        self.files = [site.folder / f".{name}{len(site.launches)}" for name in ("out", "err")]
        with self.files[0].open("wb") as out, self.files[1].open("wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            self.process = site.popen([str(word) for word in argv], **{**streams, **options})

    @property
    def raw(self):
        return self.files[0].read_bytes()

    @property
    def stdout(self):
        return self.raw.decode(errors="replace")

    @property
    def whole_stderr(self):
        return self.files[1].read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        """Without the note on hosts that take over 3 s, which any start may on a busy machine."""
        return re.sub(r"(?m)^hvdrun: waiting for \d+ of \d+ hosts?: .*\n", "", self.whole_stderr)

    def headline(self):
        """The first line of the launcher's last message."""
        return ["", *re.findall(r"(?m)^hvdrun: (.*)$", self.stderr)][-1]

    def wait_for(self, text, count=1):
        def seen():
            ended = self.process.poll() is not None
            found = (self.stdout + self.whole_stderr).count(text) >= count
            assert found or not ended, f"it ended without {text!r}:\n{self.stdout}{self.stderr}"
            return found

        try:
            wait_until(seen, repr(text), DEADLINE)
        except AssertionError:
            print(self.stdout[-2000:], self.whole_stderr[-4000:], sep="\n")
            raise
        return self

    def signal(self, number):
        self.process.send_signal(number)
        return self

    def finish(self, status=0):
        assert self.process.wait(DEADLINE) == status, self.stdout[-2000:] + self.stderr[-4000:]
        return self


class Site:
    """`two` holds the flags for two ranks, and `names` their hosts."""

    def __init__(self, folder):
        self.folder = folder
        self.launches = []

    def start(self, *words, prefix=(), **options):
        return Launch(self, [*prefix, "hvdrun", *words], **options)

    def run(self, *words, status=0, **options):
        return self.start(*words, **options).finish(status)

    def environments(self, *words, **options):
        """The variables of each rank."""
        self.last = self.run(*words, *shell("env -0 >env.$HOROVOD_RANK"), **options)
        found = {}
        for file in list(self.folder.glob("env.*")):
            entries = os.fsdecode(file.read_bytes()).split("\0")[:-1]
            found[int(file.suffix[1:])] = dict(entry.split("=", 1) for entry in entries)
            file.unlink()
        return [found[rank] for rank in range(len(found))]

    def named(self, name):
        """The job's processes with this name in `ps`."""
        found = []
        for process in self.processes():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{process.pid}/comm").read_text().strip() == name:
                    found.append(process)
        return found

    def wait_until_idle(self):
        try:
            wait_until(lambda: not self.processes(), "processes to end")
        except AssertionError:
            raise AssertionError(f"left behind: {self.processes()}") from None

    def close(self):
        for launch in self.launches:
            launch.process.kill()
            launch.process.wait()


class LocalSite(Site):
    two = ("-np", 2)
    names = ("localhost", "localhost")

    def __init__(self, env, folder):
        super().__init__(folder)
        self.env = env

    def popen(self, argv, env=None, cwd=None, **options):
        variables = {name: str(value) for name, value in {**self.env, **(env or {})}.items()}
        return subprocess.Popen(argv, env=variables, cwd=cwd or self.folder, **options)

    def processes(self):
        """Whatever lives and runs in the site's folder."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (entry / "cwd").readlink() == self.folder:
                    argv = os.fsdecode((entry / "cmdline").read_bytes()).rstrip("\0").split("\0")
                    found.append(Process(int(entry.name), int(entry.name), argv))
        return found


class ClusterSite(Site):
    two = ("-H", "node1:1,node2:1")
    names = ("node1", "node2")

    def __init__(self, cluster):
        super().__init__(cluster.work)
        self.cluster = cluster
        self.popen = cluster.popen

    def __getitem__(self, name):
        return self.cluster[name]

    def processes(self, *names):
        """Whatever lives on these hosts, or on any, but for sshd's own."""
        hosts = [self[name] for name in names] or [self.cluster.launcher, *self.cluster.hosts]
        return [p for host in hosts for p in host.processes() if "sshd" not in p.argv[0]]


@pytest.fixture
def local(clean_env, tmp_path):
    site = LocalSite(clean_env, tmp_path.resolve())
    yield site
    site.close()
