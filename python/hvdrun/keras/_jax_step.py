"""What a distributed optimizer does on JAX before it applies gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import keras

from hvdrun.jax.collectives import reduce_gradients
from hvdrun.keras._settings import Settings


class Step:
    def __init__(self, settings: Settings) -> None:
        if settings.passes > 1:
            raise NotImplementedError(
                "backward_passes_per_step needs Keras on TensorFlow: "
                "give the optimizer gradient_accumulation_steps instead"
            )
        self._settings = settings
        self._local: list[Any] = []

    def add_local(self, variables: Iterable[Any]) -> None:
        self._local.extend(variables)

    def __call__(
        self,
        grads: list[Any],
        variables: list[Any],
        apply: Callable[[list[Any]], None],
        skip: Callable[[], None],
    ) -> None:
        settings = self._settings
        if settings.process_set.included() is False:
            apply(grads)
            return
        local = {id(variable) for variable in self._local}
        shared = {i: grads[i] for i, variable in enumerate(variables) if id(variable) not in local}
        predivide, members = settings.gradient_predivide_factor, settings.process_set
        shared = reduce_gradients(shared, settings.op, settings.compression, predivide, members)
        for i, grad in enumerate(grads):
            if i in shared:
                grads[i] = shared[i]
            elif grad is not None and settings.scale_local_gradients:
                grads[i] = keras.ops.divide(grad, members.size())
        apply(grads)
