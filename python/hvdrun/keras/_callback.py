"""The base class of hvdrun's callbacks, which serve in the `fit` of Keras 3 and of Keras 2."""

import contextlib
from typing import Any

import keras

from hvdrun import _keras2

_BASES: list[Any] = [keras.callbacks.Callback]
if _keras2.is_imported():
    import tf_keras

    # Programs that test for that class then accept these callbacks too.
    _BASES.append(tf_keras.callbacks.Callback)


class Callback(*_BASES):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Load the hooks, since the model may have no distributed optimizer that does. An
        # unsupported tf_keras is reported only on use, since another library may have imported it.
        if _keras2.is_imported():
            with contextlib.suppress(ImportError):
                _keras2.part("fit")

    @property
    def model(self) -> Any:
        return super().model

    @model.setter
    def model(self, model: Any) -> None:
        """Programs written for Keras 2 assign `callback.model`."""
        self._model = model

    def _implements_train_batch_hooks(self) -> bool:
        """Keras 2 asks these three, since it must wait for a step before it calls such a hook."""
        return self._overrides(
            "on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end"
        )

    def _implements_test_batch_hooks(self) -> bool:
        return self._overrides("on_test_batch_begin", "on_test_batch_end")

    def _implements_predict_batch_hooks(self) -> bool:
        return self._overrides("on_predict_batch_begin", "on_predict_batch_end")

    def _overrides(self, *names: str) -> bool:
        return any(
            getattr(getattr(self, name), "__func__", None) is not getattr(Callback, name)
            for name in names
        )
