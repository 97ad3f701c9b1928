"""Inputs of a mesh's Max, Min and Product with ties and zeros, and their true gradients."""

import hvdrun.numpy as hvd
import numpy as np

from tests.python.suites.frameworks import samples

OPS = hvd.Max, hvd.Min, hvd.Product


def example(mesh, axes, op, dtype="float32"):
    """This rank's input, upstream gradient, result and gradient, from the arrays of all ranks."""
    inputs, upstream = (np.array(samples((40,), dtype, seed)) for seed in (1, 2))
    inputs[:, :2] = 0, 2
    inputs[:, 2] = 2.0**-100  # Only two of these are needed for their product to underflow.
    (line,) = (ranks for ranks in mesh.lines(*axes) if mesh.rank in ranks)
    own = inputs[mesh.rank]
    if op == hvd.Product:
        result = inputs[line].prod(0)
        slope = inputs[[rank for rank in line if rank != mesh.rank]].prod(0)
    else:
        result = inputs[line].max(0) if op == hvd.Max else inputs[line].min(0)
        slope = (own == result) / (inputs[line] == result).sum(0)
    return own, upstream[mesh.rank], result, slope.conj() * upstream[line].sum(0)
