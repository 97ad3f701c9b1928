"""Adds, uses and removes process sets, which must give their GPU memory back. Then it exits, some
ranks after `shutdown` and some without."""

import time

import hvdrun.torch as hvd
import torch

from tests.gpu.programs.device import ON_DOUBLES, gpu

ROUNDS = 3
UNIT = "communicator(s)" if ON_DOUBLES else "MiB"


def in_use() -> float:
    if ON_DOUBLES:
        from tests.gpu.double import count

        return count("ncclCommInitRankConfig") - count("ncclCommAbort") - count("ncclCommDestroy")
    free, total = torch.cuda.mem_get_info()
    return (total - free) / 2**20


def use(tensor: torch.Tensor, members: hvd.ProcessSet) -> None:
    if members.included():
        assert hvd.allreduce(tensor, op=hvd.Sum, process_set=members).cpu().eq(members.size()).all()
    hvd.barrier()


def add_and_remove(tensor: torch.Tensor, ranks: list[int]) -> float:
    """Returns the memory in use while the set exists."""
    members = hvd.add_process_set(ranks)
    use(tensor, members)
    peak = in_use()
    hvd.remove_process_set(members)
    return peak


def lowest_within(seconds: float, enough: float) -> float:
    """A communicator may be freed in the background."""
    end = time.monotonic() + seconds
    while (used := in_use()) > enough and time.monotonic() < end:
        time.sleep(0.05)
    return used


def main() -> None:
    hvd.init()
    tensor = gpu.to_gpu(torch.ones(1 << 20))
    # What is allocated once for all sets, such as kernels and scratch, comes before the count.
    use(tensor, hvd.global_process_set)
    before = in_use()
    hvd.barrier()
    # Rank 0 is in every set, with a changing partner.
    partners = [1 + number % (hvd.size() - 1) for number in range(ROUNDS)]
    peaks = [add_and_remove(tensor, [0, partner]) for partner in partners]
    if hvd.rank() == 0:
        taken = peaks[0] - before
        kept = lowest_within(10, before + taken / 2) - before
        print(f"a process set took {taken:.0f} {UNIT}, and {ROUNDS} removed ones kept {kept:.0f}")
        assert taken > 0, "the set took no memory, so this shows nothing"
        assert kept <= taken / 2, "the memory was not given back"
    use(tensor, hvd.global_process_set)
    if hvd.rank() % 2 == 1:
        hvd.shutdown()


if __name__ == "__main__":
    main()
