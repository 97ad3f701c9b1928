"""`hvdrun.run`: Horovod's arguments as a command line for the launcher."""

import os
import pickle
import secrets
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from hvdrun.runner.program import launcher_path
from hvdrun.runner.worker import KEY_VARIABLE, load_signed, sign

Result = TypeVar("Result")
PathText = str | os.PathLike[str]


def run(
    func: Callable[..., Result],
    args: Iterable[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    num_proc: int | None = 1,
    min_num_proc: int | None = None,
    max_num_proc: int | None = None,
    slots: int | None = None,
    reset_limit: int | None = None,
    cooldown_range: Sequence[int] | None = None,
    hosts: str | None = None,
    hostfile: PathText | None = None,
    host_discovery_script: PathText | None = None,
    start_timeout: float | None = None,
    ssh_port: int | None = None,
    ssh_identity_file: PathText | None = None,
    disable_cache: bool | None = None,
    output_filename: PathText | None = None,
    verbose: int | None = None,
    use_gloo: bool | None = None,
    use_mpi: bool | None = None,
    mpi_args: str | None = None,
    network_interface: str | None = None,
    network_interfaces: str | Sequence[str] | None = None,
    executable: PathText | None = None,
    np: int | None = None,
    min_np: int | None = None,
    max_np: int | None = None,
    *,
    sync: bool = False,
    sync_back: Sequence[PathText] = (),
    flags: Sequence[str] = (),
) -> list[Result]:
    """Calls `func(*args, **kwargs)` on every rank and returns the results, by rank.

    The other arguments stand for the launcher's flags of like name, and `flags` takes any others,
    such as `["--exclude", "node3"]`. `num_proc=None` fills every slot. Raises RuntimeError, with
    the first traceback, if the job fails.
    """
    if hosts is not None and hostfile is not None:
        raise ValueError("give hosts or hostfile, not both")
    if use_gloo and use_mpi:
        raise ValueError("give use_gloo or use_mpi, not both")
    if isinstance(flags, str):
        raise TypeError('flags is a list of words, such as ["--exclude", "node3"]')
    if isinstance(sync_back, str | os.PathLike):
        raise TypeError('sync_back is a list of paths, such as ["checkpoints"]')
    interfaces = _renamed(
        "network_interface", network_interface, "network_interfaces", network_interfaces
    )
    if interfaces is not None and not isinstance(interfaces, str):
        interfaces = ",".join(interfaces)

    values = {
        "--num-proc": _renamed("np", np, "num_proc", num_proc),
        "--min-num-proc": _renamed("min_np", min_np, "min_num_proc", min_num_proc),
        "--max-num-proc": _renamed("max_np", max_np, "max_num_proc", max_num_proc),
        "--slots-per-host": slots,
        "--reset-limit": reset_limit,
        "--hosts": hosts,
        "--hostfile": hostfile,
        "--host-discovery-script": host_discovery_script,
        "--start-timeout": start_timeout,
        "--ssh-port": ssh_port,
        "--ssh-identity-file": ssh_identity_file,
        "--output-filename": output_filename,
        "--mpi-args": mpi_args,
        "--network-interface": interfaces,
    }
    switches = {
        "--disable-cache": disable_cache,
        "--verbose": verbose,
        "--gloo": use_gloo,
        "--mpi": use_mpi,
        "--sync": sync,
    }
    words = [f"{flag}={value}" for flag, value in values.items() if value is not None]
    words += [flag for flag, on in switches.items() if on]
    words += [f"--sync-back={os.fspath(each)}" for each in sync_back]
    if cooldown_range is not None:
        words += ["--blacklist-cooldown-range", *map(str, cooldown_range)]

    # A function from a module beside the caller's script is pickled by name. Another interpreter
    # gets only the script's folder, since the rest of sys.path holds this interpreter's libraries.
    path = sys.path if executable is None else sys.path[:1]
    call = cloudpickle.dumps((func, tuple(args), dict(kwargs or {})))
    function = pickle.dumps((path, _places_in_current_folder(path), call))
    return _launch([*words, *flags], executable or sys.executable, function)


def _places_in_current_folder(folders: list[str]) -> dict[str, str]:
    """The relative path of each folder that --sync may send."""
    try:
        here = Path.cwd()
    except FileNotFoundError:
        return {}
    real = {folder: Path(os.path.realpath(folder)) for folder in folders if folder}
    return {
        name: str(path.relative_to(here))
        for name, path in real.items()
        if path.is_relative_to(here)
    }


def _renamed(old_name: str, old: Any, new_name: str, new: Any) -> Any:
    if old is None:
        return new
    warnings.warn(f"{old_name} is deprecated; use {new_name}", DeprecationWarning, stacklevel=3)
    return old


def _launch(flags: list[str], executable: PathText, function: bytes) -> list[Any]:
    worker = Path(__file__).with_name("worker.py").read_text(encoding="utf-8")
    key = secrets.token_hex(32)
    with tempfile.TemporaryDirectory(prefix="hvdrun-call-") as name:
        folder = Path(name)
        (folder / "function").write_bytes(sign(key, "the function", function))
        command = [os.fspath(executable), "-c", worker]
        launcher = [launcher_path(), f"--python-call={folder}", f"--env={KEY_VARIABLE}", *flags]
        status = _wait_for([*launcher, "--", *command], os.environ | {KEY_VARIABLE: key})
        if status != 0:
            error = folder / "error"
            cause = error.read_text(encoding="utf-8") if error.exists() else "its stderr says why"
            raise RuntimeError(f"hvdrun ended with status {status}; {cause}")
        results: list[Any] = []
        for rank in range(int((folder / "size").read_text()) if (folder / "size").exists() else 1):
            if not (folder / str(rank)).exists():
                raise RuntimeError(f"rank {rank} ended without returning from the function")
            signed = (folder / str(rank)).read_bytes()
            results.append(load_signed(key, f"the result of rank {rank}", signed))
        return results


def _wait_for(command: list[str], env: Mapping[str, str]) -> int:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=env) as launcher:
        try:
            return launcher.wait()
        except BaseException:
            # An interrupt in a notebook reaches only this process.
            launcher.terminate()
            launcher.wait()
            raise
