"""The names outside Keras's public API that the binding uses only on PyTorch."""

from collections.abc import Callable
from typing import Any

import keras

from hvdrun.keras._internals import EpochData, _find, _require

_require(hasattr(keras.Model, "_symbolic_build"), "Model._symbolic_build")
_LoaderAdapter = _find("trainers.data_adapters.torch_data_loader_adapter", "TorchDataLoaderAdapter")
_require(_LoaderAdapter is not None, "TorchDataLoaderAdapter")


def parameter_of(variable: Any) -> Any:
    """The tensor inside a Keras variable. In a stateless or autocast scope, `value` is another."""
    return variable._value if isinstance(variable, keras.Variable) else variable


def hook_symbolic_build(hook: Callable[[Callable[..., None]], Callable[..., None]]) -> None:
    """Replaces the method that builds a model from its first batch by `hook(method)`."""
    keras.Model._symbolic_build = hook(keras.Model._symbolic_build)


def bypass_ddp(is_bypassed: Callable[[Any], bool]) -> None:
    """Has Keras ignore torch.distributed for the chosen models. Older versions always do."""
    if not hasattr(keras.Model, "_initialize_ddp"):
        return
    trainer = next(base for base in keras.Model.__mro__ if "_initialize_ddp" in vars(base))
    wrap, reduced_metrics = keras.Model._initialize_ddp, keras.Model.get_metrics_result

    def initialize_ddp(self: Any) -> None:
        if is_bypassed(self):
            vars(self)["ddp_model"] = None
        else:
            wrap(self)

    def get_metrics_result(self: Any) -> Any:
        if self.ddp_model is None and is_bypassed(self):
            return super(trainer, self).get_metrics_result()
        return reduced_metrics(self)

    keras.Model._initialize_ddp = initialize_ddp
    keras.Model.get_metrics_result = get_metrics_result


def filter_loader_epochs(is_numbered: Callable[[Any], bool]) -> None:
    """Has Keras call `set_epoch` on a DataLoader's sampler only if `is_numbered(sampler)`."""
    original = _LoaderAdapter.on_epoch_begin

    def on_epoch_begin(self: Any) -> None:
        if is_numbered(self.get_torch_dataloader().sampler):
            original(self)

    _LoaderAdapter.on_epoch_begin = on_epoch_begin


class LoaderEpochData(EpochData):
    """The data of an epoch that comes from a DataLoader."""

    def __init__(self, data: EpochData) -> None:
        super().__init__(data._source)
        self.loader = self._adapter.get_torch_dataloader()

    @staticmethod
    def suits(data: EpochData) -> bool:
        return isinstance(data._adapter, _LoaderAdapter)

    def measure_again(self) -> None:
        if self.batches is not None:
            self._adapter._num_batches = len(self.loader)
        super().measure_again()
