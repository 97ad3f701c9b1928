"""Nothing that a job has logged is erased or held back."""

import subprocess

from tests.support.cluster_host import wait_until
from tests.support.launches import shell

LOGS = ("--output-filename", "logs")


def logs_in(site):
    """The text of each file that is not empty, by its path in the folder."""
    root = site.folder / "logs"
    files = (file for file in root.rglob("*") if file.is_file() and file.stat().st_size)
    return {str(file.relative_to(root)): file.read_text() for file in files}


def test_each_run_sets_the_last_ones_logs_aside(local):
    local.run("-np", 11, *LOGS, *shell("[ $RANK != 3 ] || echo first"))
    (local.folder / "logs/rank.03/checkpoint").write_text("the program's own")
    local.run("-np", 1, *LOGS, "echo", "second")
    local.run("-np", 1, *LOGS, "echo", "third")
    assert logs_in(local) == {
        "earlier.1/rank.03/stdout": "[3]<stdout>:first\n",
        "earlier.2/rank.0/stdout": "[0]<stdout>:second\n",
        "rank.0/stdout": "[0]<stdout>:third\n",
        "rank.03/checkpoint": "the program's own",
    }
    assert sorted(path.name for path in local.folder.glob("logs/rank.*")) == ["rank.0", "rank.03"]


def test_two_jobs_at_once_keep_their_logs_apart(local):
    first = local.start("-np", 1, *LOGS, *shell("echo ready; cat"), stdin=subprocess.PIPE)
    first.wait_for("ready")
    second = local.run("-np", 1, *LOGS, "echo", "second")
    assert "this job's logs go to logs/concurrent.1" in second.stderr
    first.process.communicate(b"first\n")
    assert logs_in(local) == {
        "rank.0/stdout": "[0]<stdout>:ready\n[0]<stdout>:first\n",
        "concurrent.1/rank.0/stdout": "[0]<stdout>:second\n",
    }


def test_the_launchers_messages_and_each_failure_block_are_saved(local):
    flags = ("-np", 1, "--verbose", "--max-restarts", 1, *LOGS)
    job = local.run(*flags, *shell("echo bad batch >&2; exit 3"), status=3)
    own = [line for line in job.whole_stderr.splitlines() if not line.startswith("[0]")]
    saved = logs_in(local)["hvdrun.log"]
    assert saved.splitlines() == own
    assert saved.count("Its last lines of stderr:\n    bad batch\n") == 2


def test_a_failure_before_any_rank_has_started_is_saved(local):
    missing = local.run("-np", 1, *LOGS, "./missing", status=127)
    no_rank = local.run("-H", "localhost:2", "--show-ranks", 2, *LOGS, "true", status=2)
    assert logs_in(local) == {
        "earlier.1/hvdrun.log": missing.whole_stderr,
        "hvdrun.log": no_rank.whole_stderr,
    }


def test_an_unfinished_line_reaches_the_log_files_and_a_redirected_stdout(local):
    script = shell("printf 'loading... '; read -r _; echo done")
    job = local.start("-np", 1, *LOGS, *script, stdin=subprocess.PIPE)
    unfinished = "[0]<stdout>:loading... "
    wait_until(lambda: logs_in(local).get("rank.0/stdout") == unfinished, "the log file")
    job.wait_for(unfinished).process.stdin.close()
    assert job.finish().stdout == logs_in(local)["rank.0/stdout"] == unfinished + "done\n"


def test_a_redirect_into_the_folder_stays_with_its_own_run(local):
    (local.folder / "logs").mkdir()
    inner = "hvdrun -np 1 --output-filename logs sh -c 'exit 3' 2>logs/hvdrun.log"
    local.run("-np", 1, *shell(inner), status=3)
    assert logs_in(local)["hvdrun.log"] == "hvdrun: rank 0 on localhost exited with code 3\n"
