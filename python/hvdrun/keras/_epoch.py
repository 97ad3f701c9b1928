"""One epoch of `fit` on this rank: which batches it takes, and how many steps it has made."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from hvdrun.keras import _backend
from hvdrun.keras._internals import EpochData


class Epoch:
    """An execution is one call of the model's train function, of up to `steps_per_execution` steps.

    Callbacks may set the public attributes until the first batch.
    """

    def __init__(self, number: int, data: EpochData, executor: Any, width: int) -> None:
        self.number = number
        self.data = data
        #: The number of steps in a full execution.
        self.width = width
        #: The number of batches of the rank that has the most, if it is known.
        self.longest = data.steps
        #: Whether ranks that have run out of data wait in a join.
        self.uses_join = False
        #: The number of batches at the start of the data to pass over.
        self.to_skip = 0
        #: Called once those batches have been read.
        self.after_skipping: Callable[[], None] = lambda: None
        #: The number of batches of this epoch that are done, and that the data lacks.
        self.left_out = 0
        #: The number of batches read, and the number of those that were trained on.
        self.position = self.steps = 0
        #: False if the data ended in the last execution. Other ranks may then still be inside it,
        #: so this rank must start no collective before it joins.
        self.is_in_step = True
        self._executor = executor
        self._iterator: Iterator[Any] | None = None
        self._taken: list[Any] | None = None
        self._hooks: list[Callable[[int, Any], None]] = []
        self._has_executed = False

    def before_each_step(self, hook: Callable[[int, Any], None]) -> None:
        """Has the next execution run step by step, with `hook(index, batch)` before each."""
        self._hooks.append(hook)

    def replace_data(self, data: EpochData) -> None:
        """Has this epoch read other data than `fit` was given. All ranks must call it, or none."""
        self.data, self.longest = data, data.steps

    def executions(self, after_each: Callable[["Epoch"], None]) -> Iterator[tuple[Any, ...]]:
        """What Keras loops over. It calls `after_each` when an execution's callbacks have run."""
        for item in self.data.executions:
            self._iterator = item[-1]
            if self.position < self.to_skip and not self._skip(item[-1]):
                continue
            yield self._read_ahead(item) if _backend.NAME == "torch" else item
            after_each(self)
        if not self._has_executed:  # On JAX, Keras fails in an epoch without an execution.
            self._taken = []
            yield item

    def owns(self, iterator: Iterator[Any]) -> bool:
        """False for a `train_on_batch` that a callback makes."""
        return iterator is self._iterator

    def execute(self, function: Any, state: Any, iterator: Iterator[Any]) -> tuple[Any, Any, int]:
        """Returns the logs, the state and the number of steps made."""
        hooks, self._hooks = self._hooks, []
        batches, self._taken = self._taken, None
        is_first, self._has_executed = not self._has_executed, True
        if batches is None and hooks:
            batches = self._executor.take(iterator)
        logs, count = {}, 0
        if batches is None:
            try:
                logs, state, count = self._executor.run(function, state, iterator)
            except StopIteration:
                batches = []
        for batch in batches or ():
            for hook in hooks:
                change = lambda: hook(self.position + count, batch)  # noqa: B023, E731
                state = self._executor.change_optimizer(state, change)
            logs, state, _ = self._executor.run(function, state, iter([batch]))
            count += 1
        if batches == [] and not is_first:
            raise StopIteration
        self.position += count
        self.steps += count
        self.is_in_step = count > 0 and self.position % self.width == 0
        return logs, state, count

    def _read_ahead(self, item: tuple[Any, ...]) -> tuple[Any, ...]:
        """On PyTorch, Keras reads an execution's batches into a list, and passes over an empty one.

        So they are taken here, and Keras fills its list with the iterator that they came from.
        """
        if self._taken is None:
            self._taken = self._executor.take(item[-1])
        has_ended = self._has_executed and not self._taken
        return *item[:-1], iter(()) if has_ended else itertools.repeat(item[-1])

    def _skip(self, iterator: Iterator[Any]) -> bool:
        """Reads one execution's batches. Returns whether Keras should make that execution."""
        batches = self._executor.take(iterator)
        skipped = min(len(batches), self.to_skip - self.position)
        self.position += skipped
        if len(batches) < self.width:
            self.to_skip = self.position
        if self.position == self.to_skip:
            self.after_skipping()
        if skipped == self.width:
            return False
        self._taken = batches[skipped:]
        return True
