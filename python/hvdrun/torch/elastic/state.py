"""The state of a PyTorch training loop."""

import copy
from typing import Any

import torch

from hvdrun.common.elastic import ObjectState
from hvdrun.torch.elastic.accumulation import Accumulation
from hvdrun.torch.elastic.module_copier import ModuleCopier
from hvdrun.torch.functions import broadcast_parameters, copy_optimizer_state, load_exactly


def _has_state_dict(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


class _Detaching(torch.overrides.TorchFunctionMode):
    """Lets `deepcopy` take tensors that are part of a graph, such as a loss."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


class TorchState(ObjectState):
    """Keeps a model, an optimizer and any other values: `TorchState(model, optimizer, epoch=0)`.

    Whatever has `state_dict` and `load_state_dict`, such as a sampler, a scheduler or a second
    model, is restored and synced in place. Other attributes are replaced.
    """

    def __init__(self, model: Any = None, optimizer: Any = None, **kwargs: Any) -> None:
        self._copiers: dict[torch.nn.Module, ModuleCopier] = {}
        self._accumulation = Accumulation()
        super().__init__(model=model, optimizer=optimizer, **kwargs)

    def commit(self) -> None:
        self._accumulation.reduce(self._values())
        super().commit()

    def save(self) -> None:
        modules = [value for value in self._values() if isinstance(value, torch.nn.Module)]
        self._copiers = {m: copier for m, copier in self._copiers.items() if m in modules}
        super().save()
        self._accumulation.save(self._values())

    def restore(self) -> None:
        super().restore()
        self._accumulation.restore()

    def sync(self) -> None:
        super().sync()
        self._accumulation.sync(self._values())

    def _values(self) -> list[Any]:
        return [value for _, value in self._attributes()]

    def _snapshot(self, value: Any) -> Any:
        if isinstance(value, torch.nn.Module):
            return self._copiers.setdefault(value, ModuleCopier(value)).copy_state_dict()
        if _has_state_dict(value):
            return copy.deepcopy(value.state_dict())
        with _Detaching():
            return copy.deepcopy(value)

    def _restored(self, value: Any, snapshot: Any) -> Any:
        if not _has_state_dict(value):
            return copy.deepcopy(snapshot)
        if isinstance(value, torch.nn.Module):
            value.load_state_dict(snapshot)
        elif isinstance(value, torch.optim.Optimizer):
            load_exactly(value, copy.deepcopy(snapshot))
        else:
            value.load_state_dict(copy.deepcopy(snapshot))
        if isinstance(value, torch.nn.Module | torch.optim.Optimizer):
            value.zero_grad()  # The failed step has left its gradients half reduced.
        return value

    def _synced(self, value: Any) -> Any:
        if isinstance(value, torch.nn.Module):
            self._sync_module(value)
        elif isinstance(value, torch.optim.Optimizer):
            copy_optimizer_state(value, 0)
        elif _has_state_dict(value):
            value.load_state_dict(self._bcast_object(value.state_dict()))
        else:
            received = self._bcast_object(value)
            # An unpickled tensor lands on the GPU index that rank 0 used.
            both_tensors = torch.is_tensor(value) and torch.is_tensor(received)
            return received.to(value.device) if both_tensors else received
        return value

    def _sync_module(self, module: torch.nn.Module) -> None:
        entries = module.state_dict()
        tensors = {key: entry for key, entry in entries.items() if torch.is_tensor(entry)}
        # Tied weights are one tensor under two names, which must not be in flight twice.
        distinct = {(t.data_ptr(), t.shape, t.stride()): (key, t) for key, t in tensors.items()}
        broadcast_parameters(list(distinct.values()), 0)
        if len(tensors) < len(entries):
            extras = {key: entry for key, entry in entries.items() if key not in tensors}
            module.load_state_dict(self._bcast_object(extras), strict=False)
