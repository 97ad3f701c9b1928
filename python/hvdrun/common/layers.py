"""What the TensorFlow and Keras modules both do with Keras's layers."""

from typing import Any


def variables_of(layers: Any) -> list[Any]:
    """The trainable weights of a layer, or of a list of layers."""
    layers = [] if layers is None else layers if isinstance(layers, list | tuple) else [layers]
    for layer in layers:
        if not hasattr(layer, "trainable_weights"):
            raise ValueError(f"local_layers must be Keras layers, and {layer!r} is not one")
    return [weight for layer in layers for weight in layer.trainable_weights]


def renew_normalizations(model: Any) -> None:
    """Keras's Normalization computes with copies of its weights, which a broadcast leaves stale."""
    for layer in model._flatten_layers():
        if getattr(layer, "adapt_mean", None) is not None:
            layer.finalize_state()
