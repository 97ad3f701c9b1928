"""A plain sum, and then a scaled group, which on the GPU only hvdrun's kernels can pack."""

import hvdrun.torch as hvd
import torch

from tests.gpu.programs.device import gpu


def check(result: torch.Tensor, expected: torch.Tensor) -> None:
    assert result.is_cuda
    torch.testing.assert_close(result.cpu(), expected)


def main() -> None:
    hvd.init()
    values = torch.arange(5000.0) % 7
    offsets = sum(range(hvd.size()))
    check(hvd.allreduce(gpu.to_gpu(values + hvd.rank()), op=hvd.Sum), values * hvd.size() + offsets)
    print("a plain sum is right", flush=True)

    shares = [values[:count].half() for count in (1, 77, 5000)]
    group = [gpu.to_gpu(share + hvd.rank()) for share in shares]
    for result, share in zip(
        hvd.grouped_allreduce(group, prescale_factor=2.0), shares, strict=True
    ):
        check(result, 2 * (share + offsets / hvd.size()))


if __name__ == "__main__":
    main()
