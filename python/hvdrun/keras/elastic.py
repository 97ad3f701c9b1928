"""Elastic training with `Model.fit`: `hvd.elastic`."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from hvdrun._keras2.state import AnyModelState
from hvdrun.common import arrays, basics, rounds
from hvdrun.common.elastic import ElasticSampler, ObjectState, State, run
from hvdrun.common.exceptions import HostsUpdatedInterrupt
from hvdrun.common.objects import allgather_object
from hvdrun.common.operation import ALLREDUCE, Operation, Sum
from hvdrun.keras import _backend, _resume, _splits
from hvdrun.keras._array_internals import arrays_of
from hvdrun.keras._epoch import Epoch
from hvdrun.keras._fit import FitCallback, Logs
from hvdrun.keras._torch_buffers import buffers_of

__all__ = [
    "CommitStateCallback",
    "ElasticSampler",
    "KerasState",
    "ObjectState",
    "State",
    "UpdateBatchStateCallback",
    "UpdateEpochStateCallback",
    "run",
]

_UNCLEAR = (
    "cannot tell whether the data given to fit still holds the {} batches of this epoch that are "
    "done, since the program has read state.batch\n"
    "  Pass skip_done=True to UpdateBatchStateCallback if it does, or skip_done=False if the "
    "program leaves them out."
)
_STARTS_OVER = (
    "fit cannot tell which samples of the interrupted epoch are done, since the data may now be "
    "split or ordered differently, so the epoch starts over. For each sample to be used once, put "
    "an ElasticSampler in the state."
)


class KerasState(AnyModelState):
    """Keeps a model, its optimizer and any other values: `KerasState(model, epoch=0, batch=0)`."""

    def _shared_variables(self) -> list[Any]:
        return [*super()._shared_variables(), *buffers_of(self.model)]


class _StateCallback(FitCallback):
    def __init__(self, state: Any) -> None:
        super().__init__()
        self.state = state


class CommitStateCallback(_StateCallback):
    """Commits after every so many batches and after each epoch. List it after the other two."""

    def __init__(self, state: State, batches_per_commit: int = 1) -> None:
        if batches_per_commit < 1:
            raise ValueError(f"batches_per_commit must be at least 1, not {batches_per_commit}")
        super().__init__(state)
        self.batches_per_commit = batches_per_commit
        self._batches = 0
        self._was_interrupted = False

    def on_train_begin(self, logs: Logs = None) -> None:
        self._batches = 0  # As on a worker that has just joined.

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._batches = 0  # The ranks may have had different numbers of batches.

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        epoch = self.current
        before, self._batches = self._batches, epoch.steps if epoch else self._batches + 1
        is_due = self._batches // self.batches_per_commit > before // self.batches_per_commit
        if is_due and (epoch is None or _all_ranks_go_on(epoch)):
            self._commit()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._commit()

    def on_fit_exit(self) -> None:
        # On JAX, fit replaces the weights by their moving averages even when it is interrupted.
        was_interrupted, self._was_interrupted = self._was_interrupted, False
        if was_interrupted and _backend.NAME == "jax":
            optimizer = self.model.optimizer
            if getattr(getattr(optimizer, "inner_optimizer", optimizer), "use_ema", False):
                self.state.restore()

    def _commit(self) -> None:
        try:
            self.state.commit()
        except HostsUpdatedInterrupt:
            self._was_interrupted = True
            raise


def _all_ranks_go_on(epoch: Epoch) -> bool:
    """A rank that has run out of data cannot commit, so the commit of the epoch's end must do."""
    if not epoch.is_in_step or (epoch.longest is not None and epoch.position >= epoch.longest):
        return False
    if not epoch.uses_join or not rounds.is_elastic():
        return True
    operation = Operation(ALLREDUCE, "keras.training", reduction=Sum)
    return bool(arrays.run(operation, [np.ones(1, np.int32)])[0][0] == basics.size())


class _Report(NamedTuple):
    steps: int | None
    batches: int | None
    was_read: bool
    whole: _resume.Extent | None
    share: _splits.Share | None
    is_repeatable: bool


class UpdateBatchStateCallback(_StateCallback):
    """Keeps `state.batch` at the number of batches done in this epoch, and has `fit` skip those.

    If arrays are split among other ranks, `fit` trains on the samples that are not done. With any
    other data that may have been split again, the epoch starts over.

    It skips none if the state has an ElasticSampler, or if the program has left them out of the
    data. `skip_done` says which is the case, where the length of the data does not.
    """

    def __init__(self, state: Any, *, skip_done: bool | None = None) -> None:
        super().__init__(state)
        self.skip_done = skip_done
        self._remainder: int | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        self._remainder = None

    def on_epoch_data(self, epoch: Epoch) -> None:
        state, data = self.state, epoch.data
        was_read = getattr(state, "batch_was_read", True)
        done = state.batch
        if any(isinstance(value, ElasticSampler) for value in vars(state).values()):
            if data.is_shuffled:
                raise ValueError("an ElasticSampler decides the order: pass shuffle=False to fit")
            data.measure_again()
            epoch.left_out = done
            return
        is_seeded = data.seed_shuffle(getattr(state, "epoch", epoch.number))
        is_repeatable = is_seeded or not data.is_shuffled
        rows = arrays_of(data) if is_repeatable and rounds.is_elastic() else None
        whole = getattr(state, "epoch_extent", None) if done else None
        share = _splits.describe(rows) if rows else None
        own = _Report(data.steps, data.batches, was_read, whole, share, is_repeatable)
        whole, given, was_read, is_repeatable = _gather(own)
        self._check_that_epoch_is_not_short(epoch, given)
        if not done:
            state.epoch_extent = given
            return
        earlier, is_whole, layout = whole.splits if whole else (), self.skip_done, None
        if rows and earlier and given.splits and is_whole is not False:
            layout = _splits.find_layout(earlier, given.splits[0], rows)
        if layout and earlier[0].length == given.splits[0].length:
            is_whole = True
        if is_whole is None:
            is_whole = _resume.is_whole_epoch(whole, given, done, was_read)
        if is_whole is None:
            raise ValueError(_UNCLEAR.format(done))
        if not is_whole:
            epoch.left_out, self._remainder = done, given.steps or 0
        elif is_repeatable and _resume.has_same_batches(whole, given):
            epoch.to_skip, state.epoch_extent = done, given
            if self.skip_done is None and not own.was_read:
                state.batch_was_read = False
                epoch.after_skipping = lambda: self._check_that_data_skipped_none(done)
        elif rows and layout and (epoch.uses_join or basics.size() == 1):  # The rest is uneven.
            splits = (*earlier, _splits.Split(given.splits[0].shares, done))
            epoch.replace_data(rows.only(_splits.rows_left(splits, layout, rows)))
            epoch.left_out, state.epoch_extent = done, given._replace(splits=splits)
        else:
            warnings.warn(_STARTS_OVER, RuntimeWarning, stacklevel=2)
            state.batch, state.epoch_extent = 0, given
            # Only a KerasState restores the extent, so another must not bring the old count back.
            if isinstance(state, State):
                state.save()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        epoch = self.current
        self.state.batch = epoch.left_out + epoch.position if epoch else self.state.batch + 1

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.state.batch = 0

    def _check_that_epoch_is_not_short(self, epoch: Epoch, given: _resume.Extent) -> None:
        remainder, self._remainder = self._remainder, None
        if remainder is None:
            return
        epoch.data.measure_again()
        if given.steps == remainder:
            raise ValueError(
                "the program left the batches that were done out of the data, and the next epoch "
                "would lack them too\n"
                "  Give fit the whole data: UpdateBatchStateCallback skips those batches."
            )

    def _check_that_data_skipped_none(self, done: int) -> None:
        """A generator may read `state.batch` only when it is asked for a batch."""
        if self.state.batch_was_read:
            raise ValueError(_UNCLEAR.format(done))


def _gather(own: _Report) -> tuple[_resume.Extent | None, _resume.Extent, bool, bool]:
    """The epoch's earlier extent, its present one, and the two flags if all ranks have set them."""
    reports = [report for report in allgather_object(own, "keras.resume") if report is not None]
    steps, batches, were_read, wholes, shares, are_repeatable = zip(*reports, strict=True)
    most_steps, most_batches = (None if None in each else max(each) for each in (steps, batches))
    is_described = len(shares) == basics.size() and None not in shares
    splits = (_splits.Split(shares, 0),) if is_described else ()
    given = _resume.Extent(most_steps, most_batches, basics.size(), splits)
    return next(filter(None, wholes), None), given, all(were_read), all(are_repeatable)


class UpdateEpochStateCallback(_StateCallback):
    """Keeps `state.epoch` at the number of epochs done, over all calls of `fit`."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.state.epoch += 1
