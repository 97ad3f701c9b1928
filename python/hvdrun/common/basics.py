"""Joining and leaving the job, and questions about it. Every framework's module exports these."""

import atexit
import os
import sys
from collections.abc import Sequence
from typing import Any

from hvdrun import _core
from hvdrun.common import (
    failed_exit,
    final_drift,
    init_arguments,
    inspection,
    job,
    rounds,
    settings,
)
from hvdrun.common import process_sets as _process_sets
from hvdrun.common.operation import Adasum, Average, Max, Min, Product, Sum
from hvdrun.common.process_sets import (
    ProcessSet,
    add_process_set,
    global_process_set,
    is_mpi_comm,
    remove_process_set,
)

__all__ = [
    "Adasum",
    "Average",
    "Max",
    "Min",
    "ProcessSet",
    "Product",
    "Sum",
    "add_process_set",
    "ccl_built",
    "cross_rank",
    "cross_size",
    "cuda_built",
    "ddl_built",
    "global_process_set",
    "gloo_built",
    "gloo_enabled",
    "init",
    "is_homogeneous",
    "is_initialized",
    "local_rank",
    "local_size",
    "mpi_built",
    "mpi_enabled",
    "mpi_threads_supported",
    "nccl_built",
    "rank",
    "remove_process_set",
    "rocm_built",
    "shutdown",
    "size",
    "start_timeline",
    "stop_timeline",
]

_asked_for_dynamic_sets = False
_timeline_allowed = False


def init(
    comm: Sequence[int] | Any | None = None, process_sets: Sequence[ProcessSet] | str | None = None
) -> None:
    """Joins the job, waiting for the other ranks. A script run alone is a job of one.

    `comm` narrows the job to a list of the launched ranks, or to an mpi4py communicator.
    `process_sets` is a list of sets to register, or "dynamic" to allow `add_process_set`.
    """
    global _asked_for_dynamic_sets, _timeline_allowed
    if isinstance(process_sets, str) and process_sets.lower() == "dynamic":
        _asked_for_dynamic_sets = True  # It holds for later calls too.
        process_sets = None
    dynamic = settings.switch("HOROVOD_DYNAMIC_PROCESS_SETS", False) or _asked_for_dynamic_sets
    sets = init_arguments.checked_sets(process_sets)
    mpi_comm = comm if is_mpi_comm(comm) else None
    members = () if mpi_comm is not None else init_arguments.checked_members(comm)
    init_arguments.resolve_communicators(sets, mpi_comm, members)
    if os.environ.get("HVDRUN_JOB_ID"):  # The launcher waits for this rank even if init fails.
        failed_exit.watch()
    if not is_initialized():
        address = 0 if mpi_comm is None else sys.modules["mpi4py.MPI"]._addressof(mpi_comm)
        _core.set_inspector(inspection.inspect)
        _core.init(members, address, init_arguments.static_ranks(sets, mpi_comm))
        _timeline_allowed = bool(os.environ.get("HOROVOD_TIMELINE"))
        atexit.unregister(_at_exit)
        atexit.register(_at_exit)
    job.load()
    if size() > 1:
        failed_exit.watch()
    if rounds.is_elastic():
        rounds.begin()
    _process_sets.attach(sets, mpi_comm, dynamic)
    job.announce_membership_change()


def shutdown() -> None:
    """Leaves the job. The other ranks go on, and only the operations that need this rank fail.

    Once it has left, it raises ReplicaDriftError if training has ended with the replicas apart.
    """
    leave(at_exit=False)
    final_drift.raise_at_shutdown()


def _at_exit() -> None:
    leave(at_exit=True)
    final_drift.fail_at_exit()


def leave(at_exit: bool) -> None:
    try:
        _core.shutdown(at_exit)
    finally:  # The rank has left even if a signal handler raises while its transfers finish.
        job.forget()
        _process_sets.detach()


def is_initialized() -> bool:
    return job.is_loaded()


def rank() -> int:
    return job.current().rank


def size() -> int:
    return job.current().size


def local_rank() -> int:
    """This process's position among the ranks of its host."""
    return job.current().local_rank


def local_size() -> int:
    return job.current().local_size


def cross_rank() -> int:
    """This process's position among the ranks that have its local rank."""
    return job.current().cross_rank


def cross_size() -> int:
    return job.current().cross_size


def is_homogeneous() -> bool:
    """Whether every host has the same number of ranks."""
    return bool(job.current().is_homogeneous)


def mpi_enabled() -> bool:
    return job.is_loaded() and bool(job.current().mpi_enabled)


def gloo_enabled() -> bool:
    return job.is_loaded() and bool(job.current().gloo_enabled)


def mpi_threads_supported() -> bool:
    """Whether the script's own threads may call MPI beside the runtime."""
    if not job.current().mpi_enabled:
        raise ValueError("this job does not use MPI: start it with --mpi")
    return bool(job.current().mpi_threads_supported)


def mpi_built() -> bool:
    return bool(job.read_property("mpi_built"))


def gloo_built() -> bool:
    return bool(job.read_property("gloo_built"))


def nccl_built() -> int:
    """The version code of NCCL or RCCL, or 0."""
    return job.read_property("nccl_version")


def cuda_built() -> bool:
    return bool(job.read_property("cuda_built"))


def rocm_built() -> bool:
    return bool(job.read_property("rocm_built"))


def ddl_built() -> bool:
    """False: there is no back end for IBM's DDL."""
    return False


def ccl_built() -> bool:
    """False: there is no back end for Intel's oneCCL."""
    return False


def start_timeline(file_path: str | os.PathLike[str], mark_cycles: bool = False) -> None:
    """Has rank 0 record operations in a Chrome trace. HOROVOD_TIMELINE must be set at init."""
    job.current()
    if not _timeline_allowed:
        raise ValueError("start_timeline() needs HOROVOD_TIMELINE=DYNAMIC to be set before init()")
    _core.start_timeline(os.fsencode(file_path), mark_cycles)


def stop_timeline() -> None:
    """Ends the recording. The file is complete when this returns."""
    job.current()
    _core.stop_timeline()


def _get_process_set_ids_and_ranks() -> dict[int, list[int]]:
    job.current()
    return _process_sets.ids_and_ranks()


failed_exit.watch_from_import()
