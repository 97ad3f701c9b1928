"""torchrun's flags for output, and the file in which a rank records its error."""

import json
import os
import sys

import pytest

from tests.support.launches import by_rank, shell

TALK = shell("echo out $RANK; echo err $RANK >&2")
TWO = ("--nproc-per-node", 2, "--log-dir", "logs")


def logs(folder):
    """The content of each file of the one run, by its path in the run's folder."""
    (run,) = folder.iterdir()
    return {str(f.relative_to(run)): f.read_text() for f in run.rglob("*") if f.is_file()}


def test_redirects_hide_a_stream_and_tee_shows_it_with_torchruns_prefix(local):
    job = local.run(*TWO, "-r", "0:1", "-t", "1:2", *TALK)
    assert job.stdout == "[1]<stdout>:out 1\n"
    assert sorted(job.stderr.splitlines()) == ["[0]<stderr>:err 0", "[default1]:err 1"]
    assert logs(local.folder / "logs") == {
        "attempt_0/0/stdout.log": "out 0\n",
        "attempt_0/1/stderr.log": "err 1\n",
    }


def test_the_filter_hides_ranks_from_the_terminal_but_not_from_files(local):
    job = local.run(*TWO, "--local-ranks-filter", 1, "--tee", 1, *TALK)
    assert (job.stdout, job.stderr) == ("[default1]:out 1\n", "[1]<stderr>:err 1\n")
    assert logs(local.folder / "logs")["attempt_0/0/stdout.log"] == "out 0\n"
    job = local.run("--nproc-per-node", 2, "--local-ranks-filter", 0, *TALK)
    assert by_rank(job.stdout) == {0: ["out 0"]}


def test_without_a_folder_redirected_output_can_still_be_found(local):
    job = local.run("--redirects", 3, *TALK, env={"TMPDIR": local.folder})
    (folder,) = local.folder.glob("torchelastic_*")
    assert (job.stdout, job.headline()) == ("", f"redirected output goes to {folder}")
    assert logs(folder)["attempt_0/0/stdout.log"] == "out 0\n"
    job = local.run("--redirects", 3, "--log-dir", "/dev/null", *TALK)
    assert by_rank(job.stdout) == {0: ["out 0"]}


def test_a_folder_that_cannot_be_made_starts_no_rank(local):
    job = local.run("--log-dir", "/dev/zero/logs", *TALK, status=2)
    assert job.stdout == "" and "--log-dir: cannot create /dev/zero/logs" in job.stderr


def test_a_prefix_template(local):
    template = "${role_name}$local_rank/${rank} $hostname $$ ${other} ${rank $"
    flags = [*TWO, "--tee", "1:1", "--role", "r", "--local-ranks-filter", 1]
    expected = f"r1/1 {os.uname().nodename} $ ${{other}} ${{rank $out 1\n"
    assert local.run(*flags, "--log-line-prefix-template", template, *TALK).stdout == expected
    env = {"TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE": template}
    assert local.run(*flags, *TALK, env=env).stdout == expected
    assert local.run(*flags, "--no-prefix", *TALK).stdout == "out 1\n"


def test_matching_lines_are_copied(local):
    flags = ["--log-dir", "logs", "--tee", 3, "--duplicate-stdout-filters", "a,,b,loss"]
    local.run(*flags, *shell(r"printf 'a\na,b\nstep\nlo'; printf 'ss 1'; echo loss >&2"))
    found = logs(local.folder / "logs")
    assert found["attempt_0/filtered_stdout.log"] == "[default0]:a,b\n[default0]:loss 1\n"
    assert "attempt_0/filtered_stderr.log" not in found


def test_each_run_and_each_attempt_has_a_folder(local):
    script = "echo try $TORCHELASTIC_RESTART_COUNT; [ $TORCHELASTIC_RESTART_COUNT = 1 ]"
    flags = ["--log-dir", "logs", "-r", 1, "--max-restarts", 1, "--rdzv-id", "../id"]
    local.run(*flags, *shell(script))
    expected = {f"attempt_{n}/0/stdout.log": f"try {n}\n" for n in range(2)}
    assert logs(local.folder / "logs") == expected
    local.run(*flags, "true")
    assert len(list(local.folder.glob("logs/.._id_*"))) == 2


@pytest.mark.cluster
def test_each_host_has_a_folder_with_its_local_ranks(remote):
    job = remote.run("-H", "node1,node2", *TWO, "--tee", 1, "--local-ranks-filter", 1, *TALK)
    assert sorted(job.stdout.splitlines()) == ["[default1]:out 1", "[default1]:out 3"]
    (file,) = remote.folder.glob("logs/*_node2_*/attempt_0/0/stdout.log")
    assert file.read_text() == "out 2\n"


RECORDS = """
import atexit, os, sys
from torch.distributed.elastic.multiprocessing.errors import record

@record
def main():
    atexit.register(print, "goodbye", file=sys.stderr)
    raise ValueError("bad batch")

main()
"""


def test_what_record_writes_is_in_the_failure_block_once_and_in_the_files(local):
    (local.folder / "train.py").write_text(RECORDS)
    env = {"TORCHELASTIC_ERROR_FILE": "cause.json"}
    job = local.run("--log-dir", "logs", "train.py", env=env, status=1)
    block = job.stderr[job.stderr.index("hvdrun: rank 0 on localhost exited with code 1") :]
    assert "The error that it recorded:\n    Traceback" in block
    assert block.count('train.py", line 8, in main') == 1
    assert block.endswith("    ValueError: bad batch\n  Its last lines of stderr:\n    goodbye\n")

    saved = json.loads(logs(local.folder / "logs")["attempt_0/0/error.json"])
    assert saved["message"]["message"] == "ValueError: bad batch"
    saved["message"]["errorCode"] = 1
    assert json.loads((local.folder / "cause.json").read_text()) == saved


def record(traceback):
    return json.dumps({"message": {"extraInfo": {"py_callstack": traceback, "timestamp": "1"}}})


def fail_with(site, content, *flags, **options):
    """Returns the failure block of a job whose last rank leaves `content` in its error file."""
    (site.folder / "content").write_bytes(os.fsencode(content))
    script = """[ $((RANK + 1)) = $WORLD_SIZE ] || exec sleep 1000
        cat content >"$TORCHELASTIC_ERROR_FILE"; echo noise >&2; exit 3"""
    return site.run(*flags, "--show-ranks", "none", *shell(script), status=3, **options).stderr


def test_a_recorded_error_that_stderr_lacks_is_shown_beside_it(site):
    block = fail_with(site, record("Traceback\nKeyError: é\n"), *site.two)
    assert block == (
        f"hvdrun: rank 1 on {site.names[1]} exited with code 3\n"
        "  The error that it recorded:\n    Traceback\n    KeyError: é\n"
        "  Its last lines of stderr:\n    noise\n"
    )


def test_a_long_record_is_cut(local):
    block = fail_with(local, record("frame\n" * 5000 + "Error: " + "x" * 5000), "-np", 1)
    assert len(block) < 1500 and "Error: xxx" in block


@pytest.mark.parametrize(
    "content",
    ["", "{", "[1]", '{"message": 1}', "\udcff", "[" * 100000 + "]" * 100000, record("x" * 300000)],
    ids=range(7),
)
def test_a_record_that_cannot_be_used_leaves_the_usual_block(local, content):
    block = fail_with(local, content, "-np", 1, env={"TORCHELASTIC_ERROR_FILE": "cause.json"})
    assert block.endswith("exited with code 3\n  Its last lines of stderr:\n    noise\n")
    cause = json.loads((local.folder / "cause.json").read_text())["message"]
    assert (f"hvdrun: {cause['message']}\n", cause["errorCode"]) == (block, 3)
    assert int(cause["extraInfo"]["timestamp"]) > 0


def test_a_record_does_not_outlive_its_attempt(local):
    script = """[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exit 4
        echo '{"message": "first"}' >"$TORCHELASTIC_ERROR_FILE"; exit 3"""
    job = local.run("--max-restarts", 1, *shell(script), status=4)
    assert job.stderr.count("The error that it recorded:\n    first\n") == 1


def test_the_launchers_error_file_is_written_only_for_a_failure(local):
    env = {"TORCHELASTIC_ERROR_FILE": "cause.json"}
    local.run("true", env=env)
    assert not (local.folder / "cause.json").exists()
    local.run("no-such-program", env=env, status=127)
    assert json.loads((local.folder / "cause.json").read_text())["message"]["errorCode"] == 127
    job = local.run("false", env={"TORCHELASTIC_ERROR_FILE": "no/folder"}, status=1)
    assert "warning: cannot write no/folder" in job.stderr


@pytest.mark.full
def test_torchrun_reads_the_error_file_of_an_hvdrun_inside_it(local):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--no-python"]
    job = local.run(*shell("exit 3"), prefix=[*torchrun, "--local-addr=127.0.0.1"], status=1)
    assert "error_file: /" in job.stderr and "Failed to parse" not in job.stderr
