"""Whether one launch has started all ranks of the world, so that none needs the store's help.

Each rank decides from its own variables, call stack and parent. It never asks the store, which a
stranger can write. A false yes would shut out a real rank, so every doubt counts as a no.
"""

import os
import tempfile
import traceback
from pathlib import Path
from typing import Any

import torch.distributed as dist

from hvdrun.common import job
from hvdrun.torch_distributed.channels import has_rendezvous


def is_one_launch(store: dist.Store, rank: int, size: int) -> bool:
    """`rank` and `size` are the world's. A subgroup's could match the launch's by chance."""
    launched_rank, launched_size = _place_under_hvdrun() or (0, 0)
    if (rank, size) == (launched_rank, launched_size):
        return True
    if _is_under_torchrun(rank, size, launched_size):
        return True
    # Each rank of hvdrun may have spawned an equal share of the world.
    if launched_size and size % launched_size == 0:
        share = size // launched_size
        if _is_spawned(rank - launched_rank * share, share, is_likely=True):
            return True
    return _is_spawned(rank, size, is_likely=_is_local(store))


def innermost(store: dist.Store) -> dist.Store:
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return store


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _place_under_hvdrun() -> tuple[int, int] | None:
    if not has_rendezvous():
        return None
    if "HVDRUN_WORKER_ID" in os.environ:
        return (job.current().rank, job.current().size) if job.is_loaded() else None
    rank, size = _number("HOROVOD_RANK"), _number("HOROVOD_SIZE")
    return None if rank is None or size is None else (rank, size)


def _is_under_torchrun(rank: int, size: int, launched_size: int) -> bool:
    """Whether one torchrun has started the world, or one torchrun in each rank of hvdrun."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or rank != _number("RANK"):
        return False
    nodes, local_size = _number("GROUP_WORLD_SIZE") or 0, _number("LOCAL_WORLD_SIZE") or 0
    # hvdrun sets torchrun's variables too, but never lends its ranks a store.
    is_torchrun = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    has_all_nodes = nodes == 1 or (nodes == launched_size and is_torchrun)
    return has_all_nodes and size == _number("WORLD_SIZE") == nodes * local_size


def _is_local(store: dist.Store) -> bool:
    """This proves nothing by itself, since the first of several hosts may call itself localhost."""
    store = innermost(store)
    if isinstance(store, dist.FileStore):
        return Path(store.path).absolute().is_relative_to(tempfile.gettempdir())
    if isinstance(store, dist.TCPStore):
        return store.host in ("localhost", "::1") or store.host.startswith("127.")
    return False


def _is_spawned(index: int, count: int, is_likely: bool) -> bool:
    """Whether this is process `index` of `count` that torch.multiprocessing has started.

    Only a forked process can see the count. Any other has to count its parent's later children,
    which may include helpers, so that evidence is used only if the answer `is_likely` anyway.
    """
    if not 0 <= index < count or _spawn_argument("_wrap", "i") != index:
        return False
    if (started := _spawn_argument("start_processes", "nprocs")) is not None:
        return bool(started == count)
    return is_likely and index + 1 + _later_siblings() >= count


def _spawn_argument(function: str, name: str) -> Any:
    """An argument of this thread's innermost call of that function of PyTorch's, or None."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__")
        if (module, frame.f_code.co_name) == ("torch.multiprocessing.spawn", function):
            return frame.f_locals.get(name)
    return None


def _later_siblings() -> int:
    """The kernel lists each thread's children in the order in which it started them."""
    for file in Path(f"/proc/{os.getppid()}/task").glob("*/children"):
        try:
            children = file.read_text().split()
        except OSError:
            continue  # The thread has just ended.
        if (own := str(os.getpid())) in children:
            return len(children) - 1 - children.index(own)
    return 0
