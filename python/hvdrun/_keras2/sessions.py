"""Keras 2 with eager execution turned off, where a model is a graph that runs in a session.

Such a model has another `fit`, and its variables are read and written through the session.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import backend

from hvdrun._keras2 import internals
from hvdrun.common import arrays
from hvdrun.common.objects import allgather_object
from hvdrun.common.operation import ALLREDUCE, BROADCAST, Average, Operation
from hvdrun.common.process_sets import ProcessSet
from hvdrun.keras import _fit, _metrics, _replicas
from hvdrun.keras._distribution import Distribution, distributions_of
from hvdrun.tensorflow._row_weights import weight_among

_Model = internals.training_v1.Model


def run(op: Any) -> Any:
    return internals.get_session().run(op)


def broadcast_model(model: Any, root: int, local: Sequence[Any]) -> None:
    variables = _replicas._without(model.weights, local)
    if internals.is_optimizer(model.optimizer):
        variables += internals.state_of(model.optimizer, local)
    _exchange(Operation(BROADCAST, "keras.variables", peer=root), variables)


def _exchange(operation: Operation, variables: list[Any]) -> None:
    if variables:
        values = arrays.run(operation, [np.array(v) for v in backend.batch_get_value(variables)])
        backend.batch_set_value(list(zip(variables, values, strict=True)))


class _Thread(threading.local):
    #: The model whose training graph is being built.
    model: Any = None


_thread = _Thread()


def weighted(loss: Any, distribution: Distribution) -> Any:
    """Scales the loss by this rank's divisor (samples or valid elements) over the members' mean."""
    model, settings = _thread.model, distribution.settings
    if model is None or settings.op != Average or not distribution.has_peers():
        return loss
    masks = [mask for mask in model._prepare_output_masks() if mask is not None]
    if masks and len(model.outputs) > 1:
        raise ValueError(
            "in a session, hvdrun cannot average the masked losses of several outputs\n"
            "  Leave eager execution on."
        )
    count = tf.math.count_nonzero(masks[0]) if masks else tf.shape(model.outputs[0])[0]
    weight = weight_among(settings.process_set, tf.cast(count, tf.float32))
    return loss * tf.cast(tf.stop_gradient(weight), loss.dtype)


class _Lockstep(tf_keras.callbacks.Callback):
    """Has the ranks stop together, and raise if their data differs in length. It is listed last."""

    def __init__(self, members: ProcessSet) -> None:
        super().__init__()
        self._members = members
        self._is_training = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_training = True

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._check_that_all(have_batch=True)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._agree_on_stopping()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._agree_on_stopping()

    def end_training(self) -> None:
        """Before the epoch's validation, and before any callback sees its end."""
        if not self._is_training:
            return
        self._is_training = False
        self._check_that_all(have_batch=False)
        layers = _replicas._without(
            self.model._flatten_layers(), _replicas._local_layers(self.model)
        )
        normalizing = [x for x in layers if internals.is_batch_normalization(x) and x.trainable]
        operation = Operation(ALLREDUCE, "keras.moving_statistics", self._members.process_set_id)
        _exchange(operation, [v for x in normalizing for v in (x.moving_mean, x.moving_variance)])

    def _check_that_all(self, have_batch: bool) -> None:
        if (not have_batch) in allgather_object(have_batch, "keras.session.batch", self._members):
            raise ValueError(
                "the ranks have different numbers of batches, which a model in a session cannot "
                "train on\n"
                "  Give fit the same steps_per_epoch on every rank, or leave eager execution on."
            )

    def _agree_on_stopping(self) -> None:
        own = bool(self.model.stop_training)
        self.model.stop_training = any(allgather_object(own, "keras.session.stop", self._members))


class _Logs(tf_keras.callbacks.Callback):
    """With `averages`, combines the logs over all ranks' samples. It is the first callback."""

    def __init__(self, averages: bool, lockstep: _Lockstep | None = None) -> None:
        super().__init__()
        self._averages, self._lockstep = averages, lockstep
        self._samples = {"": 0, "val_": 0}  # By the prefix of the logs.
        self._training: dict[str, Any] | None = {}
        self._results: dict[str, Any] = {}

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._samples, self._training = dict.fromkeys(self._samples, 0), None

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._samples[""] += logs["size"]

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self._samples["val_"] += logs["size"]

    def on_test_begin(self, logs: Any = None) -> None:
        """The metrics still have the state of the training."""
        if self._training is None:
            if self._lockstep:
                self._lockstep.end_training()
            self._training = self._results_of_all("") if self._averages else {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()
        if self._averages:
            logs.update(self.combined(logs))

    def combined(self, logs: dict[str, Any]) -> dict[str, Any]:
        """Call it after any validation, whose logs have the prefix."""
        samples = self._samples
        means = _metrics.average(logs, lambda name: samples["val_" * name.startswith("val_")])
        return means | (self._training or {}) | self._results_of_all("val_")

    def _results_of_all(self, prefix: str) -> dict[str, Any]:
        """The results of Keras's own metrics, from the sums of the ranks' states."""
        summed = set(map(id, internals.summed_variables(self.model)))
        metrics = [m for m in self.model.metrics if summed.issuperset(map(id, m.weights))]
        metrics = [metric for metric in metrics if hasattr(metric, "_call_result")]
        variables = [variable for metric in metrics for variable in metric.weights]
        own = backend.batch_get_value(variables)
        reports = allgather_object(own if self._samples[prefix] else [], "keras.session.metrics")
        if not (reports := [report for report in reports if report]):
            return {}
        self._results = self._results or {metric.name: _result_of(metric) for metric in metrics}
        sums = [sum(values) for values in zip(*reports, strict=True)]
        backend.batch_set_value(list(zip(variables, sums, strict=True)))
        results = backend.batch_get_value(list(self._results.values()))
        backend.batch_set_value(list(zip(variables, own, strict=True)))
        return {prefix + name: value for name, value in zip(self._results, results, strict=True)}


def _result_of(metric: Any) -> Any:
    """Keras keeps a metric's latest result, and runs that one to update the metric."""
    updating = metric._call_result
    try:
        return metric.result()
    finally:
        metric._call_result = updating


def _averages(callbacks: list[Any]) -> bool:
    # Imported late, because constructing a callback is what loads this module.
    from hvdrun.keras.callbacks import MetricAverageCallback

    return any(isinstance(callback, MetricAverageCallback) for callback in callbacks)


def _hook_fit(original: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(self, *args, **kwargs)
        given = _fit._listed(call.arguments.get("callbacks"))
        shared = [each for each in distributions_of(self) if each.has_peers()]
        last = [_Lockstep(shared[0].settings.process_set)] if shared else []
        if last or _averages(given):
            call.arguments["callbacks"] = [_Logs(_averages(given), *last), *given, *last]
        return original(*call.args, **call.kwargs)

    return fit


def _hook_evaluate(original: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def evaluate(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(self, *args, **kwargs)
        given = _fit._listed(call.arguments.get("callbacks"))
        if not _averages(given):
            return original(self, *args, **kwargs)
        logs = _Logs(averages=True)
        call.arguments["callbacks"] = [logs, *given]
        own = original(*call.args, **call.kwargs)
        names = [f"val_{name}" for name in self.metrics_names]
        combined = logs.combined(dict(zip(names, tf.nest.flatten(own), strict=True)))
        return tf.nest.pack_sequence_as(own, [combined[name] for name in names])

    return evaluate


def _hook_make_train_function(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def make_train_function(self: Any) -> None:
        """Rebuilds the train function if the model's distributions have changed."""
        distributions = distributions_of(self)
        if getattr(vars(self).get("train_function"), "hvdrun_distributions", []) != distributions:
            self.train_function = None
        _thread.model = self
        try:
            original(self)
        finally:
            _thread.model = None
        self.train_function.hvdrun_distributions = distributions

    return make_train_function


_Model.fit = _hook_fit(_Model.fit)
_Model.evaluate = _hook_evaluate(_Model.evaluate)
_Model._make_train_function = _hook_make_train_function(_Model._make_train_function)
