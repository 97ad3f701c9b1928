"""The futures of the back end for torch.distributed, which know only a real GPU's streams."""

import time

import torch.distributed as dist
from hvdrun.torch_distributed import reductions

from tests.gpu import hardware as gpu
from tests.gpu.suites.back_end_streams import ASYNC, filled, in_own_stream


@in_own_stream
def case_a_future_is_ready_after_the_gpu_work_of_its_callback(group, output, _zeros):
    """DDP's hooks decompress in such a callback."""
    decompressed, busy = filled(0), [filled(0), filled(0)]

    def decompress(future):
        gpu.copy_late(*busy)
        return decompressed.copy_(future.value()[0])

    output.fill_(1)
    if group.rank == 0:
        time.sleep(0.05)  # The others set their callbacks before the sum is complete.
    plan = reductions.allreduce(group, "all_reduce", [output], dist.ReduceOp.SUM)
    future = group.start(plan, ASYNC, [output]).get_future().then(decompress)
    assert future.wait().unique().tolist() == [group.size]
