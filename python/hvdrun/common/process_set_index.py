"""Adds and removes the runtime's process sets, and finds one without a search through all."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from hvdrun import _core
from hvdrun.common.operation import ADD_PROCESS_SET, REMOVE_PROCESS_SET, Operation


class _Tables(NamedTuple):
    ranks: dict[int, tuple[int, ...]]
    # Ascending. Several sets have the same ranks only after an elastic job has shrunk.
    ids: dict[tuple[int, ...], list[int]]

    def insert(self, process_set_id: int, ranks: Sequence[int]) -> None:
        self.ranks[process_set_id] = tuple(ranks)
        bisect.insort(self.ids.setdefault(tuple(ranks), []), process_set_id)


class ProcessSetIndex:
    """A copy of the runtime's sets, read at first use. Ranks are given in ascending order."""

    def __init__(self) -> None:
        self._tables: _Tables | None = None

    def find(self, ranks: Sequence[int]) -> int | None:
        return next(iter(self._load().ids.get(tuple(ranks), ())), None)

    def ranks_of(self, process_set_id: int) -> tuple[int, ...] | None:
        return self._load().ranks.get(process_set_id)

    def add(self, ranks: Sequence[int]) -> int:
        """Returns the new id. Every rank of the job must call."""
        tables = self._load()
        added = self._run(Operation(ADD_PROCESS_SET, numbers=tuple(ranks))).value()
        tables.insert(added, ranks)
        return added

    def remove(self, process_set_id: int) -> None:
        """Every rank of the job must call."""
        tables = self._load()
        self._run(Operation(REMOVE_PROCESS_SET, process_set_id=process_set_id))
        ranks = tables.ranks.pop(process_set_id)
        tables.ids[ranks].remove(process_set_id)
        if not tables.ids[ranks]:
            del tables.ids[ranks]

    def forget(self) -> None:
        self._tables = None

    def _load(self) -> _Tables:
        if self._tables is None:
            tables = _Tables({}, {})
            for known in _core.process_set_ids():
                tables.insert(known, _core.process_set_ranks(known))
            self._tables = tables
        return self._tables

    def _run(self, change: Operation) -> _core.Request:
        try:
            return _core.run(change, (), None, None)
        except BaseException:
            self.forget()  # A change whose wait was interrupted still takes effect.
            raise
