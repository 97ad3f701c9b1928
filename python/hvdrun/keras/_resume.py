"""Decides how an epoch goes on after a change of ranks has cut it short."""

from typing import NamedTuple

from hvdrun.keras._splits import Split, is_unchanged


class Extent(NamedTuple):
    """An epoch's length on the rank that has the most. None means unknown or endless."""

    steps: int | None
    batches: int | None  # The length of the data, which `steps_per_epoch` does not change.
    ranks: int
    #: For arrays, each way in which they have been split among the ranks in this epoch.
    splits: tuple[Split, ...] = ()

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


def has_same_batches(whole: Extent | None, given: Extent) -> bool:
    """Whether the batches that are done are the first of the `given` data, on every rank.

    Without `whole`, the program has set `state.batch` itself, and is taken at its word.
    """
    if whole is None:
        return True
    if len(whole.splits) > 1:
        return False
    if whole.splits and given.splits:
        return is_unchanged(whole.splits[0], given.splits[0])
    is_unknown = given.batches is None or whole.batches is None
    return given.ranks == whole.ranks and (is_unknown or given.batches == whole.batches)
