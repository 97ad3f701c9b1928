"""Gives ranks that joined early the training that the others did without them."""

import collections
import gc
import itertools
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.optim.lr_scheduler import LRScheduler

from hvdrun.common import job, process_sets
from hvdrun.common.objects import allgather_object, broadcast_object
from hvdrun.common.operation import Adasum
from hvdrun.common.process_sets import ProcessSet
from hvdrun.torch import functions
from hvdrun.torch.reduction import parameter_list
from hvdrun.torch.reduction.exchange import GradientExchange
from hvdrun.torch.reduction.replica import Replica, in_use


def meetings_without_some_rank() -> dict[tuple[int, ...], int]:
    """For each of this rank's process sets in which it trained on after another had joined."""
    exchanges = parameter_list.exchanges.values()
    return {each.ranks: each.partial_meetings for each in exchanges if each.partial_meetings}


def level(everyones_counts: list[dict[tuple[int, ...], int]]) -> None:
    """Takes each rank's `meetings_without_some_rank`. In each set, the rank with most is copied."""
    for ranks in sorted({ranks for counts in everyones_counts for ranks in counts}):
        if job.current().rank in ranks:
            counts = {rank: everyones_counts[rank].get(ranks, 0) for rank in ranks}
            _level_set(ranks, max(counts, key=counts.__getitem__))


def _level_set(ranks: tuple[int, ...], source: int) -> None:
    process_set = process_sets.with_ranks(list(ranks))
    exchange = parameter_list.exchange_of(process_set)
    since = exchange.first_partial_at
    ahead = {
        identity: [tracked.key for tracked in replica.parameters][:1]
        for identity, replica in _replicas_of(exchange).items()
        if replica.stepped_at > since or any(t.reduced_at > since for t in replica.parameters)
    }
    ahead = broadcast_object(ahead, source, "join.ahead", process_set)
    for key in itertools.chain(*ahead.values()):
        exchange.find(key)  # This rank may never have used its copy of that optimizer.
    replicas = _replicas_of(exchange)
    everyones = allgather_object(set(replicas), "join.optimizers", process_set)
    for identity in ahead:
        if all(identity in theirs for theirs in everyones):
            _copy_replica(replicas[identity], exchange, source)
    exchange.forget_meetings()


def _replicas_of(exchange: GradientExchange) -> dict[tuple[str, int], Replica]:
    """Optimizers of the same parameters are counted from the newest, since an older one may have
    been collected on some ranks only."""
    seen: collections.Counter[str] = collections.Counter()
    found = {}
    for replica in reversed(in_use()):
        if replica.parameters.exchange() is exchange:
            identity = replica.parameters.identity
            seen[identity] += 1
            found[identity, seen[identity]] = replica
    return found


def _copy_replica(replica: Replica, exchange: GradientExchange, source: int) -> None:
    optimizer, process_set = replica.optimizer(), exchange.process_set
    assert optimizer is not None
    _copy_weights(replica, source, process_set)
    functions.copy_optimizer_state(optimizer, source, process_set)
    _copy_schedulers(optimizer, source, process_set)
    if replica.settings.op != Adasum:
        exchange.copy_gradients(replica, source)
    replica.start_afresh()


def _copy_weights(replica: Replica, source: int, process_set: ProcessSet) -> None:
    """A rank that has had no batch at all has yet to make its lazy parameters."""
    own = {tracked.key: tracked.parameter for tracked in replica.parameters}
    shapes = {key: parameter.shape for key, parameter in own.items() if not is_lazy(parameter)}
    shapes = broadcast_object(shapes, source, "join.shapes", process_set)
    for key, shape in shapes.items():
        if is_lazy(own[key]):
            own[key].materialize(shape)
    functions.broadcast_all([(f"join.{key}", own[key]) for key in shapes], source, process_set)


def _copy_schedulers(
    optimizer: torch.optim.Optimizer, source: int, process_set: ProcessSet
) -> None:
    """A scheduler that is stepped with each batch would otherwise give this rank another learning
    rate. An optimizer does not know its schedulers, so they are found through what refers to it."""
    if not any("initial_lr" in group for group in optimizer.param_groups):
        return
    gc.collect()
    found: list[Any] = [each for each in gc.get_objects() if issubclass(type(each), LRScheduler)]
    found = [each for each in found if getattr(each, "optimizer", None) is optimizer]
    inner = {id(part) for each in found for part in getattr(each, "_schedulers", ())}
    outer = [each for each in found if id(each) not in inner]
    # Their order is not the same on all ranks, but what tells them apart is their fixed options.
    outer.sort(key=_fixed_options)
    states = broadcast_object([each.state_dict() for each in outer], source, "join.lr", process_set)
    if len(states) == len(outer):
        for scheduler, state in zip(outer, states, strict=True):
            scheduler.load_state_dict(state)


def _fixed_options(scheduler: LRScheduler) -> str:
    options = {
        name: value
        for name, value in vars(scheduler).items()
        if isinstance(value, int | float | str) and name[0] != "_" and name != "last_epoch"
    }
    return f"{type(scheduler).__name__} {options}"
