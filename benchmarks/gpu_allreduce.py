"""The average of GPU tensors through hvdrun and through torch.distributed with NCCL, in one job.

hvdrun -np 2 python -m benchmarks.gpu_allreduce

The target is to be within 5% on large tensors. torch.distributed gets the small ones one by one,
which DDP would not do, so only gpu_training_step says how training compares.
"""

import hvdrun.torch as hvd
import torch
import torch.distributed as dist

from benchmarks.gpu_comparison import Comparison


def compare(comparison: Comparison, title: str, counts: list[int]) -> None:
    """Both get float32 tensors one by one, and wait for them at the end."""
    tensors = [torch.empty(count, device=comparison.device) for count in counts]

    def ours() -> None:
        handles = [hvd.allreduce_async_(each, name=str(i)) for i, each in enumerate(tensors)]
        for handle in handles:
            hvd.synchronize(handle)

    def theirs() -> None:
        for work in [dist.all_reduce(each, dist.ReduceOp.AVG, async_op=True) for each in tensors]:
            work.wait()

    for step in (ours, theirs):
        for tensor in tensors:
            tensor.fill_(2 * hvd.rank() + 1)
        step()
        comparison.finish()
        error = (torch.cat(tensors) / hvd.size() - 1).abs().max()
        assert error < 1e-5, f"{title}: the average of {step.__name__} is off by {error}"
    comparison.compare(title, ours, theirs)


def main() -> None:
    comparison = Comparison(__doc__, "torch.distributed", turn_seconds=0.15)
    compare(comparison, "4 B", [1])
    for mebibytes in [1] if comparison.rehearse else [16, 256]:
        compare(comparison, f"{mebibytes} MiB", [mebibytes << 18])
    compare(comparison, "100 x 16 KiB", [4096] * 100)
    comparison.close()


if __name__ == "__main__":
    main()
