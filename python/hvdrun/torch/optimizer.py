"""DistributedOptimizer: the methods that it adds to the user's optimizer."""

import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from hvdrun.common import drift, job, process_sets
from hvdrun.common.operation import Adasum, Average
from hvdrun.common.optimizer_options import check_passes, check_predivide, chosen_groups
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.torch import parameter_groups
from hvdrun.torch.compression import Compression
from hvdrun.torch.reduction.replica import Replica
from hvdrun.torch.reduction.settings import Settings
from hvdrun.torch.reduction.step import Step

_PICKLE_VERSION = 1


def DistributedOptimizer(
    optimizer: torch.optim.Optimizer,
    named_parameters: Iterable[tuple[str, torch.Tensor]] | None = None,
    compression: Any = Compression.none,
    backward_passes_per_step: int = 1,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: int | list[list[torch.Tensor]] | None = None,
    sparse_as_dense: bool = False,
    process_set: ProcessSet = global_process_set,
    *,
    drift_check: bool = True,
) -> torch.optim.Optimizer:
    """Makes `optimizer` distributed, and returns it.

    Its gradients are reduced while `backward()` runs, and are complete when that returns. With
    Adasum, each rank steps alone and the changes are merged.
    """
    job.current()
    check_passes(backward_passes_per_step)
    check_predivide(gradient_predivide_factor, op)
    groups = chosen_groups(groups, num_groups, stacklevel=2)
    parameter_groups.check_groups(groups)
    if op == Adasum and process_set.process_set_id != 0:
        raise NotImplementedError("Adasum works only on the global process set")
    settings = Settings(
        process_set,
        op,
        compression,
        gradient_predivide_factor,
        sparse_as_dense,
        groups,
        backward_passes_per_step,
        drift.is_enabled(drift_check),
    )
    names = parameter_groups.given_names(optimizer.param_groups, named_parameters)
    return _distribute(optimizer, Replica(optimizer, names, settings))


def _distribute(optimizer: Any, replica: Replica) -> Any:
    if not isinstance(optimizer, _Distributed):
        # Lightning recognises a wrapped optimizer by the word "horovod" in the name of its type.
        module = "horovod.torch.optimizer" if "horovod" in sys.modules else __name__
        optimizer.__class__ = _subclass(optimizer.__class__, module)
        # A scheduler has put a step on the instance, which calls that of the former class.
        if (patched := vars(optimizer).get("step")) is not None:
            step = _distributed_step(lambda _, *args, **options: patched(*args, **options), patched)
            optimizer.step = types.MethodType(step, weakref.proxy(optimizer))
    optimizer._replica = replica
    return optimizer


@functools.cache
def _subclass(base: Any, module: str) -> type:
    step: Any = _distributed_step(lambda *args, **options: base.step(*args, **options), base.step)
    step.hooked = True  # Or PyTorch would wrap this step too, and run the step hooks twice.
    members = {"__module__": module, "_local_class": base, "step": step}
    return type(base)(base.__name__, (_Distributed, base), members)


def _distributed_step(local_step: Callable[..., Any], like: Any) -> Callable[..., Any]:
    @functools.wraps(like)
    def distributed_step(self: "_Distributed", *args: Any, **options: Any) -> Any:
        step = Step(self._replica)
        if args and callable(args[0]):
            args = (step.begin_with_closure(args[0]), *args[1:])
        elif options.get("closure") is not None:
            options["closure"] = step.begin_with_closure(options["closure"])
        else:
            step.begin()
        result = local_step(self, *args, **options)
        step.end()
        return result

    return distributed_step


class _Distributed:
    """Comes before the optimizer's own class, `_local_class`, among the bases of its new one."""

    _local_class: Any
    _replica: Replica

    def synchronize(self) -> None:
        """Reduces the gradients that backward() has not: those that the script has set itself, or
        has accumulated in fewer than `backward_passes_per_step` passes."""
        self._replica.synchronize()
        self._replica.was_synchronized = True

    @contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """Makes `step` use the gradients as they are."""
        replica = self._replica
        if replica.settings.op == Adasum:
            raise AssertionError(
                "with Adasum the ranks meet in step(), so there is nothing to skip"
            )
        before, replica.is_skipping = replica.is_skipping, True
        try:
            yield
        finally:
            replica.is_skipping = before

    def zero_grad(self, *args: Any, **options: Any) -> Any:
        self._replica.begin_zero_grad()
        return self._local_class.zero_grad(self, *args, **options)

    def add_param_group(self, *args: Any, **options: Any) -> Any:
        result = self._local_class.add_param_group(self, *args, **options)
        self._replica.refresh()
        return result

    def set_backward_passes_per_step(self, passes: int) -> None:
        check_passes(passes)
        self._replica.settings = self._replica.settings._replace(passes_per_step=passes)
        self._replica.passes = 0

    backward_passes_per_step = property(
        lambda self: self._replica.settings.passes_per_step, set_backward_passes_per_step
    )

    @property
    def op(self) -> int:
        return self._replica.settings.op

    @property
    def process_set(self) -> ProcessSet:
        return self._replica.settings.process_set

    @property
    def _parameter_names(self) -> dict[torch.Tensor, str]:
        parameters = self._replica.parameters
        return {tracked.parameter: parameters.names[tracked.parameter] for tracked in parameters}

    @property
    def _step_supports_amp_scaling(self) -> bool:
        # GradScaler.step reads this before it looks at the gradients. They must be the same on all
        # ranks by then, or ranks would disagree on whether to skip the step.
        replica = vars(self).get("_replica")
        if replica and not replica.is_skipping and replica.has_gradients():
            replica.synchronize()
        inherited = getattr(super(), "_step_supports_amp_scaling", False)
        return bool(vars(self).get("_step_supports_amp_scaling", inherited))

    @_step_supports_amp_scaling.setter
    def _step_supports_amp_scaling(self, value: bool) -> None:
        vars(self)["_step_supports_amp_scaling"] = value

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """A copy is distributed too. Its class is made anew, since that has no name to import."""
        state = self._local_class.__getstate__(self)
        state = {name: value for name, value in state.items() if name not in ("_replica", "step")}
        settings = self._replica.settings
        ranks = None if settings.process_set is global_process_set else settings.process_set.ranks
        options = settings._asdict()
        del options["process_set"]
        origins = self._replica.parameters.origins()
        names = [(p, name, origins[p]) for p, name in self._parameter_names.items()]
        return _restore, (_PICKLE_VERSION, self._local_class, state, names, ranks, options)


def _restore(
    version: int,
    local_class: Any,
    state: dict[str, Any],
    names: list[tuple[torch.Tensor, str, str]],
    ranks: list[int] | None,
    options: dict[str, Any],
) -> Any:
    """Pickles name this function, so keep its name and its arguments."""
    if version > _PICKLE_VERSION:
        raise ValueError(f"this optimizer was pickled in format {version}, by a newer hvdrun")
    optimizer = local_class.__new__(local_class)
    optimizer.__setstate__(state)
    process_set = global_process_set if ranks is None else process_sets.with_ranks(ranks)
    settings = Settings(process_set, **options)
    given = {parameter: name for parameter, name, _ in names}
    origins = {parameter: origin for parameter, _, origin in names}
    return _distribute(optimizer, Replica(optimizer, given, settings, origins))
