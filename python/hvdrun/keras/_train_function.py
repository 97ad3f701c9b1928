"""Stands in for a model's train function, so that hvdrun sees each execution."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from hvdrun.keras import _backend
from hvdrun.keras._distribution import Distribution
from hvdrun.keras._epoch import Epoch

executors = importlib.import_module(f"hvdrun.keras._{_backend.NAME}_executor")


class TrainFunction:
    def __init__(
        self, model: Any, distributions: Sequence[Distribution], make: Callable[[], Any]
    ) -> None:
        """`make` sets `model.train_function` from `model.train_step`, as Keras does."""
        self.distributions = list(distributions)
        self.executor = executors.Executor(model)
        #: The epoch of the `fit` that is running.
        self.epoch: Epoch | None = None
        own = vars(model)
        shadowed = {"train_step": own["train_step"]} if "train_step" in own else {}
        own["train_step"] = self.executor.watch(model.train_step, self.distributions)
        try:
            make()
        finally:
            del own["train_step"]
            own.update(shadowed)
        self._function = model.train_function

    def __call__(self, *arguments: Any) -> Any:
        state, iterator = self.executor.unpack(arguments)
        checks = [each.check for each in self.distributions if each.check is not None]
        if self.epoch is not None and self.epoch.owns(iterator):
            logs, state, steps = self.epoch.execute(self._function, state, iterator)
        else:
            for check in checks:
                check.align_after_join()
                check.compare_if_due()
            logs, state, _ = self.executor.run(self._function, state, iterator)
            steps = 1
        for check in checks:
            check.count(steps)
        return self.executor.pack(logs, state)
