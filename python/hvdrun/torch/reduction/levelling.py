"""After join(), copies weights and optimizer state to the ranks that joined early."""

import collections
import itertools

from torch.nn.parameter import is_lazy

from hvdrun.common import job, process_sets
from hvdrun.common.objects import allgather_object, broadcast_object
from hvdrun.common.operation import Adasum
from hvdrun.common.process_sets import ProcessSet
from hvdrun.torch import functions
from hvdrun.torch.reduction import companions, parameter_list
from hvdrun.torch.reduction.exchange import GradientExchange
from hvdrun.torch.reduction.replica import Replica, in_use


def meetings_without_some_rank() -> dict[tuple[int, ...], int]:
    """By process set, how many gradient exchanges this rank made after another had joined."""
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
    shared = [replicas[each] for each in ahead if all(each in theirs for theirs in everyones)]
    for replica in shared:
        _copy_replica(replica, exchange, source)
    companions.level([replica.optimizer() for replica in shared], source, process_set)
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
    if replica.settings.op != Adasum:
        _copy_gradients(replica, exchange, source)
    replica.start_afresh()


def _copy_gradients(replica: Replica, exchange: GradientExchange, source: int) -> None:
    """Gradients that a rank accumulated locally stay local, for the script to use or clear. They
    are reduced only if they must be added to gradients that the others have already reduced."""
    own = {tracked: tracked.parameter.grad for tracked in replica.parameters if tracked.is_local}
    for tracked in own:
        tracked.drop_gradient()
    has_reduced = exchange.copy_gradients(replica, source)
    for tracked, grad in own.items():
        if grad is not None:
            tracked.make_room(replica)
            tracked.parameter.grad, tracked.is_local = grad, True
    if has_reduced:
        replica.send_local().end_pass()


def _copy_weights(replica: Replica, source: int, process_set: ProcessSet) -> None:
    """A rank that has had no batch at all has yet to make its lazy parameters."""
    own = {tracked.key: tracked.parameter for tracked in replica.parameters}
    shapes = {key: parameter.shape for key, parameter in own.items() if not is_lazy(parameter)}
    shapes = broadcast_object(shapes, source, "join.shapes", process_set)
    for key, shape in shapes.items():
        if is_lazy(own[key]):
            own[key].materialize(shape)
    functions.broadcast_all([(f"join.{key}", own[key]) for key in shapes], source, process_set)
