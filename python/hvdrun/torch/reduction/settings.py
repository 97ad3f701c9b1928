"""The arguments of DistributedOptimizer."""

from typing import Any, NamedTuple

import torch

from hvdrun.common.compression import NoneCompressor
from hvdrun.common.operation import Sum
from hvdrun.common.process_sets import ProcessSet


class Settings(NamedTuple):
    process_set: ProcessSet
    op: int = Sum
    compression: Any = NoneCompressor
    predivide: float = 1.0
    sparse_as_dense: bool = False
    groups: int | list[list[torch.Tensor]] | None = None
    passes_per_step: int = 1
    drift_check: bool = False
