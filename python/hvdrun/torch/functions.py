"""Gives every rank the root's model and optimizer."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch.nn.parameter import is_lazy

from hvdrun.common import job
from hvdrun.common.exchanges import Exchanges
from hvdrun.common.handles import synchronize
from hvdrun.common.objects import broadcast_object
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.torch.backend import TorchBackend
from hvdrun.torch.reduction import placeholders


def broadcast_parameters(params: Any, root_rank: int) -> None:
    """Overwrites tensors with the root's: a state dict, or a list of tensors or (name, tensor)."""
    if isinstance(params, Mapping):
        named = sorted(params.items(), key=lambda item: item[0])
    elif isinstance(params, list):
        named = [item if isinstance(item, tuple) else (None, item) for item in params]
    else:
        raise ValueError(
            f"params must be a dict or a list, not {type(params).__name__}: "
            "pass model.state_dict() or list(model.named_parameters())"
        )
    for name, tensor in named:
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"parameter {name} is a {type(tensor).__name__}, not a tensor")
        if is_lazy(tensor):
            raise ValueError(
                f"parameter {name} has no shape yet: run a batch through the model first"
            )
    broadcast_all(((None if n is None else str(n), tensor) for n, tensor in named), root_rank)


def broadcast_all(
    named: Iterable[tuple[str | None, torch.Tensor]],
    root_rank: int,
    process_set: ProcessSet = global_process_set,
) -> None:
    exchanges = Exchanges(TorchBackend())
    handles = [exchanges.broadcast_async_(t, root_rank, name, process_set) for name, t in named]
    failures = []
    for handle in handles:
        try:
            synchronize(handle)
        except RuntimeError as failure:  # The rest must still finish, or their names stay taken.
            failures.append(failure)
    if failures:
        raise failures[0]


def broadcast_optimizer_state(
    optimizer: torch.optim.Optimizer, root_rank: int, model: torch.nn.Module | None = None
) -> None:
    """Overwrites the optimizer's state and options with the root's.

    A new DistributedOptimizer's parameters then have zero gradients until the first backward pass.
    `model` tells which of them are sparse.
    """
    if isinstance(optimizer, torch.optim.LBFGS):
        raise ValueError("cannot broadcast the state of torch.optim.LBFGS")
    copy_optimizer_state(optimizer, root_rank)
    if (replica := getattr(optimizer, "_replica", None)) is not None and not optimizer.state:
        parameters = [tracked.parameter for tracked in replica.parameters]
        all_sparse = isinstance(optimizer, torch.optim.SparseAdam)
        placeholders.add(replica.parameters, set(parameters) if all_sparse else _sparse_in(model))


def copy_optimizer_state(
    optimizer: torch.optim.Optimizer, root_rank: int, process_set: ProcessSet = global_process_set
) -> None:
    """Overwrites the optimizer's state and options with the root's, even if that has no state."""
    # The structure travels pickled, and its tensors apart from it.
    is_root = job.current().rank == root_rank
    tensors: list[torch.Tensor] = []

    def describe(tensor: torch.Tensor) -> _Placeholder:
        tensors.append(tensor)
        return _Placeholder(tuple(tensor.shape), tensor.dtype)

    def allocate(placeholder: _Placeholder) -> torch.Tensor:
        # Loading moves each tensor to its parameter's device.
        tensors.append(torch.empty(placeholder.shape, dtype=placeholder.dtype, device="cpu"))
        return tensors[-1]

    outline = _replace(optimizer.state_dict(), torch.Tensor, describe) if is_root else None
    outline = broadcast_object(outline, root_rank, "optimizer_state", process_set)
    state = None if is_root else _replace(outline, _Placeholder, allocate)
    named = ((f"optimizer_state.{i}", tensor.cpu()) for i, tensor in enumerate(tensors))
    broadcast_all(named, root_rank, process_set)
    if not is_root:
        load_exactly(optimizer, state)


def load_exactly(optimizer: torch.optim.Optimizer, state: Any) -> None:
    groups = list(optimizer.param_groups)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Optimizer.load_state_dict currently casts")  # See below.
        optimizer.load_state_dict(state)
    # The script may hold on to the original dictionaries, and write its learning rates to them.
    for group, loaded in zip(groups, optimizer.param_groups, strict=True):
        group.update(loaded)
    optimizer.param_groups[:] = groups
    # Loading casts state to its parameter's type, which would make this rank differ from the root.
    for group, sent in zip(groups, state["param_groups"], strict=True):
        for parameter, index in zip(group["params"], sent["params"], strict=True):
            for key, value in state["state"].get(index, {}).items():
                own = optimizer.state[parameter].get(key)
                if torch.is_tensor(value) and torch.is_tensor(own) and own.dtype != value.dtype:
                    optimizer.state[parameter][key] = value.to(own.device)


class _Placeholder(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


def _replace(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A copy of nested containers in which `change` has replaced every instance of `kind`."""
    if isinstance(value, kind) and not getattr(value, "is_sparse", False):
        return change(value)
    if isinstance(value, dict):
        return {key: _replace(item, kind, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replace(item, kind, change) for item in value)
    return value


def _sparse_in(model: torch.nn.Module | None) -> set[torch.Tensor]:
    return {
        module.weight
        for module in (() if model is None else model.modules())
        if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag) and module.sparse
    }
