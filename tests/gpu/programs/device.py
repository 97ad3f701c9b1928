"""The GPU of this folder's programs: the doubles if DOUBLE_RUNTIME is set, and else a real one."""

import os

ON_DOUBLES = "DOUBLE_RUNTIME" in os.environ
if ON_DOUBLES:
    from tests.gpu import posing as gpu
else:
    from tests.gpu import hardware as gpu

__all__ = ["ON_DOUBLES", "gpu"]
