"""What every Python test shares: the build under test, a clean environment and the CI slice."""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
#: How many tests were left out for want of each option.
NOT_RUN = pytest.StashKey()

pytest_plugins = ["tests.support.cluster", "tests.support.jobs", "tests.support.launches"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked 'full'")
    parser.addoption(
        "--build",
        type=Path,
        help="test this CMake build folder, such as build/dev, instead of the installed package",
    )
    parser.addoption("--chaos", default="0:16", help="the seeds for tests/chaos: ONE or FIRST:END")
    # For the tests of what scripts/setup does not install.
    for name, kind in (("--horovod-gloo", "with Gloo"), ("--horovod-mpi", "with MPI only")):
        parser.addoption(name, type=Path, help=f"an environment that has Horovod 0.28.1 {kind}")
    parser.addoption(
        "--trainers", type=Path, help="an environment with transformers, accelerate and lightning"
    )
    parser.addoption("--lightning-1", type=Path, help="a folder with pytorch-lightning 1.9.5")
    parser.addoption(
        "--other-mpi",
        type=Path,
        action="append",
        default=[],
        help="also test the MPI that is installed under this prefix; repeatable",
    )


def pytest_configure(config):
    # Under nohup, or in the background, jobs would inherit these as ignored. A handler is not.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if build := config.getoption("--build"):
        sys.path.insert(0, str(build.resolve() / "python"))


def pytest_collection_modifyitems(config, items):
    def missing_options(item):
        options = [marker.args[0] for marker in item.iter_markers("needs")]
        options += ["--full" for _ in item.iter_markers("full")]
        return " and ".join(sorted({option for option in options if not config.getoption(option)}))

    left_out = [item for item in items if missing_options(item)]
    config.stash[NOT_RUN] = Counter(map(missing_options, left_out))
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if not missing_options(item)]


def pytest_terminal_summary(terminalreporter, config):
    for options, count in sorted(config.stash.get(NOT_RUN, {}).items()):
        terminalreporter.line(f"NOT RUN: {count} test(s) need {options}; see CONTRIBUTING.md")


@pytest.fixture(scope="session", autouse=True)
def records_outside_the_real_home(tmp_path_factory):
    """For jobs that inherit this process's environment. `clean_env` has a home of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def full(pytestconfig):
    """Whether to run whole matrices instead of a slice."""
    return pytestconfig.getoption("--full")


@pytest.fixture(scope="session")
def build_dir(pytestconfig):
    """The CMake build folder that holds test programs and doubles."""
    return (pytestconfig.getoption("--build") or ROOT / "build" / "release").resolve()


@pytest.fixture(scope="session")
def clean_env(pytestconfig, tmp_path_factory):
    """The whole environment for a job, since a launcher forwards all of it. Copy before changing.

    `hvdrun` and `python` on its PATH are the ones under test.
    """
    path = [str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin"]
    env = {"HOME": str(tmp_path_factory.mktemp("home")), "LANG": "C.UTF-8"}
    if build := pytestconfig.getoption("--build"):
        path.insert(0, str(build.resolve() / "bin"))
        env["PYTHONPATH"] = str(build.resolve() / "python")
    env["PATH"] = os.pathsep.join(path)
    return env
