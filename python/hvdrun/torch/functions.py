"""Gives every rank the root's model and optimizer."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from hvdrun.common import job
from hvdrun.common.handles import synchronize
from hvdrun.common.objects import broadcast_object
from hvdrun.torch.mpi_ops import broadcast_async_
from hvdrun.torch.optimizer import step_locally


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
    _broadcast_all(((None if n is None else str(n), tensor) for n, tensor in named), root_rank)


def _broadcast_all(named: Iterable[tuple[str | None, torch.Tensor]], root_rank: int) -> None:
    handles = [broadcast_async_(tensor, root_rank, name) for name, tensor in named]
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

    If the root's has no state, every rank first takes a local step on zero gradients. `model` tells
    which of them are sparse.
    """
    if isinstance(optimizer, torch.optim.LBFGS):
        raise ValueError("cannot broadcast the state of torch.optim.LBFGS")
    # Weight decay moves the weights in that step, so all ranks take it or none.
    if broadcast_object(not optimizer.state, root_rank, "optimizer_is_new"):
        _create_state(optimizer, model)
    copy_optimizer_state(optimizer, root_rank)


def copy_optimizer_state(optimizer: torch.optim.Optimizer, root_rank: int) -> None:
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
    outline = broadcast_object(outline, root_rank, "optimizer_state")
    state = None if is_root else _replace(outline, _Placeholder, allocate)
    named = ((f"optimizer_state.{i}", tensor.cpu()) for i, tensor in enumerate(tensors))
    _broadcast_all(named, root_rank)
    if not is_root:
        load_exactly(optimizer, state)


def load_exactly(optimizer: torch.optim.Optimizer, state: Any) -> None:
    groups = list(optimizer.param_groups)
    optimizer.load_state_dict(state)
    # A scheduler of the optimizer that was wrapped still writes to the original dictionaries.
    for group, loaded in zip(groups, optimizer.param_groups, strict=True):
        group.update(loaded)
    optimizer.param_groups[:] = groups
    # Loading casts state to its parameter's type, which would set this rank apart from the root.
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


def _create_state(optimizer: torch.optim.Optimizer, model: torch.nn.Module | None) -> None:
    sparse = {
        module.weight
        for module in (() if model is None else model.modules())
        if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag) and module.sparse
    }
    all_sparse = isinstance(optimizer, torch.optim.SparseAdam)
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if parameter.requires_grad:
                zeros = torch.zeros_like(parameter)
                parameter.grad = zeros.to_sparse(1) if all_sparse or parameter in sparse else zeros
    step_locally(optimizer)
