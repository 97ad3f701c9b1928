"""The drift check on PyTorch's parameters."""

import array
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.parameter import is_lazy

from hvdrun.common import drift
from hvdrun.common.process_sets import ProcessSet
from hvdrun.torch.reduction.parameter import TrackedParameter, now

_CHUNK = 1 << 21  # elements; bounds the memory that the magnitudes take


class DriftHints(NamedTuple):
    """What a rank tells the others before each step, so that all compare after the same steps."""

    suspects: bool
    rates: int  # a digest of the learning rates


class ParameterDriftCheck:
    """Also compares after every step for which the learning rates differ, and for as long as the
    replicas are apart. A job then fails at its end only if they were apart after its last step."""

    def __init__(self, process_set: ProcessSet) -> None:
        self._check = drift.DriftCheck("gradients.drift", process_set)
        self._since = now()
        self._is_asked = False

    def start_afresh(self) -> None:
        """Leaves out parameters until they are reduced again, which all ranks will then see."""
        self._since = now()

    def hints(self, param_groups: Iterable[dict[str, Any]]) -> DriftHints:
        # Reading a tensor would wait for its GPU. In float32, unlike CPUs get the same rates.
        rates = [rate for group in param_groups if isinstance(rate := group.get("lr"), float)]
        return DriftHints(self._check.suspects(), zlib.crc32(array.array("f", rates)))

    def note_hints(self, everyones: Sequence[DriftHints]) -> None:
        """Needed only when the ranks' hints may differ."""
        self._is_asked = len(set(everyones)) > 1

    def after_step(self, step: int, parameters: Iterable[TrackedParameter]) -> None:
        is_asked, self._is_asked = self._is_asked, False
        if not (is_asked or self._check.suspects() or drift.is_due(step)):
            return
        reduced = [t for t in parameters if t.reduced_at > self._since and not is_lazy(t.parameter)]
        reduced = [tracked for tracked in reduced if tracked.parameter.numel()]
        described = [drift.Parameter(t.key, torch.finfo(t.parameter.dtype).eps) for t in reduced]
        rows = [_fingerprint(tracked.parameter) for tracked in reduced]
        fingerprints = [row.tolist() for row in rows]
        self._check.compare(step, described, fingerprints, is_extra=not drift.is_regular(step))


def _fingerprint(parameter: torch.Tensor) -> torch.Tensor:
    values = parameter.detach()
    if values.is_sparse:
        values = torch.cat([values.coalesce().values().flatten(), values._values().new_zeros(1)])
    flat = (torch.view_as_real(values) if values.is_complex() else values).reshape(-1)
    chunks = (chunk.float() for chunk in flat.split(_CHUNK))
    sums = [torch.stack([chunk.sum(), chunk.abs().sum()]) for chunk in chunks]
    means = torch.stack(sums).sum(0) / len(flat)
    return torch.cat([means, flat[drift.sample_indices(len(flat))].float()])
