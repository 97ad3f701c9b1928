"""The buffers of the PyTorch modules inside a Keras model, which Keras does not count as weights.

On the other back ends there are none.
"""

from collections.abc import Iterable
from typing import Any

import keras

from hvdrun.keras import _backend, _internals


class Buffer:
    """Looks like a Keras variable. It goes by name, since a module may replace the tensor."""

    def __init__(self, module: Any, name: str) -> None:
        self._module = module
        self.name = name

    @property
    def dtype(self) -> str:
        return str(keras.backend.standardize_dtype(self._tensor().dtype))

    @property
    def place(self) -> tuple[int, str]:
        """The same for all objects that stand for one buffer."""
        return id(self._module), self.name

    def numpy(self) -> Any:
        return keras.ops.convert_to_numpy(self._tensor()).copy()

    def assign(self, value: Any) -> None:
        self._tensor().detach().copy_(keras.ops.convert_to_tensor(value, self.dtype))

    def is_moving_statistic(self) -> bool:
        return self.name.rpartition(".")[2] in ("running_mean", "running_var")

    def _tensor(self) -> Any:
        return self._module.get_buffer(self.name)


def buffers_of(model: Any, local: Iterable[Any] = ()) -> list[Buffer]:
    """Those that a checkpoint would hold, outside modules whose trainable weights are all local."""
    if _backend.NAME != "torch":
        return []
    own = set(map(_backend.identity, local))
    found = []
    for layer in _internals.layers_of(model):
        if isinstance(layer, keras.layers.TorchModuleWrapper):
            weights, module = set(map(_backend.identity, layer.trainable_weights)), layer.module
            if not (weights and weights <= own):
                saved = module.state_dict()
                found += [
                    Buffer(module, name) for name, _ in module.named_buffers() if name in saved
                ]
    return found
