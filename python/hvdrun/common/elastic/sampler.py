"""A sampler that divides the rest of an epoch among the current ranks."""

import itertools
import random
from collections.abc import Iterator, Sized
from dataclasses import dataclass

from hvdrun.common import basics, job


@dataclass
class _Pass:
    """What this process has done with the sampler since the epoch began or was resumed."""

    has_recorded: bool = False
    has_ended: bool = False
    #: The progress that `set_epoch` has cleared, in case the loop over the sampler is not over.
    cleared: int = 0


class ElasticSampler:
    """Yields this rank's indices. Keep it in the state, and call `record_batch` after each step.

    Every sample is then committed once in each epoch. To give all ranks equally many, the epoch's
    last batch may repeat up to `size() - 1` of them.
    """

    def __init__(self, dataset: Sized, shuffle: bool = True, seed: int = 0) -> None:
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.epoch = 0
        self.processed_num = 0
        self._pass = _Pass()
        self._order: tuple[object, list[int]] = (None, [])
        self.reset()

    def set_epoch(self, epoch: int) -> None:
        """Begins an epoch. Call it before the loop over the sampler, at its top, or after it.

        Passing the current epoch again keeps its progress, unless such a loop has run since the
        epoch began or was resumed.
        """
        own = self._pass
        if epoch != self.epoch:
            self.epoch, self.processed_num, self._pass = epoch, 0, _Pass()
        elif own.has_recorded or own.has_ended:
            own.cleared, self.processed_num = own.cleared + self.processed_num, 0
        self.reset()

    def record_batch(self, batch_idx: int, batch_size: int) -> None:
        """Counts one batch of every rank as done."""
        self.processed_num += self._pass.cleared + batch_size * self.num_replicas
        self._pass.has_recorded, self._pass.cleared = True, 0

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "processed_num": self.processed_num}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.epoch = state_dict["epoch"]
        self.processed_num = state_dict["processed_num"]
        self._pass = _Pass()
        self.reset()

    def reset(self) -> None:
        """Divides the unprocessed samples among the ranks."""
        if basics.is_initialized():
            self.num_replicas, self.rank = basics.size(), basics.rank()
        elif not hasattr(self, "rank"):
            raise ValueError(job.NOT_INITIALIZED)
        self.remaining_indices = self._epochs_order()[self.processed_num :]
        self.num_samples = -(-len(self.remaining_indices) // self.num_replicas)
        self.total_size = self.num_samples * self.num_replicas

    def _epochs_order(self) -> list[int]:
        """Cached, since shuffling a million indices would delay a recovery by a second."""
        key = (len(self.dataset), self.shuffle, self.seed + self.epoch)
        if self._order[0] != key:
            self._order = (key, list(range(len(self.dataset))))
            if self.shuffle:
                random.Random(self.seed + self.epoch).shuffle(self._order[1])
        return self._order[1]

    def __iter__(self) -> Iterator[int]:
        own = self._pass
        own.cleared = 0
        padded = itertools.cycle(self.remaining_indices)
        yield from itertools.islice(padded, self.rank, self.total_size, self.num_replicas)
        own.has_ended = True

    def __len__(self) -> int:
        return self.num_samples
