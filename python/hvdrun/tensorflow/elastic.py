"""Elastic training with TensorFlow: `hvd.elastic`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from hvdrun._keras2.state import AnyModelState
from hvdrun.common import arrays
from hvdrun.common.elastic import ElasticSampler, ObjectState, State, loop, run
from hvdrun.common.elastic.variables import VariableState
from hvdrun.tensorflow._accumulator import Accumulator

__all__ = [
    "ElasticSampler",
    "ObjectState",
    "State",
    "TensorFlowKerasState",
    "TensorFlowState",
    "run",
]

loop.forget_with(Accumulator.clear_all)


class TensorFlowState(VariableState):
    """Keeps variables and any other values. A TensorFlow 1 graph needs `session`, or a default one,
    and its `variables` default to the global ones."""

    def __init__(
        self, variables: Iterable[Any] | None = None, session: Any = None, **kwargs: Any
    ) -> None:
        self.variables = list(tf.compat.v1.global_variables() if variables is None else variables)
        self.session = session or tf.compat.v1.get_default_session()
        super().__init__(**kwargs)

    def _shared_variables(self) -> list[Any]:
        return self.variables

    def _read(self, variables: list[Any]) -> list[arrays.Array]:
        if self.session is None:
            return super()._read(variables)
        return [np.array(value) for value in self.session.run(variables)]

    def _write(self, variable: Any, value: arrays.Array) -> None:
        if self.session is None:
            super()._write(variable, value)
        else:  # Feeding the initializer adds nothing to the graph, which may be final.
            self.session.run(variable.initializer, {variable.initializer.inputs[1]: value.copy()})


class TensorFlowKerasState(AnyModelState):
    """Keeps a Keras model, its optimizer and any other values. `backend` is ignored."""

    def __init__(
        self, model: Any, optimizer: Any = None, backend: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(model, optimizer, **kwargs)
