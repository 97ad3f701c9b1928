"""The arguments of a distributed optimizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hvdrun.common.operation import Adasum, Average, Sum
from hvdrun.common.optimizer_options import check_passes, check_predivide
from hvdrun.common.process_sets import ProcessSet, global_process_set


@dataclass(frozen=True)
class Settings:
    compression: Any
    sparse_as_dense: bool = False
    gradient_predivide_factor: float = 1.0
    op: int = Average
    passes: int = 1
    average_passes: bool = False
    num_groups: int = 0
    groups: int | Sequence[Sequence[Any]] | None = None
    process_set: ProcessSet = global_process_set
    scale_local_gradients: bool = True
    drift_check: bool = True
    #: What `load_model` could not restore. The optimizer then cannot train until it is rewrapped.
    unrestored: str | None = None

    def __post_init__(self) -> None:
        if self.op not in (Average, Sum, Adasum):
            raise ValueError("a Keras optimizer takes op=Average, op=Sum or op=Adasum")
        if self.op == Adasum and self.passes > 1:
            raise ValueError(
                "op=Adasum takes no backward_passes_per_step: "
                "give the optimizer gradient_accumulation_steps instead"
            )
        check_predivide(self.gradient_predivide_factor, self.op)
        check_passes(self.passes)

    def require_restored(self) -> None:
        if self.unrestored is not None:
            raise ValueError(
                f"cannot train with the loaded optimizer: it was saved {self.unrestored}\n"
                "  Wrap it again with the process set and the local layers that it should have, "
                "and compile the model with the result."
            )
