"""Combines the ranks' logs into logs for the whole data set."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from hvdrun.common import arrays
from hvdrun.common.objects import allgather_object
from hvdrun.common.operation import ALLREDUCE, Operation, Sum
from hvdrun.keras import _internals


def combine(model: Any, logs: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
    """Returns the logs of the whole job, and this rank's weight in them. The metrics are unchanged.

    The variables of Keras's metrics are added up, which is exact even for one that is no mean, such
    as AUC. Those of the user's own may not be sums, and are averaged by samples.
    """
    logs = _flat(logs)
    variables = _internals.metric_variables(model) if logs else []
    samples = _internals.samples_measured(model) if logs else 0.0
    layout = [(tuple(variable.shape), str(variable.dtype)) for variable in variables]
    gathered = allgather_object((samples, layout) if logs else (), "keras.metrics.layout")
    reports = [report for report in gathered if report]
    # A train_step of the user's may not count its samples.
    total = sum(count for count, _ in reports)
    weight = samples if total else float(bool(logs))
    if reports and reports[0][1] and all(other == reports[0][1] for _, other in reports):
        own = [np.array(variable.numpy()) for variable in variables]
        parts = [np.zeros(shape) for shape, _ in reports[0][1]]
        summed = set(map(id, _internals.summed_variables(model)))
        for i, (variable, value) in enumerate(zip(variables, own, strict=True)):
            is_sum = id(variable) in summed
            share = 1 if is_sum else weight / (total or len(reports))
            parts[i] = share * value.astype(np.float64)
        sums = arrays.run(Operation(ALLREDUCE, "keras.metrics.state", reduction=Sum), parts)
        # Under Keras's own DistributedDataParallel, the results are those of all ranks already.
        if logs and getattr(model, "ddp_model", None) is None:
            logs = _with_results_of(model, logs, own, sums)
    return average(logs, lambda _: weight), weight


def average(logs: Mapping[str, Any], weight_of: Callable[[str], float]) -> dict[str, Any]:
    """Averages each number or array over the ranks that have it."""
    own = {
        name: (weight_of(name), value) for name, value in _flat(logs).items() if _is_numeric(value)
    }
    gathered = [report for report in allgather_object(own, "keras.metrics") if report]
    result = _flat(logs)
    for name in dict.fromkeys(name for report in gathered for name in report):
        pairs = [report[name] for report in gathered if name in report]
        pairs = [pair for pair in pairs if pair[0] > 0] or [(1, value) for _, value in pairs]
        weights, values = zip(*pairs, strict=True)
        if all(np.array_equal(value, values[0]) for value in values):
            result[name] = values[0]
        else:
            mean = np.average(np.array(values, np.float64), axis=0, weights=weights)
            result[name] = mean if mean.ndim else float(mean)
    return result


def _with_results_of(
    model: Any, logs: dict[str, Any], own: list[arrays.Array], sums: list[arrays.Array]
) -> dict[str, Any]:
    """Replaces the logs that are results of the model's metrics."""
    variables = _internals.metric_variables(model)
    try:
        before = _flat(model.get_metrics_result())
    except ValueError:  # A step of the user's has left the compiled metrics unbuilt.
        return logs
    try:
        for variable, value, like in zip(variables, sums, own, strict=True):
            variable.assign(
                (value.round() if like.dtype.kind in "iu" else value).astype(like.dtype)
            )
        after = _flat(model.get_metrics_result())
    finally:
        for variable, value in zip(variables, own, strict=True):
            variable.assign(value)

    def is_result(name: str) -> bool:
        if not (_is_numeric(logs.get(name)) and np.shape(logs[name]) == np.shape(before[name])):
            return False
        # A compiled step may have rounded the same result differently.
        return bool(np.allclose(logs[name], before[name], rtol=1e-5, atol=0, equal_nan=True))

    return logs | {name: after[name] for name in before if is_result(name)}


def _flat(logs: Mapping[str, Any]) -> dict[str, Any]:
    """With nested logs among the others, as callbacks get them, and NumPy's types for tensors."""
    result = {}
    for name, value in logs.items():
        if isinstance(value, Mapping):
            result.update(_flat(value))
        elif keras.ops.is_tensor(value) or isinstance(value, keras.Variable):
            array = keras.ops.convert_to_numpy(value)
            result[name] = float(array) if _is_numeric(array) and not np.ndim(array) else array
        else:
            result[name] = value
    return result


def _is_numeric(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufV"  # bfloat16 is of the last kind.
    return isinstance(value, numbers.Real)
