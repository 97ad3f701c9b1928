"""This process's position among the ranks of its host, which JAX may need before `init`."""

import os
import re
from typing import NamedTuple

from hvdrun.common import job

# The innermost starter comes first: torchrun may itself have been started by mpirun.
_VARIABLES = (
    ("HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"),
    ("LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"),
    ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"),
)


class LocalPlace(NamedTuple):
    rank: int = 0
    size: int = 1
    gpus_per_task: int | None = None  # How many GPUs srun was asked to give each rank.


def find() -> LocalPlace:
    """The starter's numbers are preferred, since they also count the ranks outside `init(comm)`."""
    place = _from_variables() or _from_srun() or LocalPlace()
    if job.is_loaded() and job.current().local_size > place.size:
        return LocalPlace(job.current().local_rank, job.current().local_size)
    return place


def _number(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


def _from_variables() -> LocalPlace | None:
    for names in _VARIABLES:
        rank, size = map(_number, names)
        if rank is not None and size is not None:
            return LocalPlace(rank, max(size, rank + 1))
    return None


def _from_srun() -> LocalPlace | None:
    rank, node = _number("SLURM_LOCALID"), _number("SLURM_NODEID")
    # "4(x2),3" means two nodes with four tasks each, and then one with three.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    sizes = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    if rank is None or node is None or node >= len(sizes):
        return None
    return LocalPlace(rank, sizes[node], _number("SLURM_GPUS_PER_TASK"))
