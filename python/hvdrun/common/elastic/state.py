"""What a worker keeps through a change of ranks."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from hvdrun import _core
from hvdrun.common import arrays, basics, objects, rounds
from hvdrun.common.elastic.sampler import ElasticSampler
from hvdrun.common.exceptions import HostsUpdatedInterrupt
from hvdrun.common.operation import ALLREDUCE, Max, Operation


def any_rank(flag: bool, name: str) -> bool:
    """Whether `flag` is true on any rank. It returns only once all ranks have called it."""
    operation = Operation(ALLREDUCE, name, reduction=Max)
    return bool(arrays.run(operation, [np.array([flag], np.uint8)])[0][0])


class State:
    """A subclass provides `save`, `restore` and `sync`, which copies from rank 0."""

    def __init__(
        self,
        bcast_object: Callable[..., Any] = objects.broadcast_object,
        get_rank: Callable[[], int] = basics.rank,
    ) -> None:
        self._bcast_object = bcast_object
        self._rank = get_rank
        self._reset_callbacks: list[Callable[[], Any]] = []

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], Any]]) -> None:
        """Registers callbacks that run after every change of ranks, before the state is synced."""
        self._reset_callbacks.extend(callbacks)

    def on_reset(self) -> None:
        self.reset()
        for callback in self._reset_callbacks:
            callback()

    def commit(self) -> None:
        """Saves the state and checks for a change of hosts. Every rank must call it.

        Once it has returned on any rank, no failure takes the job back past this point.
        """
        self.save()
        self.check_host_updates()

    def check_host_updates(self) -> None:
        """Raises HostsUpdatedInterrupt, on all ranks together, if hosts are to join or leave."""
        known = _core.elastic_state()
        if known == rounds.NOT_ELASTIC:
            return
        changing = any_rank(known == rounds.CHANGING, "elastic.check")
        rounds.note_commit()
        if changing:
            raise HostsUpdatedInterrupt(skip_sync=True)

    def save(self) -> None:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        raise NotImplementedError

    def reset(self) -> None:
        """Adapts to new ranks."""


class ObjectState(State):
    """Each keyword becomes an attribute that is saved as a deep copy, and synced by pickling.

    An ElasticSampler is restored and synced in place, since the data pipeline refers to it.
    """

    def __init__(
        self,
        bcast_object: Callable[..., Any] = objects.broadcast_object,
        get_rank: Callable[[], int] = basics.rank,
        **kwargs: Any,
    ) -> None:
        super().__init__(bcast_object, get_rank)
        for name in kwargs:
            if hasattr(State, name):
                raise ValueError(f"a state cannot keep {name!r}, which is one of its methods")
        self._names = list(kwargs)
        for name, value in kwargs.items():
            setattr(self, name, value)
        self._saved_state: dict[str, Any] = {}
        ObjectState.save(self)

    def save(self) -> None:
        self._saved_state = {
            name: value.state_dict() if isinstance(value, ElasticSampler) else self._snapshot(value)
            for name, value in self._attributes()
        }

    def restore(self) -> None:
        for name, value in self._attributes():
            if isinstance(value, ElasticSampler):
                value.load_state_dict(self._saved_state[name])
            else:
                setattr(self, name, self._restored(value, self._saved_state[name]))

    def sync(self) -> None:
        """Copies rank 0's values and saves them, so that `restore` gives all ranks the same."""
        for name, value in self._attributes():
            if isinstance(value, ElasticSampler):
                value.load_state_dict(self._bcast_object(value.state_dict()))
            else:
                setattr(self, name, self._synced(value))
        ObjectState.save(self)

    def on_reset(self) -> None:
        for _, value in self._attributes():
            if isinstance(value, ElasticSampler):
                value.load_state_dict(value.state_dict())
        super().on_reset()

    def _attributes(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in self._names]

    # How one attribute is kept. A subclass overrides these for its framework's objects.

    def _snapshot(self, value: Any) -> Any:
        return copy.deepcopy(value)

    def _restored(self, value: Any, snapshot: Any) -> Any:
        return copy.deepcopy(snapshot)

    def _synced(self, value: Any) -> Any:
        return self._bcast_object(value)
