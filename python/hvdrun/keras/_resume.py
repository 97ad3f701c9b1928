"""Decides how an epoch goes on after a change of ranks has cut it short."""

from typing import NamedTuple


class Extent(NamedTuple):
    """An epoch's length on the rank that has the most. None means unknown or endless."""

    steps: int | None
    batches: int | None  # The length of the data, which `steps_per_epoch` does not change.
    ranks: int

    @property
    def length(self) -> int | None:
        return self.steps if self.batches is None else self.batches


def is_whole_epoch(whole: Extent | None, given: Extent, done: int, was_read: bool) -> bool | None:
    """Whether the data `given` to `fit` still holds the `done` batches. None if it cannot be told.

    `whole` is the extent that the epoch began with. `was_read` says whether the program has looked
    at the number of batches done, without which it cannot have left them out.
    """
    if whole is None:
        return None if was_read else True
    is_resized = given.ranks != whole.ranks
    if is_resized and not was_read:
        return True
    for now, before in ((given.steps, whole.steps), (given.batches, whole.batches)):
        if now is not None and now + done == before:
            return False
    if not was_read or (given.batches is not None and given.batches == whole.batches):
        return True
    if not is_resized or given.length is None or whole.length is None:
        return None
    # The program has shared out the data again, and either share may have been rounded.
    least = (whole.length - 1) * whole.ranks // given.ranks
    most = -(-(whole.length + 1) * whole.ranks // given.ranks)
    fits_whole, fits_rest = (least < n < most for n in (given.length, given.length + done))
    if fits_whole == fits_rest or (fits_whole and given.batches is None):
        return None
    return fits_whole


def batches_done(whole: Extent | None, given: Extent, done: int) -> int:
    """`done` in batches of the `given` data. If that was shared out again, each rank's is another
    number of batches, and the same number of samples is done."""
    if whole is None or given.length == whole.length:
        return done
    return done * whole.ranks // given.ranks


def is_exact(whole: Extent | None, given: Extent, done: int, is_shuffled: bool) -> bool:
    """Whether `batches_done` are the very samples that are done, in data shared out by stride."""
    if whole is None or given.length == whole.length:
        return True
    return not is_shuffled and done * whole.ranks % given.ranks == 0
