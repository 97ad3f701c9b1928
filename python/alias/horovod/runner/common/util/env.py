"""A rank's place in the job, before `init`."""

import os

_VARIABLES = (
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
)


def get_env_rank_and_size() -> tuple[int, int]:
    """As hvdrun or mpirun has set them. A program started without a launcher is rank 0 of 1."""
    for names in _VARIABLES:
        values = [os.environ[name] for name in names if name in os.environ]
        if len(values) == 1:
            raise RuntimeError(f"{' and '.join(names)} must be set together, and only one is")
        if values:
            return int(values[0]), int(values[1])
    return 0, 1
