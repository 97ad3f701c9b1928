"""How soon a breakpoint on another host gives a prompt, beside Python's own on this one."""

import sys
import time
from collections.abc import Iterator

from benchmarks.setting import Command, Figures, Setting
from benchmarks.table import Table
from tests.support.launches import ClusterSite
from tests.support.terminal import Terminal

SCRIPT = """\
import os, time
if os.environ.get("RANK", "1") == "1":
    time.sleep(1)  # For the other rank, and attach, to have started.
    print("stopping at", time.monotonic())
    breakpoint()
    pass
"""


def debugging(setting: Setting) -> Iterator[Table]:
    job = f"-H node1,node2 {sys.executable} stop.py"
    jobs = {
        "hvdrun": ["sh", "-c", f"exec hvdrun {job}"],
        "hvdrun attach": ["sh", "-c", f'exec hvdrun attach "$(hvdrun --detach {job})"'],
        "Python alone": [sys.executable, "stop.py"],
    }
    table = Table("From breakpoint() to the prompt")
    with setting.cluster(2) as cluster:
        (cluster.work / "stop.py").write_text(SCRIPT)

        def measure(command: Command) -> Figures:
            terminal = Terminal(ClusterSite(cluster), command)
            while b"(Pdb)" not in terminal.raw and terminal.launch.process.poll() is None:
                time.sleep(0.001)
            prompted = time.monotonic()
            stopped = float(terminal.wait_for(r"stopping at (\S+)")[1])
            terminal.type("c\r")
            terminal.finish()
            return {"the first breakpoint": prompted - stopped}

        for name, figures in setting.in_turns(jobs, measure).items():
            for row, value in figures.items():
                table.add(name, row, value)
    yield table
