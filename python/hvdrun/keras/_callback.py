"""The base class of hvdrun's callbacks, which serve in the `fit` of Keras 3 and of Keras 2."""

from typing import TYPE_CHECKING, Any

import keras

from hvdrun import _keras2

if not TYPE_CHECKING and _keras2.is_tf_keras() and keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    # Programs that test for `tf.keras.callbacks.Callback` then accept these callbacks too.
    _TfKerasCallback = tf.keras.callbacks.Callback
else:
    _TfKerasCallback = object
_BASES: Any = dict.fromkeys([keras.callbacks.Callback, _TfKerasCallback])


class Callback(*_BASES):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if _keras2.is_imported() and keras.backend.backend() == "tensorflow":
            _keras2.part("fit")  # The model may have no distributed optimizer to load the hooks.

    @property
    def model(self) -> Any:
        return super().model

    @model.setter
    def model(self, model: Any) -> None:
        """Programs for Keras 2 assign it."""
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
