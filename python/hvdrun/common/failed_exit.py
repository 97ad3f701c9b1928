"""Ends a rank whose main thread has failed, when threads or children keep Python from exiting.

Until the process exits, the other ranks wait for it and the launcher sees no failure. A main thread
that ends with status 0 has not failed: another thread may go on with the collectives.
"""

import contextlib
import ctypes
import os
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from hvdrun.common import exit_status, settings
from hvdrun.common.save_watch import SaveWatch

_LIMIT_VARIABLE = "HVDRUN_EXIT_TIMEOUT"
_POLL_SECONDS = 0.1
_RANK_VARIABLES = ("HVDRUN_JOB_ID", "RANK", "PMI_RANK", "PMIX_RANK", "SLURM_STEP_ID")

# Where an exiting interpreter waits for threads and executors, and for children and queues.
_WAITS = {("threading", "_shutdown"), ("multiprocessing.util", "_exit_function")}
_WAIT_FOR_CHILDREN = (__name__, "_stay_while_children_save")

_rank_pid: int | None = None
_limit = 0.0
_saving_has_ended = threading.Event()


def watch() -> None:
    """Call it at each init. It holds until the process exits, even after shutdown."""
    global _rank_pid, _limit
    _limit = settings.seconds(_LIMIT_VARIABLE, 5)
    if _rank_pid is None:
        exit_status.start_recording()
        _hook_into_exit()
    _rank_pid = os.getpid()


def watch_from_import() -> None:
    """A rank can fail before init."""
    if any(name in os.environ for name in _RANK_VARIABLES):
        with contextlib.suppress(ValueError):  # init refuses a bad limit.
            watch()


def _hook_into_exit() -> None:
    # The interpreter calls this by name, before any exit handler of threading or atexit.
    join_threads = vars(threading)["_shutdown"]

    def shutdown() -> None:
        status = exit_status.of_main_thread(sys._getframe().f_back)
        has_failed = status != 0 and os.getpid() == _rank_pid
        if has_failed:
            _skip_mpi_finalize(status)
            if _limit > 0:
                _start_timer(status)
        join_threads()
        if has_failed and _limit > 0:
            _stay_while_children_save()

    vars(threading)["_shutdown"] = shutdown


def _skip_mpi_finalize(status: int) -> None:
    """At exit mpi4py calls MPI_Finalize, which waits for all other ranks. Have it abort instead."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized() or mpi.COMM_WORLD.size == 1:
        return
    from mpi4py.run import set_abort_status

    set_abort_status(status)


def _stay_while_children_save() -> None:
    """Python joins children only in an exit handler, and by then ours may have left the job. The
    other ranks would fail, and the launcher would soon end this one."""
    while any(not child.daemon and not _has_finalizer(child) for child in _children()):
        if _saving_has_ended.wait(_POLL_SECONDS):
            return


def _has_finalizer(child: Any) -> bool:
    """Whether an exit handler of multiprocessing will stop the child, as it stops a Manager's."""
    finalizers = list(sys.modules["multiprocessing.util"]._finalizer_registry.values())
    return any(child is argument for each in finalizers for argument in each._args or ())


def _start_timer(status: int) -> None:
    started = threading.Event()

    def run(_: object = None) -> None:
        started.set()
        _exit_if_held(status)

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError:
        # Python 3.12.0 to 3.12.2 refuse a new thread by now, but their C API does not.
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(run)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(body))  # The thread runs until the exit.
        ctypes.pythonapi.PyThread_start_new_thread(body, None)
        started.wait(_limit)


def _exit_if_held(status: int) -> None:
    """Grants the limit again and again while a thread or child is saving a checkpoint."""
    try:
        save_watch = SaveWatch(_limit, _wait_while_held)
        save_watch.wait_while_saving()
        precedes_exit_handlers = _main_thread_is_in({_WAIT_FOR_CHILDREN})
        _saving_has_ended.set()
        if precedes_exit_handlers:  # They may yet tell the children to stop.
            save_watch.wait_while_saving()
        children = _children()
        _explain(status, children)
        for child in children:
            child.terminate()
        sys.stdout.flush()
    finally:
        os._exit(status)


def _wait_while_held(seconds: float) -> None:
    """The time that the program's own exit handlers take does not count."""
    held = 0.0
    while held < seconds:
        start = time.monotonic()
        time.sleep(min(seconds, _POLL_SECONDS))
        if _main_thread_is_in({*_WAITS, _WAIT_FOR_CHILDREN}):
            held += time.monotonic() - start


def _children() -> Sequence[Any]:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing.active_children() if multiprocessing else []


def _main_thread_is_in(functions: set[tuple[str, str]]) -> bool:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in functions:
            return True
        frame = frame.f_back
    return False


def _explain(status: int, children: Sequence[Any]) -> None:
    main = threading.main_thread()
    holders = [f"thread {t.name}" for t in threading.enumerate() if not t.daemon and t is not main]
    holders += [f"process {child.name}" for child in children]
    message = (
        f"hvdrun: the main thread ended with status {status}, so this rank exits without waiting "
        f"for {', '.join(holders) or 'its other threads'}\n"
        f"  To wait for longer than {_limit:g} s, set {_LIMIT_VARIABLE}.\n"
    )
    os.write(2, message.encode(errors="replace"))
