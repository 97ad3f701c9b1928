"""Names an optimizer's parameters, and sorts them into the groups that are reduced together."""

import collections
from collections.abc import Iterable
from typing import Any

import torch


def given_names(
    param_groups: list[dict[str, Any]], named_parameters: Iterable[tuple[str, torch.Tensor]] | None
) -> dict[torch.Tensor, str]:
    """The names that the script gave, which must cover the optimizer's parameters."""
    if named_parameters is None:
        return {}
    pairs = list(named_parameters)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError(
            "named_parameters must hold (name, parameter) tuples, like model.named_parameters()"
        )
    counts = collections.Counter(name for name, _ in pairs)
    if repeated := [str(name) for name, count in counts.items() if count > 1]:
        raise ValueError(f"named_parameters repeats the names {', '.join(repeated)}")
    names = {parameter: str(name) for name, parameter in pairs}
    if unnamed := [tuple(p.shape) for g in param_groups for p in g["params"] if p not in names]:
        raise ValueError(
            f"named_parameters leaves out {len(unnamed)} of the optimizer's parameters; "
            f"the first has shape {unnamed[0]}"
        )
    return names


def complete_names(
    param_groups: list[dict[str, Any]], names: dict[torch.Tensor, str]
) -> dict[torch.Tensor, str]:
    """A name for each parameter, in the optimizer's order."""
    return {
        parameter: names.get(parameter, f"param_groups[{i}][{j}]")
        for i, group in enumerate(param_groups)
        for j, parameter in enumerate(group["params"])
    }


def check_groups(groups: Any) -> None:
    if groups is None or (isinstance(groups, int) and groups > 0):
        return
    if not isinstance(groups, list) or not all(
        isinstance(group, list | tuple) and all(isinstance(p, torch.Tensor) for p in group)
        for group in groups
    ):
        raise ValueError("groups must be a positive count, or a list of lists of parameters")
    members = [parameter for group in groups for parameter in group]
    if len(set(members)) < len(members):
        raise ValueError("groups lists a parameter more than once")


def split(
    parameters: list[torch.Tensor], groups: int | list[list[torch.Tensor]] | None
) -> list[list[torch.Tensor]]:
    """Covers every parameter. One that is in no group has a group to itself."""
    left = dict.fromkeys(parameters)
    if isinstance(groups, int):
        order = [parameter for parameter in parameters if parameter.requires_grad]
        count = min(groups, len(order))
        groups = [
            order[i * len(order) // count : (i + 1) * len(order) // count] for i in range(count)
        ]
    chosen = [[parameter for parameter in group if parameter in left] for group in groups or []]
    grouped = {parameter for group in chosen for parameter in group}
    return [group for group in chosen if group] + [[p] for p in left if p not in grouped]
