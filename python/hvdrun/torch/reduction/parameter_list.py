"""Which parameters an optimizer has, and what the ranks call them."""

import collections
import gc
import hashlib
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from hvdrun.common import job, rounds
from hvdrun.common.process_sets import ProcessSet
from hvdrun.torch import parameter_groups
from hvdrun.torch.reduction import backward
from hvdrun.torch.reduction.exchange import GradientExchange
from hvdrun.torch.reduction.parameter import TrackedParameter, now
from hvdrun.torch.reduction.settings import Settings

if TYPE_CHECKING:
    from hvdrun.torch.reduction.replica import Replica

_COPY = " (copy)"


class ParameterList:
    """`names` has the names that the script gave, also of parameters that it may add later.

    Ranks tell parameters of the same name apart by the order in which they were wrapped. A copy of
    an optimizer has `origins`, the keys of the parameters that were copied. It takes its place in
    that order only when some rank uses it, since one rank alone may have made it, to save it.
    """

    def __init__(
        self,
        owner: "Replica",
        settings: Settings,
        names: dict[torch.Tensor, str],
        origins: dict[torch.Tensor, str],
    ) -> None:
        self.names = names
        #: For each parameter, those that are reduced in one operation with it.
        self.groups: dict[TrackedParameter, list[TrackedParameter]] = {}
        #: Describes the parameters, in the same words on all ranks.
        self.identity = ""
        self._owner = weakref.ref(owner)
        self._settings = settings
        self._origins = origins
        self._is_unused_copy = bool(origins)
        self._is_attached = False
        self._exchange: GradientExchange | None = None
        self._tracked: list[TrackedParameter] = []
        self._ids: list[int] = []
        self._keys: list[str] = []
        _lists[now()] = self

    def __iter__(self) -> Iterator[TrackedParameter]:
        return iter(self._tracked)

    def refresh(self, param_groups: list[dict[str, Any]]) -> None:
        """Follows changes to the optimizer's groups."""
        ids = [id(parameter) for group in param_groups for parameter in group["params"]]
        if ids != self._ids:
            self._ids = ids
            self._track(parameter_groups.complete_names(param_groups, self.names))
        if torch.__future__.get_swap_module_params_on_conversion() and not backward.is_running():
            for tracked in self._tracked:
                backward.renew_hooks(tracked)

    def claim(self) -> None:
        """Has parameters that other optimizers share reduced with this one's settings."""
        if any(tracked.owners[-1] is not self._owner for tracked in self._tracked):
            self._claim()

    def origins(self) -> dict[torch.Tensor, str]:
        """The `origins` to give to a copy of this optimizer."""
        keys = dict(zip(self._tracked, self._keys, strict=False))
        own = {t.parameter: keys.get(t, self.names[t.parameter]) for t in self._tracked}
        return {parameter: self._origins.get(parameter, key) for parameter, key in own.items()}

    def exchange(self) -> GradientExchange | None:
        """None where this rank trains alone."""
        if not self._is_attached:
            job.current()
            self._attach_with_earlier()
        return self._exchange

    def is_in_use(self) -> bool:
        """Whether all ranks can be expected to have this optimizer, with a set that exists."""
        return not self._is_unused_copy and self._settings.process_set.process_set_id is not None

    def _track(self, names: dict[torch.Tensor, str]) -> None:
        for tracked in self._tracked:
            tracked.owners = [owner for owner in tracked.owners if owner is not self._owner]
        self.names.update(names)
        self._tracked = [_tracked_for(parameter) for parameter in names]
        self.groups = {}
        for group in parameter_groups.split(list(names), self._settings.groups):
            members = [_tracked_for(parameter) for parameter in group]
            self.groups.update(dict.fromkeys(members, members))
        self._choose_keys()
        self._claim()

    def _name_of(self, tracked: TrackedParameter) -> str:
        origin = self._origins.get(tracked.parameter)
        return self.names[tracked.parameter] if origin is None else origin + _COPY

    def _choose_keys(self) -> None:
        if self._exchange is not None:
            keys = [self._exchange.key_for(t, self._name_of(t)) for t in self._tracked]
            digest = hashlib.blake2b("\0".join(keys).encode(), digest_size=4).hexdigest()
            self.identity = f"{''.join(keys[:1])} and {len(keys[1:])} more parameters ({digest})"
            self._keys = keys
            for tracked, key in zip(self._tracked, keys, strict=True):
                if not tracked.key or tracked.owner() in (None, self._owner()):
                    tracked.key = key

    def _claim(self) -> None:
        for tracked in self._tracked:
            others = [o for o in tracked.owners if o is not self._owner and o() is not None]
            tracked.owners = [*others, self._owner]
        if self._exchange is not None:
            for tracked, key in zip(self._tracked, self._keys, strict=True):
                tracked.key = key

    def _attach_with_earlier(self) -> None:
        """After an elastic reset, the optimizers that are left get the keys that a new worker gives
        them. Those that only wait for the garbage collector must not count."""
        if _waiting_lists_share_names():
            gc.collect()
        for each in _waiting_lists():
            each._attach()
        if not self._is_attached:
            self._attach()

    def _attach(self) -> None:
        process_set = self._settings.process_set
        if process_set.process_set_id is None:
            raise ValueError(f"{process_set} is not registered: see add_process_set()")
        ranks = tuple(process_set.ranks or ())
        if job.current().rank in ranks and (len(ranks) > 1 or rounds.is_elastic()):
            self._exchange = exchange_of(process_set)
        self._choose_keys()
        self._is_attached, self._is_unused_copy = True, False


#: By the ranks of their process sets.
exchanges: dict[tuple[int, ...], GradientExchange] = {}
_lists: weakref.WeakValueDictionary[int, ParameterList] = weakref.WeakValueDictionary()
_tracked: weakref.WeakValueDictionary[int, TrackedParameter] = weakref.WeakValueDictionary()


def exchange_of(process_set: ProcessSet) -> GradientExchange:
    ranks = tuple(process_set.ranks or ())
    if ranks not in exchanges:
        exchanges[ranks] = GradientExchange(process_set, _attach_copy)
    exchanges[ranks].process_set = process_set  # The former one may have been removed.
    return exchanges[ranks]


def _attach_copy(key: str) -> None:
    """Attaches the unused optimizer copy, if any, that a key from another rank refers to."""
    origin, is_copy, _ = key.partition(_COPY)
    for each in reversed(list(_lists.values())):
        if is_copy and each._is_unused_copy and origin in each._origins.values():
            each.exchange()
            return


def _tracked_for(parameter: torch.Tensor) -> TrackedParameter:
    tracked = _tracked.get(id(parameter))
    if tracked is None:
        tracked = _tracked[id(parameter)] = TrackedParameter(parameter)
        backward.add_hooks(tracked)
    return tracked


def _waiting_lists() -> list[ParameterList]:
    return [each for each in _lists.values() if each.is_in_use() and not each._is_attached]


def _waiting_lists_share_names() -> bool:
    counts = collections.Counter(each._name_of(t) for each in _waiting_lists() for t in each)
    return any(count > 1 for count in counts.values())


def _detach_all() -> None:
    backward.abandon()
    for exchange in exchanges.values():
        exchange.abandon()
    exchanges.clear()
    for each in _lists.values():
        each._is_attached, each._exchange = False, None


job.on_shutdown(_detach_all)
