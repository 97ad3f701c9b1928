"""The binding of the framework that Keras runs on."""

import importlib
import sys
from types import ModuleType
from typing import Any

import keras

from hvdrun.keras import _internals as _internals  # It refuses a Keras that is too old.

NAME: str = keras.backend.backend()
if NAME not in ("tensorflow", "jax", "torch"):
    raise ImportError(f"hvdrun.keras needs Keras on TensorFlow, JAX or PyTorch, not on {NAME}")
if NAME == "torch":
    from hvdrun.keras import _torch_internals

hvd: ModuleType = importlib.import_module(f"hvdrun.{NAME}")

# Keeps TensorFlow's AutoGraph from rewriting a function.
plain = hvd.mpi_ops.plain if NAME == "tensorflow" else lambda function: function


def outside_graphs(function: Any) -> Any:
    """Has torch.compile leave a function, and all that it calls, to run eagerly."""
    return sys.modules["torch"].compiler.disable(function) if NAME == "torch" else function


def identity(variable: Any) -> int:
    """The same for a Keras variable and for the TensorFlow or PyTorch variable inside it."""
    if NAME == "torch":
        return id(_torch_internals.parameter_of(variable))
    is_wrapper = NAME == "tensorflow" and isinstance(variable, keras.Variable)
    return id(variable.value if is_wrapper else variable)


def name_of(variable: Any) -> str:
    return str(getattr(variable, "path", None) or variable.name)


def sync_state(model: Any) -> None:
    """On JAX, `fit` writes the current values back to the variables only on request."""
    if NAME == "jax":
        model.jax_state_sync()


def count_rows(data: Any) -> Any:
    """The first dimension of the first input, by which Keras also weights its loss."""
    for leaf in keras.tree.flatten(data):
        if getattr(getattr(leaf, "shape", None), "rank", True) and len(getattr(leaf, "shape", ())):
            return keras.ops.shape(leaf)[0]
    return 1
