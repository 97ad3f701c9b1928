"""What ranks write, and what they read."""

import os
import pty
import random
import re
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.cluster_host import wait_until
from tests.support.launches import Launch, by_rank, python, shell

BOTH = shell("echo out $RANK; echo err $RANK >&2")


def test_each_line_is_tagged_and_goes_to_its_own_stream(site):
    job = site.run(*site.two, *BOTH)
    assert sorted(job.stdout.splitlines()) == ["[0]<stdout>:out 0", "[1]<stdout>:out 1"]
    assert sorted(job.stderr.splitlines()) == ["[0]<stderr>:err 0", "[1]<stderr>:err 1"]


def test_timestamps_have_horovodruns_form(local):
    job = local.run("-np", 1, "-prefix-timestamp", "echo", "hi")
    assert re.fullmatch(r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\[0\]<stdout>:hi\n", job.stdout)


def test_lines_written_in_pieces_are_never_torn(site):
    script = """
import os
letter = b"ab"[int(os.environ["RANK"]):][:1]
for size in [7, 5000, 200000] * 20:
    for fd in (1, 2): os.write(fd, letter * size)
    for fd in (1, 2): os.write(fd, letter * size + b"\\n")
"""
    job = site.run(*site.two, *python(script), stderr=subprocess.STDOUT)
    assert job.stdout.count("\n") == 240
    for stream in ("stdout", "stderr"):
        for rank, letter in enumerate("ab"):
            expected = [letter * 2 * size for size in [7, 5000, 200000] * 20]
            assert by_rank(job.stdout, stream)[rank] == expected


def test_any_bytes_pass_from_stdin_through_rank_0_to_stdout(site):
    data = random.Random(1).randbytes(3_000_000)
    (site.folder / "data").write_bytes(data)
    with (site.folder / "data").open() as stdin:
        assert site.run(*site.two, "--no-prefix", "cat", stdin=stdin).raw == data


def test_stdin_that_stays_open_does_not_hold_the_job(local):
    job = local.start("-np", 2, *shell('read -r line; echo "got $line"'), stdin=subprocess.PIPE)
    with job.process.stdin as stdin:
        stdin.write(b"hello\n")
        stdin.flush()
        assert by_rank(job.finish().stdout) == {0: ["got hello"], 1: ["got "]}


def test_closed_standard_streams_are_harmless(local):
    Launch(local, shell("exec hvdrun -np 2 sh -c 'cat; echo x; touch ran$RANK' <&- >&-")).finish()
    assert (local.folder / "ran1").exists()


def test_a_progress_bar_is_live(site):
    script = shell(r"printf '\r10%%\r20%%'; read -r _; printf '\r100%%\n'")
    job = site.start(*site.two, "-np", 1, *script, stdin=subprocess.PIPE)
    job.wait_for("[0]<stdout>:10%\r[0]<stdout>:20%").process.stdin.close()
    assert job.finish().stdout.endswith("20%\r[0]<stdout>:100%\n")


def test_last_words_without_a_newline_are_kept_apart(local):
    job = local.run("-np", 2, "printf", "end")
    assert sorted(job.stdout.split("\n")) == ["[0]<stdout>:end", "[1]<stdout>:end"]


def test_output_of_a_child_that_outlives_its_rank_is_kept(local):
    rank_0 = "(while kill -0 $$ 2>&-; do sleep 0.02; done; echo late; touch said) &"
    script = f"if [ $RANK = 0 ]; then {rank_0} else until [ -e said ]; do sleep 0.02; done; fi"
    assert local.run("-np", 2, *shell(script)).stdout == "[0]<stdout>:late\n"


FLOOD = python("""
import os, select
os.set_blocking(1, False)
line, total = b"x" * 1023 + b"\\n", 0
while total < 100_000_000 and select.select([], [1], [], 1)[1]:
    total += os.write(1, line)
os.set_blocking(1, True)
open("blocked" + os.environ["RANK"], "w").write(str(total))
for _ in range(20): os.write(1, line * 1000)
""")


def start_flood(site, *flags):
    """Returns once both ranks have found their output blocked, and how much they had written."""
    job = site.start(*site.two, *flags, *FLOOD, stdout=subprocess.PIPE)
    files = [site.folder / f"blocked{rank}" for rank in (0, 1)]
    wait_until(lambda: all(f.exists() and f.read_text() for f in files), "the ranks to block")
    return job, sum(int(file.read_text()) for file in files)


def test_a_slow_reader_holds_the_ranks_back_and_loses_nothing(site):
    job, written = start_flood(site)
    assert written < 4_000_000
    with job.process.stdout as pipe:
        assert sum(1 for _ in pipe) == written // 1024 + 40_000
    job.finish()


def test_a_stuck_reader_does_not_keep_a_signal_from_ending_the_job(local):
    job, _ = start_flood(local)
    with job.process.stdout:
        job.signal(signal.SIGTERM).finish(143)
    assert local.processes() == []


def test_a_job_ends_quietly_under_head(site):
    job = site.start(*site.two, "yes", stdout=subprocess.PIPE)
    with job.process.stdout as pipe:
        assert pipe.readline().endswith(b"<stdout>:y\n")
    assert job.finish(141).stderr == ""
    site.wait_until_idle()


def test_a_full_disk_is_reported_once_and_does_not_stop_the_job(local):
    with open("/dev/full", "w") as full:
        job = local.run("-np", 1, *shell("seq 100000; touch done"), stdout=full, status=1)
    assert job.stderr.count("cannot write to stdout: No space left on device") == 1
    assert (local.folder / "done").exists()


def test_output_files_are_laid_out_as_horovodruns_and_ignore_the_filter(local):
    (local.folder / "a/b/rank.03").mkdir(parents=True)
    (local.folder / "a/b/rank.03/stdout").write_text("from an earlier job, and longer\n")
    job = local.run("-np", 11, "--output-filename", "a/b", "--show-ranks", "1,9-10", *BOTH)
    assert sorted(by_rank(job.stdout)) == sorted(by_rank(job.stderr, "stderr")) == [1, 9, 10]
    for rank in range(11):
        folder = local.folder / f"a/b/rank.{rank:02}"
        assert (folder / "stdout").read_text() == f"[{rank}]<stdout>:out {rank}\n"
        assert (folder / "stderr").read_text() == f"[{rank}]<stderr>:err {rank}\n"


def test_output_files_are_written_on_the_launcher_even_for_one_rank(site):
    site.run(*site.two, "-np", 1, "--output-filename", "logs", *BOTH)
    assert (site.folder / "logs/rank.0/stdout").read_text() == "[0]<stdout>:out 0\n"


def test_output_settings_that_cannot_work_are_refused_before_any_rank_starts(local):
    (local.folder / "file").touch()
    job = local.run("-np", 1, "--output-filename", "file/logs", "touch", "ran", status=2)
    assert "cannot create file/logs: Not a directory" in job.stderr
    job = local.run("-H", "localhost:2", "--show-ranks", "2", "touch", "ran", status=2)
    assert "rank 2: the job's last rank is 1" in job.stderr
    assert not (local.folder / "ran").exists()


class Terminal:
    """Runs a command with a new terminal as its controlling one."""

    def __init__(self, site, argv, **options):
        self.fd, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.launch = Launch(site, ["setsid", "--ctty", *argv], **streams, **options)
        os.close(theirs)
        self.screen = b""
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        with suppress(OSError):
            while piece := os.read(self.fd, 4096):
                self.screen += piece

    def answer(self, prompt, keys):
        wait_until(lambda: prompt in self.screen, prompt)
        os.write(self.fd, keys)

    def finish(self, status=0):
        self.launch.finish(status)
        self.reader.join()
        os.close(self.fd)
        return self.screen


def test_colour_is_for_terminals_that_want_it(local):
    def screen(**env):
        return Terminal(local, ["hvdrun", "-np", 1, "echo", "hi"], env=env).finish()

    assert re.fullmatch(rb"\x1b\[\d+m\[0\]<stdout>:\x1b\[0mhi\r\n", screen(TERM="xterm"))
    assert screen(TERM="xterm", NO_COLOR="1") == screen(TERM="dumb") == b"[0]<stdout>:hi\r\n"


def test_a_prompt_shows_on_a_terminal_and_ctrl_c_ends_the_job(local):
    # The process that answers also waits. A shell loses a SIGINT that comes while it forks.
    script = shell('printf "name? "; exec sed -u "s/^/hello /"')
    terminal = Terminal(local, ["hvdrun", "-np", 1, *script])
    terminal.answer(b"name? ", b"you\n")
    terminal.answer(b"hello you", b"\x03")
    assert terminal.finish(130).endswith(b"hvdrun: stopped by SIGINT\r\n")


def test_a_job_in_the_background_leaves_the_terminals_input_alone(local):
    job = "hvdrun -np 1 sh -c 'echo ready; until [ -e typed ]; do sleep 0.02; done'"
    script = f'set -m; {job} & read -r line; touch typed; wait $!; echo "status $? for $line"'
    terminal = Terminal(local, ["bash", "-c", script])
    terminal.answer(b"ready", b"the shell\n")
    assert b"status 0 for the shell" in terminal.finish()


def test_the_launchers_streams_stay_blocking_for_those_who_share_them(local):
    job = local.start("-np", 1, *shell("echo ready; cat"), stdin=subprocess.PIPE).wait_for("ready")
    for fd in (0, 1, 2):
        info = Path(f"/proc/{job.process.pid}/fdinfo/{fd}").read_text()
        assert not int(re.search(r"flags:\s*(\d+)", info)[1], 8) & os.O_NONBLOCK
    job.process.stdin.close()
    job.finish()
