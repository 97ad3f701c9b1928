"""Whether one launch has started all ranks of the world, so that none needs the store's help.

Each rank decides from its own variables. It never asks the store, which a stranger can write. A
false yes would shut out a real rank, so every doubt counts as a no.
"""

import os

from hvdrun.common import job
from hvdrun.torch_distributed.channels import has_rendezvous


def is_one_launch(rank: int, size: int) -> bool:
    """`rank` and `size` are the world's. A subgroup's could match the launch's by chance."""
    launched_rank, launched_size = _place_under_hvdrun() or (0, 0)
    is_under_hvdrun = (rank, size) == (launched_rank, launched_size)
    return is_under_hvdrun or _is_under_torchrun(rank, size, launched_size)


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
