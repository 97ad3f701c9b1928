"""The functions of `hvdrun.keras._internals` for Keras 2, and the private modules in use."""

import gc
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf
import tf_keras


def _missing(name: object) -> ImportError:
    return ImportError(
        f"hvdrun needs an internal name that tf_keras {tf_keras.__version__} lacks: {name}\n"
        "  Upgrade hvdrun, or use tf_keras 2.22."
    )


if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"hvdrun.keras is bound to {keras.backend.backend()}, and tf_keras needs TensorFlow\n"
        "  Set KERAS_BACKEND=tensorflow."
    )

try:
    from tf_keras.src.backend import get_session
    from tf_keras.src.engine import data_adapter, training_v1
    from tf_keras.src.layers.normalization.batch_normalization import BatchNormalizationBase
    from tf_keras.src.mixed_precision import loss_scale_optimizer
    from tf_keras.src.mixed_precision.autocast_variable import AutoCastVariable
    from tf_keras.src.optimizers.legacy.optimizer_v2 import _var_key
    from tf_keras.src.saving import object_registration, serialization_lib
    from tf_keras.src.saving.legacy import saving_utils
    from tf_keras.src.utils import losses_utils
except ImportError as error:
    raise _missing(error) from error

for _owner, _name in (
    (BatchNormalizationBase, "_moments"),
    (data_adapter, "_process_tensorlike"),
    (data_adapter.DataHandler, "_infer_steps"),
    (data_adapter.DataHandler, "_truncate_execution_to_epoch"),
    (loss_scale_optimizer, "_is_all_finite"),
    (losses_utils, "apply_valid_mask"),
    (object_registration, "_GLOBAL_CUSTOM_NAMES"),
    (saving_utils, "compile_args_from_training_config"),
    (saving_utils, "model_metadata"),
    (serialization_lib, "serialize_with_public_class"),
    (training_v1.Model, "_make_train_function"),
    (training_v1.Model, "_prepare_output_masks"),
    (tf_keras.Model, "_validate_and_get_metrics_result"),
    (tf_keras.optimizers.legacy.Optimizer, "_create_all_weights"),
):
    if not hasattr(_owner, _name):
        raise _missing(f"{_owner.__name__}.{_name}")

__all__ = [
    "data_adapter",
    "get_session",
    "losses_utils",
    "saving_utils",
    "serialization_lib",
    "training_v1",
]

LOSS_SCALERS = (loss_scale_optimizer.LossScaleOptimizer, loss_scale_optimizer.LossScaleOptimizerV3)
_Legacy = tf_keras.optimizers.legacy.Optimizer

# Keras 2 keeps only the keys of an optimizer's variables. None stands for one that no longer lives.
_variables: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def is_optimizer(value: Any) -> bool:
    return isinstance(value, tf_keras.optimizers.Optimizer | _Legacy)


def is_loss_scaler(optimizer: Any) -> bool:
    return isinstance(optimizer, LOSS_SCALERS)


def is_batch_normalization(layer: Any) -> bool:
    return isinstance(layer, BatchNormalizationBase)


def is_callback_list(callbacks: Any) -> bool:
    return isinstance(callbacks, tf_keras.callbacks.CallbackList)


def has_default_step(model: Any) -> bool:
    """False also for a TensorFlow 1 optimizer, which is distributed by a wrapper of its own."""
    return type(model).train_step is tf_keras.Model.train_step and is_optimizer(model.optimizer)


def steps_per_execution(model: Any) -> int:
    return 1 if model.steps_per_execution is None else int(model.steps_per_execution.numpy())


def unscaled(optimizer: Any) -> Any:
    """The optimizer inside a loss scaler, or the optimizer itself."""
    return optimizer.inner_optimizer if is_loss_scaler(optimizer) else optimizer


def is_built(optimizer: Any) -> bool:
    optimizer = unscaled(optimizer)
    if isinstance(optimizer, _Legacy):
        return bool(optimizer._slots or _variables.get(optimizer))
    return hasattr(optimizer, "_index_dict")


def build(optimizer: Any, variables: Sequence[Any]) -> None:
    """Creates the slots that `apply_gradients` would create for these variables."""
    optimizer = unscaled(optimizer)
    with tf.name_scope(getattr(optimizer, "name", None) or optimizer._name), tf.init_scope():
        if isinstance(optimizer, _Legacy):
            optimizer._create_all_weights(variables)
        elif not is_built(optimizer):
            optimizer.build(variables)
    _variables.setdefault(optimizer, {}).update({_var_key(each): each for each in variables})


def align_counter(optimizer: Any) -> None:
    """Call it before each update. Nadam counts updates in a Python int, which is never synced.

    A graph holds that count as a constant, so every trace on every rank must use the same value.
    """
    optimizer = unscaled(optimizer)
    if hasattr(optimizer, "_u_product_counter"):
        done = int(optimizer.iterations) if tf.executing_eagerly() else 0
        optimizer._u_product_counter = done + 1


def build_like_peer(optimizer: Any, variables: Sequence[Any]) -> None:
    """A legacy optimizer also adopts the variables' order: checkpoints restore slots unordered."""
    inner = unscaled(optimizer)
    if set(map(id, built_variables(inner))) == set(map(id, variables)):
        _variables[inner] = {_var_key(each): each for each in variables}
    elif not is_built(inner):
        build(inner, variables)


def built_variables(optimizer: Any) -> list[Any]:
    optimizer = unscaled(optimizer)
    known = _variables.setdefault(optimizer, {})
    is_legacy = isinstance(optimizer, _Legacy)
    keys = list(optimizer._slots if is_legacy else getattr(optimizer, "_index_dict", ()))
    if missing := [key for key in keys if key not in known]:
        live = _live_variables()
        known.update({key: live.get(key) for key in missing})
    return [known[key] for key in (known if is_legacy else keys) if known[key] is not None]


def _live_variables() -> dict[Any, Any]:
    """By key. Under mixed precision a layer lists the wrapper, whose key is its variable's."""
    found = [each for each in gc.get_objects() if issubclass(type(each), tf.Variable)]
    found = [each for each in found if {"_unique_id", "_variable"} & vars(each).keys()]
    # The result of an assignment is a variable of a private class, with the same key.
    found = [each for each in found if not type(each).__name__.startswith("_Unread")]
    found.sort(key=lambda each: isinstance(each, AutoCastVariable))
    return {_var_key(each): each for each in found}


def state_of(optimizer: Any, local: Sequence[Any] = ()) -> list[Any]:
    """As in Keras 3, it includes the learning rate and the loss scale."""
    inner, skipped = unscaled(optimizer), set(map(_var_key, local))
    state = []
    if is_loss_scaler(optimizer) and optimizer.dynamic:
        state += [optimizer._loss_scale.current_loss_scale, optimizer._loss_scale.counter]
    if isinstance(inner, _Legacy):
        return state + _legacy_state(inner, skipped)
    listed = set(map(id, inner.variables))  # Keras leaves out the rate, and Nadam's product.
    attributes = [value for _, value in sorted(vars(inner).items()) if id(value) not in listed]
    state += [value for value in attributes if isinstance(value, tf.Variable)]
    keys = list(getattr(inner, "_index_dict", ()))
    # Keras's optimizers keep their slots in lists like that of their variables. For any other, a
    # slot is known only by its name, which several variables may share.
    owners = {
        id(slot): key
        for name, slots in vars(inner).items()
        if isinstance(slots, list) and len(slots) == len(keys)
        if name not in ("_variables", "_self_unconditional_checkpoint_dependencies")
        for slot, key in zip(slots, keys, strict=True)
    }
    endings = tuple(f"/{each.name}" for each in local)
    for slot in inner.variables:
        if not (owners[id(slot)] in skipped if id(slot) in owners else slot.name.endswith(endings)):
            state.append(slot)
    return state


def _legacy_state(optimizer: Any, skipped: set[Any]) -> list[Any]:
    state = [optimizer.iterations]
    optimizer._create_hypers()
    state += [v for _, v in sorted(optimizer._hyper.items()) if isinstance(v, tf.Variable)]
    slots = [slot for own in optimizer._slots.values() for slot in own.values()]
    listed = set(map(id, state + slots))
    state += [weight for weight in optimizer.weights if id(weight) not in listed]
    for key in map(_var_key, built_variables(optimizer)):
        if key not in skipped:
            state += [slot for _, slot in sorted(optimizer._slots.get(key, {}).items())]
    return state


def rate_of(optimizer: Any) -> float:
    return float(tf_keras.backend.get_value(optimizer.learning_rate))


def scale_velocities(optimizer: Any, factor: float) -> None:
    backend = tf_keras.backend
    if not backend.get_value(getattr(optimizer, "momentum", 0)):
        return
    if isinstance(optimizer, _Legacy):
        slots = [own["momentum"] for own in optimizer._slots.values() if "momentum" in own]
    else:
        slots = getattr(optimizer, "momentums", None) or getattr(optimizer, "_momentums", [])
    values = slots if tf.executing_eagerly() else backend.batch_get_value(slots)
    scaled = [(slot, value * factor) for slot, value in zip(slots, values, strict=True)]
    if tf.executing_eagerly():  # Keras's function would copy the values to the host.
        for slot, value in scaled:
            slot.assign(value)
    else:
        backend.batch_set_value(scaled)


def unbuilt_copy(optimizer: Any) -> Any:
    if is_loss_scaler(optimizer):
        scaling = optimizer.dynamic, optimizer.initial_scale, optimizer.dynamic_growth_steps
        return type(optimizer)(unbuilt_copy(optimizer.inner_optimizer), *scaling)
    config = optimizer.get_config()
    is_legacy = isinstance(optimizer, _Legacy)
    rate = optimizer._hyper.get("learning_rate") if is_legacy else optimizer._learning_rate
    if "learning_rate" in config and callable(rate):
        config["learning_rate"] = rate
    copy = type(optimizer).from_config(config)
    if tf.executing_eagerly():
        copy.iterations.assign(optimizer.iterations)
    for name in (
        "_exclude_from_weight_decay",
        "_exclude_from_weight_decay_names",
        "gradient_aggregator",
        "gradient_transformers",
    ):
        if hasattr(optimizer, name):
            setattr(copy, name, getattr(optimizer, name))
    return copy


def count_iteration(optimizer: Any) -> None:
    optimizer.iterations.assign_add(1)


def samples_measured(model: Any) -> float:
    tracker = getattr(model.compiled_loss, "_total_loss_mean", None)
    return 0.0 if tracker is None else float(tracker.count.numpy())


def metric_variables(model: Any) -> list[Any]:
    return list({id(v): v for metric in model.metrics for v in metric.weights}.values())


def summed_variables(model: Any) -> list[Any]:
    own = set(map(id, _variables_of_own_metrics(model.metrics)))
    sums = (v for v in metric_variables(model) if v.aggregation == tf.VariableAggregation.SUM)
    return [variable for variable in sums if id(variable) not in own]


def _variables_of_own_metrics(metrics: Iterable[Any]) -> list[Any]:
    found = []
    for metric in (part for whole in metrics for part in whole._flatten_layers()):
        updaters = [base for base in type(metric).__mro__ if "update_state" in vars(base)]
        if not any(base.__module__.startswith("tf_keras.") for base in updaters[:-1]):
            found += [*metric._trainable_weights, *metric._non_trainable_weights]
    return found


def better_for(monitor: str) -> Any:
    """`np.less` or `np.greater`, as Keras 2's ModelCheckpoint chooses it for a metric's name."""
    return tf_keras.callbacks.ModelCheckpoint("", monitor).monitor_op


def register_like(subclass: type, base: type) -> None:
    """Has the HDF5 and SavedModel formats name `subclass` as they would name `base`."""
    names = object_registration._GLOBAL_CUSTOM_NAMES
    if base in names:
        names[subclass] = names[base]


def filter_finite_checks(agree: Any) -> None:
    """Passes the result of every loss scaler's check for finite gradients through `agree`."""
    original = loss_scale_optimizer._is_all_finite
    loss_scale_optimizer._is_all_finite = lambda grads: agree(original(grads))


def unconverted(function: Any) -> Any:
    """AutoGraph leaves `function` as it is, like one of Keras's, and stays on for what it calls."""
    function.autograph_info__ = None
    return function
