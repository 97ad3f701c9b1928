"""The start-up hook changes nothing that a program could mind."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.launches import by_rank

OTHER_PYTHONS = sorted(Path.home().glob(".pyenv/versions/*/bin/python"))

SELF_PORTRAIT = """
import json, os, signal, sys, threading
print(json.dumps({
    "path": sys.path,
    "PYTHONPATH": os.environ.get("PYTHONPATH"),
    "threads": threading.active_count(),
    "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
    "sitecustomize": getattr(sys.modules.get("sitecustomize"), "__file__", None),
    "torch": "torch" in sys.modules,
}))
"""


def output_of(local, script, python="python", flags=(), **options):
    (local.folder / "train.py").write_text(textwrap.dedent(script))
    job = local.run("-np", 1, python, *flags, "train.py", **options)
    assert job.stderr == ""
    return by_rank(job.stdout)[0]


@pytest.mark.parametrize("has_own", [False, True], ids=["alone", "with a sitecustomize"])
def test_a_script_sees_what_it_would_see_without_hvdrun(local, has_own):
    if has_own:
        (local.folder / "site").mkdir()
        (local.folder / "site/sitecustomize.py").write_text("import sys; sys.path.append('/mine')")
        local.env = {**local.env, "PYTHONPATH": f"{local.folder}/site::/nowhere"}
    else:
        local.env = {name: value for name, value in local.env.items() if name != "PYTHONPATH"}
    [hooked] = output_of(local, SELF_PORTRAIT)
    plain = local.popen(["python", "train.py"], stdout=subprocess.PIPE).communicate()[0]
    assert json.loads(hooked) == json.loads(plain)
    assert ("/mine" in json.loads(hooked)["path"]) == has_own


def test_an_error_in_the_users_sitecustomize_is_still_shown(local):
    (local.folder / "sitecustomize.py").write_text("raise ValueError('mine')")
    job = local.run("-np", 1, "python", "-c", "", env={"PYTHONPATH": local.folder})
    assert "ValueError: mine" in job.stderr


def test_a_blocked_signal_waits_for_the_program(local):
    script = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        print(signal.sigwait([signal.SIGUSR1]).name)
    """
    assert output_of(local, script) == ["SIGUSR1"]


def test_an_answer_imports_nothing(start, local):
    script = """
        import os, sys, time
        before = set(sys.modules)
        print("ready", flush=True)
        while not os.path.exists("go"): time.sleep(0.02)
        assert set(sys.modules) == before
    """
    job = start(script)
    job.ranks_when(lambda rank: rank["responsive"])
    (local.folder / "go").touch()
    job.launch.finish()


def test_a_long_tmpdir_works_and_is_left_empty(start, local):
    folder = local.folder / ("long" * 40)
    folder.mkdir()
    job = start("print('ready', flush=True); import time; time.sleep(999)", env={"TMPDIR": folder})
    job.ranks_when(lambda rank: rank["responsive"])
    assert list(folder.iterdir())
    job.launch.process.terminate()
    local.wait_until_idle()
    assert not list(folder.iterdir())


def test_a_job_runs_where_the_hook_cannot_be_written(local):
    script = "import os; print(len(os.listdir('/proc/self/task')))"
    assert output_of(local, script) == ["2"]
    assert output_of(local, script, env={"TMPDIR": sys.executable}) == ["1"]


def test_a_bad_switch_is_an_error(local):
    job = local.start("-np", 1, "true", env={"HVDRUN_PYTHON_HOOK": "maybe"})
    assert job.process.wait() != 0
    assert "HVDRUN_PYTHON_HOOK" in job.stderr


@pytest.mark.parametrize(
    "python", [sys.executable, *OTHER_PYTHONS], ids=lambda p: Path(p).parts[-3]
)
def test_any_python_forks_and_exits_without_a_warning(local, python):
    script = """
        import os, sys
        if os.fork() == 0:
            sys.exit()
        os.wait()
        print(len(os.listdir("/proc/self/task")) == (2 if sys.version_info >= (3, 8) else 1))
    """
    assert output_of(local, script, python, ["-W", "always"]) == ["True"]
