"""A model whose gradients fill several buckets, and what XLA makes of their allreduces."""

import re

import numpy as np

#: Of 16 MiB each, so that the last two share a bucket and the first has its own.
WEIGHTS = [np.eye(2048, dtype="float32")] * 3


def assert_gradients_travel_during_the_backward_pass(hlo, earlier_calls=0):
    """The module lists its instructions in the order in which XLA has scheduled them."""
    entry = hlo[hlo.index("ENTRY") :]
    for _ in range(earlier_calls):
        entry = entry[entry.index("\n", entry.index('"hvdrun_done"')) :]
    calls = re.findall(r'custom_call_target="hvdrun_(\w+)".*output_to_operand_aliasing=\{\{', entry)
    assert calls == ["start", "start", "done", "done"]
    between = entry[entry.index('"hvdrun_start"') : entry.rindex('"hvdrun_start"')]
    assert re.search(r"= f32\[2048,2048\]\S* (dot|fusion)\(", between), entry
