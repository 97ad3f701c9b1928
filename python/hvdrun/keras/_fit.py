"""Hooks into `fit`, `evaluate` and `make_train_function` of every Keras model.

A model without a distributed optimizer or one of hvdrun's callbacks runs as it does without hvdrun.
"""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras

from hvdrun.keras import _backend, _internals
from hvdrun.keras._callback import Callback
from hvdrun.keras._distribution import distributions_of
from hvdrun.keras._epoch import Epoch
from hvdrun.keras._lockstep import Lockstep
from hvdrun.keras._train_function import TrainFunction

if _backend.NAME == "torch":
    from hvdrun.keras import _torch_loaders

Logs = dict[str, Any] | None
_LogsFilter = Callable[[Any, Callable[[], Any]], Any]


class FitCallback(Callback):
    """A callback with more hooks than Keras has. They are not called in a loop of the user's."""

    #: The epoch that `fit` is in, from the start of its data until the next.
    current: Epoch | None = None

    def on_fit_begin(self, has_validation: bool) -> None:
        """Called before `on_train_begin`."""

    def on_epoch_data(self, epoch: Epoch) -> None:
        """Called after `on_epoch_begin` of all callbacks, and before the first batch is read."""

    def final_logs(self, logs: dict[str, Any], is_test: bool) -> dict[str, Any]:
        """The logs of an epoch's training, or of an evaluation, as all callbacks will see them."""
        return logs

    def on_fit_exit(self) -> None:
        """Called when `fit` returns or raises."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.begin_epoch: Callable[[_internals.EpochData], None] | None = None
        self.logs_filters: dict[int, _LogsFilter] = {}


_thread = _Thread()


class _Fit(Callback):
    """One call of `fit`. It is listed after the user's callbacks."""

    def __init__(self, model: Any, callbacks: Sequence[FitCallback]) -> None:
        super().__init__()
        self._trained = model
        self._callbacks = callbacks
        self._lockstep = Lockstep.of(model)
        self._function: TrainFunction | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        model = self._trained
        self._function = _watch(model, lambda: model.make_train_function(force=True))

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        _thread.begin_epoch = functools.partial(self._begin_epoch, epoch)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self._lockstep:
            self._lockstep.agree_on_stopping()
            # Later, a callback on one rank may restore that rank's best weights.
            if self._trained.stop_training or epoch + 1 == self.params.get("epochs"):
                self._lockstep.finish()

    def close(self) -> None:
        _thread.begin_epoch = None
        if self._function is not None:
            self._function.epoch = None
        for callback in self._callbacks:
            callback.current = None
            callback.on_fit_exit()

    def end_epoch(self, logs: Any, compute: Callable[[], Any]) -> Any:
        assert self._function is not None and self._function.epoch is not None
        epoch, self._function.epoch = self._function.epoch, None
        if self._lockstep:
            self._lockstep.end_epoch(epoch)
        return _final_logs(self._callbacks, compute() if epoch.steps else {}, is_test=False)

    def _begin_epoch(self, number: int, data: _internals.EpochData) -> None:
        self.on_train_begin()  # A callback may have compiled the model again.
        function, lockstep = self._function, self._lockstep
        assert function is not None
        if _backend.NAME == "torch":
            states: list[Any] = [getattr(callback, "state", None) for callback in self._callbacks]
            done = next((state.epoch for state in states if hasattr(state, "epoch")), number)
            data = _torch_loaders.begin_epoch(data, done)
        epoch = Epoch(
            number, data, function.executor, _internals.steps_per_execution(self._trained)
        )
        function.epoch = epoch
        if lockstep:
            lockstep.begin_epoch(epoch)
        for callback in self._callbacks:
            callback.current = epoch
            callback.on_epoch_data(epoch)
        if lockstep and epoch.data is not data:
            lockstep.begin_epoch(epoch)
        data.replace(epoch.executions(lockstep.after_execution if lockstep else lambda _: None))


def _final_logs(callbacks: Sequence[FitCallback], logs: Any, is_test: bool) -> Any:
    for callback in callbacks:
        logs = callback.final_logs(logs, is_test)
    return logs


def _watch(model: Any, make: Callable[[], Any]) -> TrainFunction:
    """Makes the train function again if it was made without the present optimizers in mind."""
    function, distributions = model.train_function, distributions_of(model)
    for distribution in distributions:  # Before any collective, which may be on the wrong ranks.
        distribution.settings.require_restored()
    if not isinstance(function, TrainFunction) or function.distributions != distributions:
        model.train_function = None
        _making.add(id(model))
        try:
            function = model.train_function = TrainFunction(model, distributions, make)
        finally:
            _making.discard(id(model))
    return function


_making: set[int] = set()


@contextlib.contextmanager
def _filtering_logs(model: Any, change: _LogsFilter) -> Iterator[None]:
    outer = _thread.logs_filters
    _thread.logs_filters = outer | {id(model): change}
    try:
        yield
    finally:
        _thread.logs_filters = outer


def _listed(callbacks: Any) -> list[Any]:
    if _internals.is_callback_list(callbacks):
        return list(callbacks.callbacks)
    return list(keras.tree.flatten(callbacks)) if callbacks else []


def _ours(callbacks: Any) -> list[FitCallback]:
    return [callback for callback in _listed(callbacks) if isinstance(callback, FitCallback)]


def _hook_fit(original: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(self, *args, **kwargs)
        given = call.arguments.get("callbacks")
        ours = _ours(given)
        if not ours and not distributions_of(self):
            return original(self, *args, **kwargs)
        run = _Fit(self, ours)
        with contextlib.ExitStack() as stack:
            stack.callback(run.close)
            stack.enter_context(_filtering_logs(self, run.end_epoch))
            if _internals.is_callback_list(given):
                given.callbacks.append(run)
                stack.callback(given.callbacks.remove, run)
            else:
                call.arguments["callbacks"] = [*_listed(given), run]
            held_out = call.arguments.get("validation_data") is not None
            for callback in ours:
                callback.on_fit_begin(held_out or bool(call.arguments.get("validation_split")))
            return original(*call.args, **call.kwargs)

    return fit


def _hook_evaluate(original: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def evaluate(self: Any, *args: Any, **kwargs: Any) -> Any:
        ours = _ours(signature.bind(self, *args, **kwargs).arguments.get("callbacks"))

        def change(logs: Any, compute: Callable[[], Any]) -> Any:
            # Without a step, the metrics may not be built.
            return _final_logs(ours, compute() if logs or not ours else {}, is_test=True)

        if ours or distributions_of(self):
            _thread.begin_epoch = _pass_over_empty_data
        try:
            with _filtering_logs(self, change):
                return original(self, *args, **kwargs)
        finally:
            _thread.begin_epoch = None

    return evaluate


def _pass_over_empty_data(data: _internals.EpochData) -> None:
    """A rank's share may be empty. On JAX, Keras would try a step, and lose the model's weights."""
    if data.batches == 0:
        data.replace(iter(()))


def _hook_make_train_function(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def make_train_function(self: Any, force: bool = False) -> Any:
        if id(self) in _making or not distributions_of(self):
            return original(self, force)
        if force:
            self.train_function = None
        return _watch(self, lambda: original(self, True))

    return make_train_function


def _begin_epoch(data: _internals.EpochData) -> None:
    begin, _thread.begin_epoch = _thread.begin_epoch, None
    if begin is not None:
        begin(data)


def _change_logs(model: Any, logs: Any, compute: Callable[[], Any]) -> Any:
    change = _thread.logs_filters.get(id(model))
    return compute() if change is None else change(logs, compute)


keras.Model.fit = _hook_fit(keras.Model.fit)
keras.Model.evaluate = _hook_evaluate(keras.Model.evaluate)
keras.Model.make_train_function = _hook_make_train_function(keras.Model.make_train_function)
_internals.watch_epochs(_begin_epoch)
_internals.filter_final_logs(_change_logs)
