"""Every name outside Keras's public API that the binding uses, and what Keras 2 does otherwise."""

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeGuard, TypeVar, cast

import keras

from hvdrun import _keras2

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _require(is_present: bool, what: str) -> None:
    if not is_present:
        raise ImportError(
            f"hvdrun needs {what}, which Keras {keras.__version__} lacks\n"
            "  Upgrade hvdrun, or use a Keras from 3.9 to 3.16."
        )


_require(hasattr(keras, "ops"), "the API of Keras 3")
_require(hasattr(keras.layers.BatchNormalization, "_moments"), "BatchNormalization._moments")
_require(
    hasattr(keras.optimizers.LossScaleOptimizer, "check_finite"), "LossScaleOptimizer.check_finite"
)
for _name in ("_flatten_layers", "_get_metrics_result_or_logs"):
    _require(hasattr(keras.Model, _name), f"Model.{_name}")


def _find(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"keras.src.{module}"), name, None)
    except ImportError:
        return None


_EpochIterator = _find("trainers.epoch_iterator", "EpochIterator")
_require(hasattr(_EpochIterator, "_enumerate_iterator"), "EpochIterator._enumerate_iterator")
_in_stateless_scope = _find("backend.common.stateless_scope", "in_stateless_scope")
_require(_in_stateless_scope is not None, "in_stateless_scope")
_losses = importlib.import_module(keras.losses.Loss.__module__)
for _name in ("apply_mask", "reduce_weighted_values"):
    _require(hasattr(_losses, _name), f"losses.loss.{_name}")

# On JAX, a Keras that has this class stacks the batches of an execution, or else lists them in it.
PartialBatchList = _find("trainers.data_adapters.data_adapter_utils", "PartialBatchList")
serialization_lib = importlib.import_module(keras.saving.serialize_keras_object.__module__)
_require(hasattr(serialization_lib, "serialize_with_public_class"), "serialize_with_public_class")
_saving_lib: Any = importlib.import_module("keras.src.saving.saving_lib")
_require(hasattr(_saving_lib, "_load_state"), "saving_lib._load_state")


def by_version(function: _Function) -> _Function:
    """If the first argument is an object of Keras 2, the namesake in hvdrun._keras2 is called."""

    @functools.wraps(function)
    def chosen(subject: Any, *args: Any) -> Any:
        if _keras2.owns(subject):
            return getattr(_keras2.part("internals"), function.__name__.lstrip("_"))(subject, *args)
        return function(subject, *args)

    return cast(_Function, chosen)


@by_version
def is_optimizer(value: Any) -> bool:
    return isinstance(value, keras.optimizers.Optimizer)


@by_version
def is_loss_scaler(optimizer: Any) -> bool:
    return isinstance(optimizer, keras.optimizers.LossScaleOptimizer)


@by_version
def is_batch_normalization(layer: Any) -> bool:
    return isinstance(layer, keras.layers.BatchNormalization)


@by_version
def is_callback_list(callbacks: Any) -> TypeGuard[Any]:
    return isinstance(callbacks, keras.callbacks.CallbackList)


@by_version
def has_default_step(model: Any) -> bool:
    """Whether the model's class trains with Keras's own `train_step`."""
    return type(model).train_step is keras.Model.train_step


@by_version
def steps_per_execution(model: Any) -> int:
    return int(model.steps_per_execution)


class BatchNormalization(keras.layers.BatchNormalization):
    """Takes the statistics of a batch from `batch_moments`."""

    def batch_moments(self, inputs: Any, weights: Any, axes: list[int]) -> tuple[Any, Any]:
        raise NotImplementedError

    def _moments(self, inputs: Any, mask: Any) -> tuple[Any, Any]:
        weights = keras.ops.ones_like(inputs)
        if mask is not None:
            weights *= keras.ops.cast(keras.ops.expand_dims(mask, -1), inputs.dtype)
        return self.batch_moments(inputs, weights, list(self._reduction_axes))


def filter_finite_checks(agree: Callable[[Any, Any], Any]) -> None:
    """Passes every LossScaleOptimizer's finite check through `agree(optimizer, result)`."""
    check_finite = keras.optimizers.LossScaleOptimizer.check_finite

    def agreed(self: Any, grads: Any) -> Any:
        return agree(self, check_finite(self, grads))

    keras.optimizers.LossScaleOptimizer.check_finite = agreed


def filter_weighted_losses(change: Callable[[Any, Any], Any]) -> None:
    """Has a loss return `change(loss, divisor)` if a mask or weights have given its divisor."""
    original = vars(_losses)["reduce_weighted_values"]

    def changed(
        values: Any,
        sample_weight: Any = None,
        mask: Any = None,
        reduction: str | None = "sum_over_batch_size",
        dtype: Any = None,
    ) -> Any:
        loss, counted = original(values, sample_weight, mask, reduction, dtype), None
        if reduction == "mean_with_sample_weight":
            counted = _losses.apply_mask(sample_weight, mask, "float32", reduction)
        elif reduction in ("mean", "sum_over_batch_size"):
            counted = mask
        if counted is None:
            return loss
        return change(loss, keras.ops.sum(keras.ops.cast(counted, "float32")))

    vars(_losses)["reduce_weighted_values"] = changed


@by_version
def metric_variables(model: Any) -> list[Any]:
    return list(model.metrics_variables)


@by_version
def summed_variables(model: Any) -> list[Any]:
    """The metrics' variables that are known to be sums over the samples."""
    own = set(map(id, _variables_of_own_metrics(model.metrics)))
    return [v for v in model.metrics_variables if v.aggregation == "sum" and id(v) not in own]


def _variables_of_own_metrics(metrics: Iterable[Any]) -> list[Any]:
    """The variables of the metrics, at any depth, whose `update_state` is not from Keras."""
    found = []
    for metric in filter(None, metrics):
        updaters = [base for base in type(metric).__mro__ if "update_state" in vars(base)]
        if not any(base.__module__.startswith("keras.") for base in updaters[:-1]):
            found += metric._variables
        found += _variables_of_own_metrics([*getattr(metric, "metrics", ()), *metric._metrics])
    return found


@by_version
def is_built(optimizer: Any) -> bool:
    return bool(optimizer.built)


@by_version
def build_like_peer(optimizer: Any, variables: Sequence[Any]) -> None:
    """Gives the optimizer the slots that it has on another rank, unless it has its own."""
    if not optimizer.built:
        optimizer.build(variables)


@by_version
def rate_of(optimizer: Any) -> float:
    return float(keras.ops.convert_to_numpy(optimizer.learning_rate))


@by_version
def scale_velocities(optimizer: Any, factor: float) -> None:
    """Scales the slots that the optimizer multiplies by its `momentum`, if it has one."""
    for variable in optimizer.variables if getattr(optimizer, "momentum", 0) else ():
        if variable.name.endswith("momentum"):
            variable.assign(variable.value * factor)


def serialize_as_base(library: Any) -> None:
    """Has a distributed optimizer saved as the class that it wraps, which loads without hvdrun."""
    original = library.serialize_with_public_class

    def serialize(cls: Any, *args: Any, **kwargs: Any) -> Any:
        return original(vars(cls).get("hvdrun_base", cls), *args, **kwargs)

    library.serialize_with_public_class = serialize


def watch_loaded_optimizers(note: Callable[[Any, str | None], None]) -> None:
    """`note` gets each optimizer whose state Keras loads, and the folder of its assets, if any."""
    original = _saving_lib._load_state

    def load_state(
        saveable: Any,
        weights_store: Any,
        assets_store: Any,
        inner_path: str,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if isinstance(saveable, keras.optimizers.Optimizer):
            note(saveable, assets_store.get(inner_path) if assets_store else None)
        return original(saveable, weights_store, assets_store, inner_path, *args, **kwargs)

    _saving_lib._load_state = load_state


@by_version
def built_variables(optimizer: Any) -> list[Any]:
    """The variables that the optimizer was built for, in that order."""
    return list(optimizer._trainable_variables)


@by_version
def unbuilt_copy(optimizer: Any) -> Any:
    """A second optimizer of the same class, with what Keras leaves out of the configuration."""
    config = optimizer.get_config()
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        return type(optimizer)(
            **config | {"inner_optimizer": unbuilt_copy(optimizer.inner_optimizer)}
        )
    if "learning_rate" in config and callable(optimizer._learning_rate):
        config["learning_rate"] = optimizer._learning_rate
    copy = type(optimizer).from_config(config)
    copy._iterations.assign(optimizer._iterations.numpy())
    for name in ("_exclude_from_weight_decay", "_exclude_from_weight_decay_pattern"):
        if hasattr(optimizer, name):
            setattr(copy, name, getattr(optimizer, name))
    return copy


@by_version
def count_iteration(optimizer: Any) -> None:
    """Counts a call of `apply` that updated nothing."""
    getattr(optimizer, "inner_optimizer", optimizer)._iterations.assign_add(1)


def is_stateless() -> bool:
    """Whether a `keras.StatelessScope` is open, as it is in `stateless_apply`."""
    return bool(_in_stateless_scope())


def layers_of(model: Any) -> list[Any]:
    """The model and all layers inside it, at any depth."""
    return list(model._flatten_layers())


@by_version
def samples_measured(model: Any) -> float:
    """The samples that went into the model's loss since its metrics were reset."""
    tracker = getattr(model, "_loss_tracker", None)
    return 0.0 if tracker is None else float(tracker.count.numpy())


def filter_final_logs(change: Callable[[Any, Any, Callable[[], Any]], Any]) -> None:
    """Has `fit` and `evaluate` call `change(model, last step's logs, compute)` when the data ends.

    It returns the logs of the whole epoch. `compute()` gives those that Keras would have used.
    """
    original = keras.Model._get_metrics_result_or_logs

    def changed(self: Any, logs: Any) -> Any:
        return change(self, logs, lambda: original(self, logs))

    keras.Model._get_metrics_result_or_logs = changed


class EpochData:
    """The data of an epoch that Keras is about to loop over."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._adapter = source.data_adapter
        #: One tuple for each execution. Its last element is the iterator over the batches.
        self.executions: Iterator[tuple[Any, ...]] = source._epoch_iterator

    @property
    def batches(self) -> int | None:
        """The length of the data, if it is known."""
        count: int | None = self._adapter.num_batches
        return count

    @property
    def steps(self) -> int | None:
        """The length of the epoch, if it is known."""
        known = [count for count in (self._source.steps_per_epoch, self.batches) if count]
        return min(known) if known else self.batches

    @property
    def is_shuffled(self) -> bool:
        """Whether Keras shuffles it, which it does for arrays and for a PyDataset."""
        return bool(getattr(self._adapter, "_shuffle", getattr(self._adapter, "shuffle", False)))

    def seed_shuffle(self, epoch: int) -> bool:
        """Chooses the order that a `fit` from epoch 0 has in `epoch`. False if Keras cannot."""
        if not hasattr(self._adapter, "_epoch"):
            return False
        self._adapter._epoch = epoch + 1
        return True

    def measure_again(self) -> None:
        """Keras would assume that each epoch is as long as the first."""
        self._source._num_batches = self.batches

    def replace(self, executions: Iterator[tuple[Any, ...]]) -> None:
        self._source._epoch_iterator = executions


def watch_epochs(begin: Callable[[EpochData], None]) -> None:
    """Has `begin` called whenever `fit`, `evaluate` or `predict` starts to loop over its data."""
    original = _EpochIterator.__iter__

    def watched(self: Any) -> Any:
        result = original(self)
        begin(EpochData(self))
        return result

    _EpochIterator.__iter__ = watched
