"""States of variables that have `numpy` and `assign`, as those of TensorFlow and Keras do."""

from typing import Any

import numpy as np

from hvdrun.common import arrays, job
from hvdrun.common.elastic.state import ObjectState
from hvdrun.common.layers import renew_normalizations
from hvdrun.common.operation import BROADCAST, Operation


class VariableState(ObjectState):
    """Keeps copies of the variables in host memory. A subclass says which they are."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._saved_variables: list[tuple[Any, arrays.Array]] = []
        VariableState.save(self)

    def save(self) -> None:
        variables = [*self._shared_variables(), *self._own_variables()]
        saved = list(zip(variables, self._read(variables), strict=True))
        super().save()
        self._saved_variables = saved

    def restore(self) -> None:
        for variable, value in self._saved_variables:
            self._write(variable, value)
        super().restore()

    def sync(self) -> None:
        job.require_for_collective()
        if variables := self._variables_to_sync():
            self._note_changes(variables, self._copy_from_rank_0(variables))
        super().sync()
        VariableState.save(self)

    def _copy_from_rank_0(self, variables: list[Any]) -> list[int]:
        """Returns the positions of the variables that had another value on this rank."""
        own = self._read(variables)
        values = arrays.run(Operation(BROADCAST, "elastic.variables", peer=0), own)
        for variable, value in zip(variables, values, strict=True):
            self._write(variable, value)
        return [i for i, value in enumerate(values) if value.tobytes() != own[i].tobytes()]

    def _shared_variables(self) -> list[Any]:
        raise NotImplementedError

    def _variables_to_sync(self) -> list[Any]:
        return self._shared_variables()

    def _note_changes(self, variables: list[Any], changed: list[int]) -> None:
        """`changed` has the positions of the variables to which a sync has given another value."""

    def _own_variables(self) -> list[Any]:
        """Those that are saved and restored, but differ between ranks."""
        return []

    def _read(self, variables: list[Any]) -> list[arrays.Array]:
        return [np.array(variable.numpy()) for variable in variables]

    def _write(self, variable: Any, value: arrays.Array) -> None:
        variable.assign(value.copy())  # A framework may adopt the memory, and then change it.


class ModelState(VariableState):
    """A built Keras model and an optimizer, which is the model's own unless one is given."""

    def __init__(self, model: Any, optimizer: Any = None, **kwargs: Any) -> None:
        if not model.built:
            raise ValueError("the model has no weights yet: give it an Input, or call build()")
        self.model = model
        self.optimizer = optimizer if optimizer is not None else getattr(model, "optimizer", None)
        # A worker that joins needs somewhere to put the others' momentum.
        if self.optimizer is not None and not getattr(self.optimizer, "built", True):
            self.optimizer.build(model.trainable_variables)
        # UpdateBatchStateCallback stores the length of the current epoch in `epoch_extent`.
        super().__init__(epoch_extent=None, **kwargs)

    #: Whether the program has read `batch` since the last change of ranks. If not, it cannot have
    #: left the batches that are done out of its data.
    batch_was_read = False

    @property
    def batch(self) -> Any:
        if "batch" not in vars(self):
            raise AttributeError("the state has no batch: make it with batch=0")
        self.batch_was_read = True
        return vars(self)["batch"]

    @batch.setter
    def batch(self, value: Any) -> None:
        vars(self)["batch"] = value

    def sync(self) -> None:
        super().sync()
        renew_normalizations(self.model)

    def on_reset(self) -> None:
        self.batch_was_read = False
        super().on_reset()

    def _attributes(self) -> list[tuple[str, Any]]:
        was_read = self.batch_was_read
        attributes = super()._attributes()
        self.batch_was_read = was_read
        return attributes

    def _shared_variables(self) -> list[Any]:
        # On JAX, fit() writes the current values back to the variables only on request.
        getattr(self.model, "jax_state_sync", lambda: None)()
        variables = getattr(self.optimizer, "variables", [])
        return [*self.model.weights, *(variables() if callable(variables) else variables)]

    def _own_variables(self) -> list[Any]:
        weights = {id(weight) for weight in self.model.weights}
        return [variable for variable in self.model.variables if id(variable) not in weights]
