"""Jobs whose ranks stop at breakpoints, and a user at their prompt."""

import re
import textwrap

from tests.support.terminal import Terminal

PRELUDE = """\
import os, sys, time
rank = int(os.environ["HOROVOD_RANK"])
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""


def write_script(site, body):
    (site.folder / "train.py").write_text(PRELUDE + textwrap.dedent(body))


def line_of(site, text):
    lines = (site.folder / "train.py").read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if text in line)
    return number


class Prompt(Terminal):
    def rank(self):
        """Waits for an empty prompt, and returns whose it is."""
        return int(self.wait_for(r"^\[(\d+)\] \(Pdb\)\Z")[1])

    def enter(self, command, rank=None):
        """Returns once the command stands on a finished line."""
        shown = self.rank()
        assert rank in (None, shown), self.text
        line = f"[{shown}] (Pdb) {command}"
        before = self.raw.count(b"\n"), self.lines().count(line)
        self.type(command + "\r")
        self.wait_until(
            lambda: self.raw.count(b"\n") > before[0] and self.lines().count(line) > before[1],
            f"the echo of {command!r}",
        )

    def ask(self, command, rank=None):
        """Returns what stands between the command and the next prompt."""
        self.enter(command, rank)
        self.rank()
        return re.split(r"(?m)^\[\d+\] \(Pdb\).*$", self.text)[-2].strip("\n")


def debug(site, body, *flags, python="python", **options):
    write_script(site, body)
    return Prompt(site, ["hvdrun", *(flags or site.two), python, "train.py"], **options)
