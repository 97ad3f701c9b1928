"""An average of GPU tensors whose result fits its type does not overflow, on any route."""

import os

import hvdrun.numpy as hvd
import numpy as np
from hvdrun.common.operation import ALLREDUCE, REDUCESCATTER
from numpy.testing import assert_array_equal

from tests.python.suites.hard_averages import SCALES, check_average, hard_inputs, tiny_values

if "DOUBLE_RUNTIME" in os.environ:
    from tests.gpu.double import TYPES, run
else:
    from tests.gpu.hardware_arrays import TYPES, run

NUMBERS = [name for name in TYPES if name != "bool"]


def check_averages(kind, types, count, prescale=1, postscale=1, **options):
    inputs = [hard_inputs(dtype, hvd.size()) for dtype in types]
    own = [np.resize(each[hvd.rank()], count) for each in inputs]
    results = run(kind, own, prescale=prescale, postscale=postscale, **options)
    rows = np.arange(count)
    rows = np.array_split(rows, hvd.size())[hvd.rank()] if kind == REDUCESCATTER else rows
    for result, each in zip(results, inputs, strict=True):
        assert len(result) == len(rows)
        check_average(result, each, prescale, postscale, rows[0])


def case_each_type_alone():
    for dtype in NUMBERS:
        for scales in SCALES:
            check_averages(ALLREDUCE, [dtype], 101, *scales, in_place=True)
        check_averages(REDUCESCATTER, [dtype], 60 * hvd.size())


def case_all_types_in_a_group():
    for kind in (ALLREDUCE, REDUCESCATTER):
        for scales in SCALES:
            check_averages(kind, NUMBERS * 2, 307, *scales)


def case_tiny_halves_survive():
    tiny = tiny_values("float16")
    assert_array_equal(run(ALLREDUCE, [tiny])[0], tiny, strict=True)


def case_a_joined_rank_counts_as_zero():
    for dtype in NUMBERS if hvd.rank() > 0 else ():
        inputs = hard_inputs(dtype, hvd.size())
        inputs[0] = 0
        check_average(run(ALLREDUCE, [inputs[hvd.rank()]])[0], inputs)
    hvd.join()
