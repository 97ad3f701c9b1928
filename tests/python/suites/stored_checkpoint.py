"""What tests/python/data/checkpoint_v1 holds. Commit 4760dfd wrote it, with x and y both 2 long."""

from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parents[1] / "data" / "checkpoint_v1"

_NUMBERS = np.arange(72).reshape(12, 6)

#: Each variable's whole array, and the layout that it was saved with.
VARIABLES = {
    "layer/kernel": ((_NUMBERS / 7).astype("float32"), ["x", "y"]),
    "embedding": ((_NUMBERS - 30).astype(ml_dtypes.bfloat16), [None, "x"]),
    "spectrum": ((_NUMBERS[:, 0] * (1 - 2j)).astype("complex64"), ["y"]),
    "mask": (_NUMBERS % 5 == 0, []),
    "variables": (_NUMBERS[:, 1] / 3, ["x"]),
    "version": (np.array(7, "int64"), []),
}
