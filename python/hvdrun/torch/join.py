"""join() for PyTorch, after which all ranks have the same model."""

from hvdrun.common import control
from hvdrun.common.objects import allgather_object
from hvdrun.torch import sync_batch_norm
from hvdrun.torch.reduction import handover, levelling


def join(device: int = -1) -> int:
    """Waits until every rank has joined, and returns the last to do so. `device` is ignored.

    Meanwhile this rank adds nothing to the others' allreduces and allgathers. It then gets their
    weights, optimizer state, schedulers, gradient scalers and SyncBatchNorm statistics.
    """
    with handover.offering_gradients():
        last = control.join(device)
    own = levelling.meetings_without_some_rank(), sync_batch_norm.count_new_batches()
    meetings, batches = zip(*allgather_object(own, "join.progress"), strict=True)
    levelling.level(list(meetings))
    sync_batch_norm.level(list(batches))
    return last
