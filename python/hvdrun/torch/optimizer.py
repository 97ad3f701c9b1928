"""DistributedOptimizer: a subclass of the user's optimizer that steps on reduced gradients."""

import inspect
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from hvdrun.common import job, rounds
from hvdrun.common.operation import ALLREDUCE, Adasum, Average, Operation
from hvdrun.common.optimizer_options import check_passes, check_predivide, chosen_groups
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.torch import parameter_groups
from hvdrun.torch.adasum import AdasumMethods
from hvdrun.torch.compiling import eager
from hvdrun.torch.compression import Compression
from hvdrun.torch.gradient_reducer import GradientReducer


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
) -> torch.optim.Optimizer:
    """Returns an optimizer of the same kind and parameter groups, without its state.

    Each gradient is reduced in the background once `backward_passes_per_step` passes have added to
    it, and `step` waits for them. With Adasum, each rank steps alone and the changes are merged.
    """
    check_passes(backward_passes_per_step)
    check_predivide(gradient_predivide_factor, op)
    groups = chosen_groups(groups, num_groups, stacklevel=2)
    parameter_groups.check_groups(groups)
    names = parameter_groups.name_parameters(optimizer.param_groups, named_parameters)
    size = job.current().size

    if op == Adasum and (size > 1 or rounds.is_elastic()):
        if process_set.process_set_id != 0:
            raise NotImplementedError("Adasum works only on the global process set")
        wrapped = _rebuild(optimizer, AdasumMethods)
        wrapped._compression = compression
    else:
        if process_set.process_set_id is None:
            raise ValueError(f"{process_set} is not registered: see add_process_set()")
        active = rounds.is_elastic() or (process_set.included() and size > 1)
        factor = gradient_predivide_factor if groups is None else 1.0
        reducer = GradientReducer(
            parameter_groups.make_buckets(names, groups) if active else [],
            Operation(ALLREDUCE, None, process_set.process_set_id, op, 1 / factor, factor),
            process_set,
            compression,
            sparse_as_dense,
            backward_passes_per_step,
        )
        wrapped = _rebuild(optimizer, _ReducingMethods)
        wrapped._progress = _Progress(reducer)
    wrapped._parameter_names = names
    wrapped.backward_passes_per_step = backward_passes_per_step
    wrapped.op, wrapped.process_set = op, process_set
    return wrapped


def step_locally(optimizer: torch.optim.Optimizer) -> None:
    """Steps on this rank's own gradients, whether or not the optimizer is distributed."""
    getattr(optimizer, "_local_class", type(optimizer)).step(optimizer)


def _rebuild(optimizer: torch.optim.Optimizer, methods: type) -> Any:
    base = getattr(optimizer, "_local_class", type(optimizer))
    members = {
        k: v for k, v in vars(methods).items() if isinstance(v, types.FunctionType | property)
    }
    # Lightning recognises a wrapped optimizer by the word "horovod" in the name of its type.
    module = "horovod.torch.optimizer" if "horovod" in sys.modules else __name__
    subclass = type(base.__name__, (base,), {**members, "__module__": module, "_local_class": base})
    # Or PyTorch would wrap this step too, and run the user's step hooks twice.
    members["step"].hooked = True  # type: ignore[union-attr]
    accepted = list(inspect.signature(base.__init__).parameters)[2:]
    options = {key: value for key, value in optimizer.defaults.items() if key in accepted}
    return subclass(optimizer.param_groups, **options)


@dataclass
class _Progress:
    """The state of a step. It is one object because wrappers copy an optimizer's attributes."""

    reducer: GradientReducer
    skipping: bool = False
    synchronized_by: str | None = None  # "user" or "scaler"


class _ReducingMethods:
    """The methods that the subclass adds. `_local_class` is the class that it extends."""

    _local_class: Any
    _progress: _Progress

    @eager
    def synchronize(self) -> None:
        """Waits for all gradients. Those that no backward pass reached are reduced as zeros."""
        self._progress.reducer.synchronize()
        self._progress.synchronized_by = "user"

    @contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """Makes `step` use the gradients as they are, after an explicit `synchronize`."""
        before, self._progress.skipping = self._progress.skipping, True
        try:
            yield
        finally:
            self._progress.skipping = before

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        closure = self._prepare_step(closure)
        return self._local_class.step(self, *([] if closure is None else [closure]))

    @eager
    def _prepare_step(self, closure: Callable[[], Any] | None) -> Callable[[], Any] | None:
        progress, reducer = self._progress, self._progress.reducer
        done_by = None if reducer.has_new_gradients else progress.synchronized_by
        progress.synchronized_by = None
        if progress.skipping or (done_by == "scaler" and closure is None):
            return closure
        if done_by == "user":
            warnings.warn(
                "optimizer.step() called without optimizer.skip_synchronize() after "
                "optimizer.synchronize(), so the gradients are reduced a second time",
                stacklevel=4,
            )
        if closure is None:
            reducer.synchronize()
            return None
        reduced_already = reducer.has_new_gradients
        if reduced_already:
            reducer.synchronize()

        def closure_then_synchronize() -> Any:
            loss = closure()
            if reducer.has_new_gradients or not reduced_already:
                reducer.synchronize()
            return loss

        return closure_then_synchronize

    def zero_grad(self, *args: Any, **options: Any) -> None:
        if self._progress.reducer.has_new_gradients:
            raise AssertionError(
                "optimizer.zero_grad() was called between backward() and step() or synchronize(), "
                "while gradients are being reduced"
            )
        self._progress.synchronized_by = None
        self._local_class.zero_grad(self, *args, **options)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also forgets the step in progress, so that training can go on after a failure."""
        self._progress.reducer.reset()
        self._progress.synchronized_by = None
        self._local_class.load_state_dict(self, state_dict)

    def set_backward_passes_per_step(self, passes: int) -> None:
        check_passes(passes)
        self.backward_passes_per_step = passes
        self._progress.reducer.set_passes_per_step(passes)

    @property
    def _step_supports_amp_scaling(self) -> bool:
        # GradScaler.step reads this before it looks at the gradients. They must be reduced by then,
        # or ranks would disagree on whether to skip the step.
        progress = vars(self).get("_progress")
        if progress and not progress.skipping and progress.reducer.has_new_gradients:
            progress.reducer.synchronize()
            progress.synchronized_by = "scaler"
        return bool(vars(self).get("_step_supports_amp_scaling", False))

    @_step_supports_amp_scaling.setter
    def _step_supports_amp_scaling(self, value: bool) -> None:
        vars(self)["_step_supports_amp_scaling"] = value
