"""Makes the ranks' copies of a model and its optimizers equal, through host memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from hvdrun.common import arrays, basics
from hvdrun.common.layers import renew_normalizations
from hvdrun.common.objects import allgather_object
from hvdrun.common.operation import ALLREDUCE, BROADCAST, Operation
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.keras import _internals
from hvdrun.keras._backend import identity, name_of
from hvdrun.keras._distribution import distributions_in, distributions_of, optimizers_of
from hvdrun.keras._torch_buffers import Buffer, buffers_of


def broadcast_model(model: Any, root: int, local: Sequence[Any]) -> None:
    """Copies the weights and the optimizers' state, except for `local` and the slots of those."""
    # Not model.variables: those include the random states, which should differ between ranks.
    variables = [*model.weights, *buffers_of(model, local)]
    for optimizer in optimizers_of(model):
        _build_alike(optimizer, model, global_process_set)
        variables += _state_of(optimizer, local)
    _broadcast(_without(variables, local), root, global_process_set)
    renew_normalizations(model)


def _all_optimizers(model: Any, optimizer: Any) -> list[Any]:
    return [*optimizers_of(model), *([optimizer] * _internals.is_optimizer(optimizer))]


def distributions_for(model: Any, optimizer: Any) -> list[Any]:
    """Those of the model's optimizers, and of `optimizer`, which may be None."""
    return [part for each in _all_optimizers(model, optimizer) for part in distributions_in(each)]


def local_positions(variables: Sequence[Any], model: Any, optimizer: Any) -> list[int]:
    """Where `variables` has the local ones, their slots, and the buffers of local modules."""
    local = [v for each in distributions_for(model, optimizer) for v in each.local]
    if not local:
        return []
    slots = [
        slot
        for each in _all_optimizers(model, optimizer)
        for slot in _without(_state_of(each, []), _state_of(each, local))
    ]
    own = set(map(identity, [*local, *slots]))
    shared_buffers = {buffer.place for buffer in buffers_of(model, local)}
    return [
        i
        for i, v in enumerate(variables)
        if (v.place not in shared_buffers if isinstance(v, Buffer) else identity(v) in own)
    ]


def catch_up(model: Any, members: ProcessSet, steps: Mapping[int, int]) -> None:
    """Copies what training changes from a rank that made the most steps. `steps` is by rank."""
    for optimizer in optimizers_of(model):
        if not (
            distributions := [each for each in distributions_in(optimizer) if each.has_peers()]
        ):
            continue
        peers = distributions[0].settings.process_set
        root = max(peers.ranks or (), key=steps.__getitem__)
        _build_alike(optimizer, model, peers)
        variables = _state_of(optimizer, [v for each in distributions for v in each.local])
        for each in distributions:
            variables += each.shared_variables()
            each.step.skip(steps[root] - steps[basics.rank()])
        _broadcast(variables, root, peers)
    own = [variable for each in distributions_of(model) for variable in each.local]
    own += _internals.metric_variables(model)  # Keras 2 counts some among the weights.
    own += [weight for layer in _local_layers(model) for weight in layer.non_trainable_weights]
    others = [*_without(model.non_trainable_weights, own), *_shared_buffers(model)]
    _broadcast(others, max(steps, key=steps.__getitem__), members)


def average_moving_statistics(model: Any, members: ProcessSet) -> None:
    """Keras's batch normalisation tracks the batches of its own rank only."""
    layers = [
        layer
        for layer in _internals.layers_of(model)
        if _internals.is_batch_normalization(layer) and layer.built and layer.trainable
    ]
    local = _local_layers(model) if layers else []
    shared = [layer for layer in layers if layer not in local]
    variables = [v for layer in shared for v in (layer.moving_mean, layer.moving_variance)]
    variables += [buffer for buffer in _shared_buffers(model) if buffer.is_moving_statistic()]
    if variables:
        operation = Operation(ALLREDUCE, "keras.moving_statistics", members.process_set_id)
        own = [np.asarray(variable.numpy(), np.float64) for variable in variables]
        for variable, value in zip(variables, arrays.run(operation, own), strict=True):
            variable.assign(value.astype(keras.backend.standardize_dtype(variable.dtype)))


def _shared_buffers(model: Any) -> list[Any]:
    return buffers_of(model, [v for each in distributions_of(model) for v in each.local])


def _local_layers(model: Any) -> list[Any]:
    """Those that have trainable weights, none of which is reduced."""
    shared = {identity(v) for each in distributions_of(model) for v in each.shared_variables()}
    return [
        layer
        for layer in _internals.layers_of(model)
        if (weights := layer.trainable_weights) and shared.isdisjoint(map(identity, weights))
    ]


def _build_alike(optimizer: Any, model: Any, members: ProcessSet) -> None:
    """On TensorFlow, only ranks that have made a step or loaded a checkpoint have the slots."""
    weights = dict(enumerate(model.weights))
    position_of = {identity(weight): i for i, weight in weights.items()}
    own = [position_of.get(identity(each)) for each in _internals.built_variables(optimizer)]
    positions: list[Any] = next(filter(None, allgather_object(own, "keras.optimizer", members)), [])
    if positions and all(i in weights for i in positions):
        _internals.build_like_peer(optimizer, [weights[i] for i in positions])


@_internals.by_version
def _state_of(optimizer: Any, local: Sequence[Any]) -> list[Any]:
    """Keras names a slot after the variable that it belongs to, and keeps no other link."""
    own = set(map(identity, local))  # It may list the framework's variables, which lack the name.
    local = [*local, *(v for v in _internals.built_variables(optimizer) if identity(v) in own)]
    prefixes = tuple(f"{name_of(each).replace('/', '_').replace(':', '_')}_" for each in local)
    return [variable for variable in optimizer.variables if not variable.name.startswith(prefixes)]


def _without(variables: Iterable[Any], unwanted: Iterable[Any]) -> list[Any]:
    known = {identity(variable) for variable in unwanted}
    return [variable for variable in variables if identity(variable) not in known]


def _broadcast(variables: Sequence[Any], root: int, members: ProcessSet) -> None:
    if not variables:
        return
    operation = Operation(BROADCAST, "keras.variables", members.process_set_id, peer=root)
    values = arrays.run(operation, [variable.numpy() for variable in variables])
    if basics.rank() != root:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
