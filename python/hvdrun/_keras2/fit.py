"""Puts the hooks of `hvdrun.keras` into the models and losses of Keras 2."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras

from hvdrun._keras2 import data
from hvdrun._keras2 import sessions as sessions  # It hooks into the model of TensorFlow 1.
from hvdrun._keras2.internals import losses_utils, unconverted
from hvdrun.common import train_step
from hvdrun.common.objects import allgather_object
from hvdrun.keras import _backend, _fit, _losses
from hvdrun.keras._distribution import distributions_of

_Model = tf_keras.Model


def _is_ours(model: Any, arguments: dict[str, Any]) -> bool:
    return bool(_fit._ours(arguments.get("callbacks")) or distributions_of(model))


def _have_all_run_out(model: Any, has_run_out: bool) -> bool:
    """Keras 2 ends `fit` when the data runs out early. A rank must stay while others have some."""
    sets = [each.settings.process_set for each in distributions_of(model) if each.has_peers()]
    if not sets:
        return has_run_out
    members = max(sets, key=lambda each: each.size() or 0)
    return False not in allgather_object(has_run_out, "keras.epoch.run_out", members)


def _hook_fit(original: Callable[..., Any]) -> Callable[..., Any]:
    signature, hooked = inspect.signature(original), _fit._hook_fit(original)

    @functools.wraps(original)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = _is_ours(self, signature.bind(self, *args, **kwargs).arguments)
        watch = data.Watch(self, _fit._begin_epoch, functools.partial(_have_all_run_out, self))
        with data.watching(watch if is_ours else None):
            return hooked(self, *args, **kwargs)

    return fit


def _hook_evaluate(original: Callable[..., Any]) -> Callable[..., Any]:
    signature, hooked = inspect.signature(original), _fit._hook_evaluate(original)

    @functools.wraps(original)
    def evaluate(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(self, *args, **kwargs)
        if not _is_ours(self, call.arguments):
            with data.watching(None):
                return original(self, *args, **kwargs)
        wants_dict, call.arguments["return_dict"] = call.arguments.get("return_dict"), True
        with data.watching(data.Watch(self, _fit._begin_epoch)):
            logs = hooked(*call.args, **call.kwargs)
        if wants_dict:
            return logs
        # A rank that has had no data has no metrics yet. Its logs have the other ranks' order.
        names = [name for name in self.metrics_names or logs if name in logs]
        values = [logs[name] for name in [*names, *sorted(logs.keys() - names)]]
        return values[0] if len(values) == 1 else values

    return evaluate


def _hook_final_logs(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def final_logs(self: Any, logs: Any) -> Any:
        return _fit._change_logs(self, logs, lambda: original(self, logs))

    return final_logs


class _Thread(threading.local):
    #: Metrics apply their masks with the same function as losses.
    is_in_loss = False


_thread = _Thread()


def _hook_loss(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        outer, _thread.is_in_loss = _thread.is_in_loss, True
        try:
            return original(*args, **kwargs)
        finally:
            _thread.is_in_loss = outer

    return unconverted(call)


def _hook_valid_mask(original: Callable[..., Any]) -> Callable[..., Any]:
    """Keras 2 divides a masked loss by its valid elements, through the weights that this gives."""
    means = (tf_keras.losses.Reduction.AUTO, tf_keras.losses.Reduction.SUM_OVER_BATCH_SIZE)

    @_backend.plain
    def apply_valid_mask(losses: Any, sw: Any, mask: Any, reduction: str) -> Any:
        if mask is None or reduction not in means or not _thread.is_in_loss:
            return original(losses, sw, mask, reduction)
        if train_step.current() is None:
            return original(losses, sw, mask, reduction)
        valid = tf.reduce_sum(tf.cast(mask, tf.float32))
        scale = tf.math.divide_no_nan(tf.cast(tf.size(mask), tf.float32), valid)
        weights = losses_utils.apply_mask(losses, sw, mask)
        return weights * tf.cast(_losses._rescaled(scale, valid), weights.dtype)

    return apply_valid_mask


_Model.fit = _hook_fit(_Model.fit)
_Model.evaluate = _hook_evaluate(_Model.evaluate)
_Model.make_train_function = _fit._hook_make_train_function(_Model.make_train_function)
_Model._validate_and_get_metrics_result = _hook_final_logs(_Model._validate_and_get_metrics_result)
tf_keras.losses.Loss.__call__ = _hook_loss(tf_keras.losses.Loss.__call__)
losses_utils.apply_valid_mask = _hook_valid_mask(losses_utils.apply_valid_mask)
