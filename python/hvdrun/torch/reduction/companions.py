"""Syncs an optimizer's schedulers and gradient scalers across ranks after join().

They are stepped with each batch, so a rank that joined early would go on with another learning rate
or scale. An optimizer does not know them, so they are found among the objects of the process.
"""

import gc
from typing import Any

import torch
from torch.amp import GradScaler
from torch.optim.lr_scheduler import LRScheduler

from hvdrun.common.objects import broadcast_object
from hvdrun.common.process_sets import ProcessSet


def level(optimizers: list[torch.optim.Optimizer], source: int, process_set: ProcessSet) -> None:
    found = _find()
    if len({type(each) for each in found}) < len(found):
        del found
        gc.collect()  # Of two objects of the same type, one may be uncollected garbage.
        found = _find()
    for optimizer in optimizers:
        schedulers = [each for each in found if getattr(each, "optimizer", None) is optimizer]
        _level_schedulers(schedulers, source, process_set)
    _level_scalers([each for each in found if isinstance(each, GradScaler)], source, process_set)


def _find() -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), (LRScheduler, GradScaler))]


def _level_schedulers(schedulers: list[Any], source: int, process_set: ProcessSet) -> None:
    parts = {id(part) for each in schedulers for part in getattr(each, "_schedulers", ())}
    # Their order is not the same on all ranks, but what tells them apart is their options.
    whole = sorted((each for each in schedulers if id(each) not in parts), key=_options)
    states = [
        {name: value for name, value in each.state_dict().items() if not _holds_scheduler(value)}
        for each in whole
    ]
    states = broadcast_object(states, source, "join.schedulers", process_set)
    if len(states) == len(whole):
        for scheduler, state in zip(whole, states, strict=True):
            scheduler.load_state_dict(scheduler.state_dict() | state)


def _holds_scheduler(value: Any) -> bool:
    """Such a value is synced separately: a copy of it would drive a copy of the optimizer."""
    items = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(item, LRScheduler | torch.optim.Optimizer) for item in items)


def _options(scheduler: LRScheduler) -> str:
    options = {
        name: value
        for name, value in vars(scheduler).items()
        if isinstance(value, int | float | str) and name[0] != "_" and name != "last_epoch"
    }
    return f"{type(scheduler).__name__} {options}"


def _level_scalers(scalers: list[GradScaler], source: int, process_set: ProcessSet) -> None:
    """Several scalers cannot be matched across ranks, so all get the source's lowest scale. Any
    scale works if all ranks share it and it does not overflow."""
    scalers = [scaler for scaler in scalers if scaler.is_enabled()]
    states = [scaler.state_dict() for scaler in scalers]
    progress = [(state["scale"], state["_growth_tracker"]) for state in states]
    lowest = broadcast_object(min(progress, default=None), source, "join.scalers", process_set)
    if lowest is not None:
        for scaler, state in zip(scalers, states, strict=True):
            scaler.load_state_dict(state | {"scale": lowest[0], "_growth_tracker": lowest[1]})
