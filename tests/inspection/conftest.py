import json
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.support.cluster_host import wait_until
from tests.support.launches import DEADLINE


class Job:
    """A running job, seen through `hvdrun status`."""

    def __init__(self, site, launch):
        self.site = site
        self.launch = launch

    def ranks(self, *flags):
        command = ["hvdrun", "status", "--json", *flags, str(self.launch.process.pid)]
        output = self.site.popen(command, stdout=subprocess.PIPE).communicate(timeout=DEADLINE)[0]
        assert self.launch.process.poll() is None, self.launch.stderr
        return json.loads(output)["jobs"][0]["ranks"] if output else []

    def ranks_when(self, condition, flags=("--stacks",)):
        """Asks until all ranks meet the condition, since a busy machine may miss the deadline."""
        seen = []

        def met():
            seen[:] = self.ranks(*flags)
            return seen and all("pid" in rank and condition(rank) for rank in seen)

        try:
            wait_until(met, "the ranks' state", DEADLINE)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{json.dumps(seen, indent=1)}") from None
        return seen

    def ranks_at(self, mark, script="train.py"):
        """Waits until all ranks are on the line of the script that holds `mark`."""
        path = self.site.folder / script
        lines = path.read_text().splitlines()
        line = next(number for number, text in enumerate(lines, 1) if mark in text)
        return self.ranks_when(
            lambda rank: (
                rank["place"]
                and (path.parent / rank["place"]["file"], rank["place"]["line"]) == (path, line)
            )
        )


@pytest.fixture
def start(local):
    """Writes train.py, starts the command, and waits until each rank has printed "ready"."""

    def start(script, command=("python", "train.py"), ranks=1, **options):
        (local.folder / "train.py").write_text(textwrap.dedent(script))
        launch = local.start("-np", ranks, *command, **options)
        return Job(local, launch.wait_for(":ready", ranks))

    yield start
    for launch in local.launches:
        launch.process.kill()
    local.wait_until_idle()


@pytest.fixture
def bare_host(local, tmp_path):
    """The options for a job on a host that has only Python and the launcher's two programs."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("hvdrun", "hvdrun-agent"):
        shutil.copy(shutil.which(name, path=local.env["PATH"]), folder)
    (folder / "python").symlink_to(sys.executable)
    return {"env": {"PATH": folder}}
