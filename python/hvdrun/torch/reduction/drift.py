"""The drift check on PyTorch's parameters."""

from collections.abc import Iterable

import torch
from torch.nn.parameter import is_lazy

from hvdrun.common import drift
from hvdrun.common.process_sets import ProcessSet
from hvdrun.torch.reduction.parameter import TrackedParameter, now

_CHUNK = 1 << 21  # elements; bounds the memory that the magnitudes take


class ParameterDriftCheck:
    def __init__(self, process_set: ProcessSet) -> None:
        self._check = drift.DriftCheck("gradients.drift", process_set)
        self._since = now()

    def start_afresh(self) -> None:
        """Leaves out parameters until they are reduced again, which all ranks will then see."""
        self._since = now()

    def after_step(self, step: int, parameters: Iterable[TrackedParameter]) -> None:
        if not drift.is_due(step):
            return
        reduced = [t for t in parameters if t.reduced_at > self._since and not is_lazy(t.parameter)]
        reduced = [tracked for tracked in reduced if tracked.parameter.numel()]
        described = [drift.Parameter(t.key, torch.finfo(t.parameter.dtype).eps) for t in reduced]
        rows = [_fingerprint(tracked.parameter) for tracked in reduced]
        self._check.compare(step, described, [row.tolist() for row in rows])


def _fingerprint(parameter: torch.Tensor) -> torch.Tensor:
    values = parameter.detach()
    if values.is_sparse:
        values = torch.cat([values.coalesce().values().flatten(), values._values().new_zeros(1)])
    flat = (torch.view_as_real(values) if values.is_complex() else values).reshape(-1)
    chunks = (chunk.float() for chunk in flat.split(_CHUNK))
    sums = [torch.stack([chunk.sum(), chunk.abs().sum()]) for chunk in chunks]
    means = torch.stack(sums).sum(0) / len(flat)
    return torch.cat([means, flat[drift.sample_indices(len(flat))].float()])
