"""hvdrun's start-up hook, which lets `hvdrun status` and the hang reports see into this process.

The agent puts this folder first on PYTHONPATH. Any Python may run this file, so it keeps to syntax
that Python 2 can read. HVDRUN_PYTHON_HOOK=0 turns the hook off.
"""

import os
import sys

# Programs and packages that start the real program with a copy of os.environ.
_LAUNCHERS = "accelerate conda deepspeed fabric hatch pdm pipenv poetry torchrun torch.distributed"
_WAYS_TO_START_A_PROGRAM = ("subprocess", "os.exec", "os.spawn", "posix_spawn")


def _is_hook_folder(path):
    # type: (str) -> bool
    """True also for the hook of an outer job, if hvdrun was started from one of its ranks."""
    return os.path.basename(path) == "hvdrun-python-hook"


def _may_be_wrapper():
    # type: () -> bool
    """Whether this process may hand a copy of os.environ to the rank's real program."""
    script = sys.argv[0]
    if script in ("-m", "-c"):
        # The name of the module, or the code, stands just before the arguments.
        with open("/proc/self/cmdline", "rb") as words:
            script = text = os.fsdecode(words.read().split(b"\0")[-len(sys.argv) - 1])
    elif os.path.isfile(script):
        with open(script, "rb") as file:
            text = os.fsdecode(file.read(1 << 16))
    else:
        return False
    name = os.path.basename(script) + "."
    if any(name.startswith(launcher + ".") for launcher in _LAUNCHERS.split()):
        return True
    return "environ" in text and any(way in text for way in _WAYS_TO_START_A_PROGRAM)


def _hide_from_environ():
    # type: () -> None
    """Gives os.environ the user's PYTHONPATH. Children still inherit ours, from the C library."""
    entries = os.environ["PYTHONPATH"].split(os.pathsep)
    kept = [entry for entry in entries if not _is_hook_folder(entry)]
    variables = os.environ._data  # type: ignore[attr-defined]
    if kept:
        variables[b"PYTHONPATH"] = os.fsencode(os.pathsep.join(kept))
    else:
        del variables[b"PYTHONPATH"]


def _run():
    # type: () -> None
    start = None
    try:
        if sys.version_info >= (3, 8):
            import _hvdrun_hook

            start = _hvdrun_hook.start
            if not _may_be_wrapper():
                _hide_from_environ()
    except Exception:
        pass
    sys.path[:] = [entry for entry in sys.path if not _is_hook_folder(entry)]

    # Python 2 clears the globals of a module that nothing refers to.
    this_module = sys.modules.pop("sitecustomize")
    try:
        # The user's or the distribution's own. Python deals with an error from it as it would
        # without us, and ignores the ImportError if there is none.
        import sitecustomize  # noqa: F401
    finally:
        if start is not None:
            start()
        elif "HVDRUN_STANDBY" in os.environ:
            os._exit(1)  # Nothing would keep this standby from running the script.
        del this_module


_run()
