"""Starts jobs, and finds them again as a user does."""

import json
import re

from tests.support.cluster_host import wait_until
from tests.support.launches import shell

WAIT = "until [ -e go ]; do sleep 0.02; done"
WAITING = shell(f"echo ready; {WAIT}")


class Jobs:
    def __init__(self, site, home):
        self.site, self.home = site, home
        self.start, self.run, self.folder = site.start, site.run, site.folder
        self.place = home / ".local/state/hvdrun/jobs"

    def detach(self, *words, **options):
        """Returns the job's id."""
        printed = self.run("--detach", *words, **options).stdout
        assert re.fullmatch(r"[a-f][0-9a-f]{15}\n", printed)
        return printed.strip()

    def recent(self, *job):
        return json.loads(self.run("status", "--recent", "--json", *job).stdout)["jobs"]

    def record(self, job):
        (only,) = self.recent(job)
        return only

    def await_state(self, job, state):
        wait_until(lambda: self.record(job)["state"] == state, f"the state {state}")

    def await_log(self, job, text, count=1):
        wait_until(lambda: self.run("logs", job).stdout.count(text) >= count, repr(text))

    def edit_record(self, job, **fields):
        path = self.place / job / "record.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), **fields}))

    def release(self):
        (self.folder / "go").touch()
