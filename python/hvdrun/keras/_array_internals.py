"""The names outside Keras's public API with which an elastic `fit` picks rows of its arrays."""

from typing import Any

import keras
import numpy as np

from hvdrun import _keras2
from hvdrun.keras._internals import EpochData, _find, _require
from hvdrun.keras._splits import Arrays

_Adapter = _find("trainers.data_adapters.array_data_adapter", "ArrayDataAdapter")
_require(_Adapter is not None, "ArrayDataAdapter")
_convert_to_sliceable = _find("trainers.data_adapters.array_slicing", "convert_to_sliceable")
_require(_convert_to_sliceable is not None, "convert_to_sliceable")


def arrays_of(data: Any) -> Arrays | None:
    """None unless the data is made of arrays, and the epoch is one pass over them."""
    if data.steps != data.batches:
        return None
    if not isinstance(data, EpochData):
        found: Arrays | None = _keras2.part("data").arrays_of(data)
        return found
    return _Arrays(data._source) if isinstance(data._adapter, _Adapter) else None


class _Arrays:
    def __init__(self, source: Any) -> None:
        self._source, adapter = source, source.data_adapter
        self._inputs = keras.utils.unpack_x_y_sample_weight(_convert_to_sliceable(adapter._inputs))
        self._orders: dict[int, Any] = {}
        self.count, self.batch_size = int(adapter._num_samples), int(adapter._batch_size)
        # With shuffle="batch", each sample stays in its batch.
        self.is_shuffled = bool(adapter._shuffle) and adapter._shuffle != "batch"

    def row(self, index: int) -> list[Any]:
        parts = [part for part in keras.tree.flatten(self._inputs[:2]) if part is not None]
        return [part.convert_to_numpy(part[np.array([index])]) for part in parts]

    def order(self, count: int, rank: int) -> Any:
        """Each back end shuffles in its own way, so Keras is given the row numbers to shuffle."""
        if count not in self._orders:
            numbers = self._source_of(x=np.arange(count), batch_size=count, shuffle=True)
            numbers.data_adapter._epoch = self._source.data_adapter._epoch
            (batch,) = keras.tree.flatten(next(iter(numbers._get_iterator())))
            self._orders[count] = keras.ops.convert_to_numpy(batch).astype(np.int64)
        return self._orders[count]

    def only(self, rows: Any) -> EpochData:
        x, y, weights = keras.tree.map_structure(
            lambda part: None if part is None else part[rows], self._inputs
        )
        source = self._source_of(
            x=x,
            y=y,
            sample_weight=weights,
            batch_size=self.batch_size,
            steps_per_execution=self._source.steps_per_execution,
        )
        source._epoch_iterator = source._enumerate_iterator()
        return EpochData(source)

    def _source_of(self, **arguments: Any) -> Any:
        if hasattr(self._source, "_distribute_strategy"):
            arguments["distribute_strategy"] = self._source._distribute_strategy
        return type(self._source)(**arguments)
