"""The callbacks of `hvdrun.keras`."""

from typing import Any

from hvdrun.keras import callbacks
from hvdrun.keras.callbacks import (
    BroadcastGlobalVariablesCallback,
    LearningRateScheduleCallback,
    LearningRateWarmupCallback,
    MetricAverageCallback,
)

__all__ = [
    "BestModelCheckpoint",
    "BroadcastGlobalVariablesCallback",
    "LearningRateScheduleCallback",
    "LearningRateWarmupCallback",
    "MetricAverageCallback",
]


class BestModelCheckpoint(callbacks.BestModelCheckpoint):
    """Saves the best model so far. As in Horovod, `save_weights_only` comes third only here."""

    def __init__(
        self,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: int | str = "epoch",
        *,
        filepath: Any = None,
    ) -> None:
        super().__init__(
            monitor,
            verbose,
            mode,
            save_freq,
            filepath=filepath,
            save_weights_only=save_weights_only,
        )
