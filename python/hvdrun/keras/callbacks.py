"""Horovod's callbacks for `Model.fit`."""

import os
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import keras

from hvdrun import _keras2
from hvdrun.common import basics
from hvdrun.common.elastic import loop
from hvdrun.common.elastic.state import any_rank
from hvdrun.common.objects import allgather_object
from hvdrun.keras import _internals, _metrics, _replicas
from hvdrun.keras._backend import identity
from hvdrun.keras._callback import Callback
from hvdrun.keras._distribution import distributions_of
from hvdrun.keras._fit import FitCallback
from hvdrun.keras._fit import Logs as _Logs
from hvdrun.keras._train_function import executors

_NOT_DISTRIBUTED = (
    "the model's optimizer is not distributed, so each rank will train a model of its own. Wrap it "
    "in hvd.DistributedOptimizer, which a model that Keras has loaded or copied needs again."
)


class BroadcastGlobalVariablesCallback(FitCallback):
    """Broadcasts the root's model and optimizer state, once, before the first update."""

    def __init__(
        self, root_rank: int, device: str = "", local_variables: Iterable[Any] | None = None
    ) -> None:
        super().__init__()
        self.root_rank = root_rank
        self.broadcast_done = False
        self._local = list(local_variables or ())
        self._trained: weakref.ref[Any] | None = None
        _broadcasts.add(self)

    def register_local_var(self, var: Any) -> None:
        """Excludes `var` from the broadcast."""
        self._local.append(var)

    def on_train_begin(self, logs: _Logs = None) -> None:
        model = self.model
        if self._trained is not None and self._trained() is not model:
            self.broadcast_done = False
        self._trained = weakref.ref(model)
        # A train_step of the user's may reduce its gradients in another way.
        is_default = _internals.has_default_step(model) and "train_step" not in vars(model)
        if is_default and not distributions_of(model) and basics.size() > 1:
            warnings.warn(_NOT_DISTRIBUTED, RuntimeWarning, stacklevel=2)

    def on_train_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        if self.broadcast_done:
            return
        model = self.model
        if not any_rank(executors.may_lack_weights(model), "keras.unbuilt"):
            self.on_batch_end(batch, {})
        elif self.current is not None:

            def build_and_broadcast(index: int, data: Any) -> None:
                if not self.broadcast_done:
                    executors.create_weights(model, data, distributions_of(model))
                    self.on_batch_end(index, {})

            self.current.before_each_step(build_and_broadcast)

    def on_train_batch_end(self, batch: int, logs: _Logs = None) -> None:
        """For a rank without data, or a loop of the user's whose first step builds the model."""
        self.on_batch_end(batch, logs)

    def on_batch_end(self, batch: int, logs: _Logs = None) -> None:
        """Broadcasts, unless that is done.

        Horovod broadcasts here, so libraries wrap this method to register their local variables
        first. The broadcast before the first update therefore goes through it too.
        """
        if self.broadcast_done:
            return
        replicas = _keras2.part("sessions") if _keras2.is_in_session(self.model) else _replicas
        replicas.broadcast_model(self.model, self.root_rank, self._local)
        self.broadcast_done = True
        # The copy after an uneven epoch must also skip local variables that are not trainable.
        trained = set(map(identity, self.model.trainable_weights))
        for distribution in distributions_of(self.model):
            distribution.add_local(v for v in self._local if identity(v) not in trained)


_broadcasts: weakref.WeakSet[BroadcastGlobalVariablesCallback] = weakref.WeakSet()


def _broadcast_again_as_a_new_worker_does() -> None:
    for callback in list(_broadcasts):
        callback.broadcast_done = False


loop.forget_with(_broadcast_again_as_a_new_worker_does)


class MetricAverageCallback(FitCallback):
    """Combines the logs of `fit` and the result of `evaluate` over all ranks' samples."""

    def __init__(self, device: str = "") -> None:
        super().__init__()
        self._weights = {False: 1.0, True: 1.0}  # This rank's, in training and in testing.
        self._all_ranks_test = True

    def on_fit_begin(self, has_validation: bool) -> None:
        self._all_ranks_test = False not in allgather_object(has_validation, "keras.validates")

    def on_fit_exit(self) -> None:
        self._all_ranks_test = True

    def final_logs(self, logs: dict[str, Any], is_test: bool) -> dict[str, Any]:
        if is_test and not self._all_ranks_test:
            self._weights[True] = _internals.samples_measured(self.model)
        else:
            logs, self._weights[is_test] = _metrics.combine(self.model, logs)
        return logs

    def on_epoch_end(self, epoch: int, logs: _Logs = None) -> None:
        """Averages what earlier callbacks added, and a validation that only some ranks made."""
        logs = {} if logs is None else logs
        logs.update(_metrics.average(logs, lambda name: self._weights[name.startswith("val_")]))


class LearningRateScheduleCallback(FitCallback):
    """Sets the rate to `initial_lr * multiplier(epoch)`, from `start_epoch` until `end_epoch`.

    A numeric `multiplier` m means m ** (epoch - start_epoch). Without `staircase`, the rate
    changes with each batch, and `epoch` is fractional.
    """

    def __init__(
        self,
        initial_lr: float,
        multiplier: float | Callable[[float], float],
        start_epoch: int = 0,
        end_epoch: int | None = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
    ) -> None:
        super().__init__()
        if initial_lr is None:
            raise ValueError("initial_lr is required")
        self.initial_lr = initial_lr
        self.multiplier: Callable[[float], float] = (
            multiplier if callable(multiplier) else lambda e: multiplier ** (e - start_epoch)
        )
        self.start_epoch = start_epoch
        self.end_epoch = end_epoch
        self.staircase = staircase
        self.momentum_correction = momentum_correction
        self.steps_per_epoch = steps_per_epoch
        self.current_epoch = 0
        self._has_set_rate = False

    def on_train_begin(self, logs: _Logs = None) -> None:
        if not self.staircase:
            self._epoch_length()

    def on_epoch_begin(self, epoch: int, logs: _Logs = None) -> None:
        self.current_epoch, self._has_set_rate = epoch, False

    def on_train_batch_begin(self, batch: int, logs: _Logs = None) -> None:
        number, epoch = self.current_epoch, self.current
        if number < self.start_epoch or (self.end_epoch is not None and number >= self.end_epoch):
            return
        if self.staircase:
            if not self._has_set_rate:
                self._set_rate(self.model.optimizer, number)
            self._has_set_rate = True
            return
        optimizer, length = self.model.optimizer, self._epoch_length()

        def set_rate(index: int, data: Any = None) -> None:
            index += epoch.left_out if epoch else 0
            self._set_rate(optimizer, number + min(index, length - 1) / length)

        if epoch is None or epoch.width == 1:
            set_rate(batch)
        else:
            epoch.before_each_step(set_rate)

    def on_epoch_end(self, epoch: int, logs: _Logs = None) -> None:
        if logs is not None:
            logs["lr"] = _internals.rate_of(self.model.optimizer)

    def _epoch_length(self) -> int:
        """With uneven data it is the longest, so that all ranks use the same rates."""
        epoch = self.current
        known = epoch.left_out + epoch.longest if epoch and epoch.longest else None
        length = self.steps_per_epoch or known or (self.params or {}).get("steps")
        if length is None:
            raise ValueError(
                f"the length of an epoch is unknown: give {type(self).__name__} steps_per_epoch"
            )
        return max(int(length), 1)

    def _set_rate(self, optimizer: Any, epoch: float) -> None:
        old, new = _internals.rate_of(optimizer), float(self.initial_lr * self.multiplier(epoch))
        optimizer.learning_rate = new
        if self.momentum_correction and old not in (0, new):
            # Keras compiles the momentum in as a constant. Scaling what it multiplies has the
            # effect of scaling it for one batch.
            inner = getattr(optimizer, "inner_optimizer", optimizer)
            _internals.scale_velocities(inner, new / old)


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the rate with each batch, from `initial_lr / size()` to `initial_lr`."""

    def __init__(
        self,
        initial_lr: float,
        warmup_epochs: int = 5,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
    ) -> None:
        def multiplier(epoch: float) -> float:
            # Counted at the end of the batch, so that the last one has the full rate.
            progress = (epoch + 1 / self._epoch_length()) / warmup_epochs
            return (1 + progress * (basics.size() - 1)) / basics.size()

        super().__init__(
            initial_lr, multiplier, 0, warmup_epochs, False, momentum_correction, steps_per_epoch
        )
        self.verbose = verbose

    def on_epoch_end(self, epoch: int, logs: _Logs = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.verbose and epoch + 1 == self.end_epoch and basics.rank() == 0:
            rate = _internals.rate_of(self.model.optimizer)
            print(f"\nEpoch {epoch + 1}: the learning rate has warmed up to {rate:g}.")


class BestModelCheckpoint(Callback, keras.callbacks.ModelCheckpoint):
    """Saves the best model so far to `filepath`, which may also be set as an attribute later."""

    def __init__(
        self,
        monitor: str = "val_loss",
        verbose: int = 0,
        mode: str = "auto",
        save_freq: int | str = "epoch",
        *,
        filepath: Any = None,
        save_weights_only: bool = False,
    ) -> None:
        stand_in = "unset.weights.h5" if save_weights_only else "unset.keras"
        # Keras 3 checks the file's extension, and Keras 2 has formats without one.
        super().__init__(
            stand_in if filepath is None or _keras2.is_used_by_caller() else filepath,
            monitor=monitor,
            verbose=verbose,
            save_best_only=True,
            save_weights_only=save_weights_only,
            mode=mode,
            save_freq=save_freq,
        )
        self.filepath = None if filepath is None else os.fspath(filepath)
        self._is_mode_given = mode in ("min", "max")

    def on_train_begin(self, logs: _Logs = None) -> None:
        if self.filepath is None:
            raise ValueError("BestModelCheckpoint has nowhere to save: set its filepath")
        if _keras2.owns(self.model) and not self._is_mode_given:
            self.monitor_op = _keras2.part("internals").better_for(self.monitor)
        super().on_train_begin(logs)
