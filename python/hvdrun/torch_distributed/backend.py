"""The back end as PyTorch calls it. The methods' names and arguments are PyTorch's."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import Backend as TorchBackend

from hvdrun.common.torch_support import is_plain
from hvdrun.torch_distributed import NAME, exchanges, origin, reductions
from hvdrun.torch_distributed.context import Context
from hvdrun.torch_distributed.group import Group
from hvdrun.torch_distributed.tensors import require_count
from hvdrun.torch_distributed.untraced import untraced
from hvdrun.torch_distributed.work import Results, Work

_Tensors = Sequence[Tensor]
_USUAL_TYPES = frozenset([torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64])
# A ReduceOp's hash is its number, which this finds with half as many calls into PyTorch.
_BY_HASH = {hash(dist.ReduceOp(op)): own for op, own in reductions.IN_RUNTIME.items()}


@untraced
def create_backend(options: Any) -> "Backend":
    ranks = list(options.global_ranks_in_group)
    name = options.group_id if ranks else ""
    if ranks and options.group_desc != "undefined":
        name += f" ({options.group_desc})"
    rank, size = options.group_rank, options.group_size
    parent = _default_backend() if ranks else None
    if parent is not None and ranks == sorted(ranks):
        group = Group(parent.group.context, ranks, rank, name, options.timeout)
        return Backend(group, owns_context=False)
    if parent is not None:
        is_one_launch = parent.group.context.is_one_launch
    elif ranks:
        is_one_launch = origin.is_one_launch(dist.get_rank(), dist.get_world_size())
    else:
        # Libraries make a second world beside the default one to reach the ranks of another launch.
        is_one_launch = not dist.is_initialized() and origin.is_one_launch(rank, size)
    return _connect(options.store, rank, size, name, options.timeout, is_one_launch)


def _default_backend() -> "Backend | None":
    world = dist.group.WORLD
    if world is None or torch.device("cpu") not in world._device_types:
        return None
    backend = world._get_backend(torch.device("cpu"))
    return backend if isinstance(backend, Backend) else None


def _connect(
    store: dist.Store, rank: int, size: int, name: str, timeout: timedelta, is_one_launch: bool
) -> "Backend":
    context = Context(store, rank, size, timeout, is_one_launch)
    return Backend(Group(context, range(size), rank, name, timeout), owns_context=True)


@untraced
class Backend(TorchBackend):
    supports_splitting = True

    def __init__(self, group: Group, owns_context: bool) -> None:
        super().__init__(group.rank, group.size)
        self.group = group
        self._owns_context = owns_context

    def getBackendName(self) -> str:
        return NAME

    @property
    def options(self) -> Any:
        return TorchBackend.Options(NAME, self.group.timeout)

    def set_timeout(self, timeout: timedelta) -> None:
        self.group.set_timeout(timeout)

    def split(self, store: dist.Store, ranks: list[int], options: Any) -> "Backend | None":
        parent = self.group
        if parent.rank not in ranks:
            return None
        rank, name, timeout = ranks.index(parent.rank), options.group_name, options._timeout
        if ranks != sorted(ranks):
            return _connect(store, rank, len(ranks), name, timeout, parent.context.is_one_launch)
        members = [parent.members[each] for each in ranks]
        return Backend(Group(parent.context, members, rank, name, timeout), owns_context=False)

    def perform_nocolor_split(self, device: torch.device) -> None:
        """PyTorch calls it on the ranks that a new group leaves out. They have nothing to do."""

    def shutdown(self) -> None:
        try:
            self.group.close(settle=True)
        finally:
            if self._owns_context:
                self.group.context.leave()

    def abort(self) -> None:
        self.group.close(settle=False)
        if self._owns_context:
            self.group.context.abort()

    def progress(self) -> tuple[int, int]:
        """For the launcher, which watches for stalls."""
        return self.group.progress()

    def _get_sequence_number_for_group(self) -> int:
        return self.group.progress()[0]

    def _set_sequence_number_for_group(self) -> None:
        """Every group counts from 0."""

    # Reductions

    def allreduce(self, tensors: _Tensors, opts: Any) -> Work | None:
        op = opts.reduceOp
        if len(tensors) == 1 and tensors[0].dtype in _USUAL_TYPES and is_plain(tensors[0]):
            reduction = _BY_HASH.get(hash(op))
            if reduction is not None and not opts.asyncOp:
                self.group.all_reduce_now(tensors[0], reduction, opts.timeout)
                return None
        if _first("all_reduce", tensors).is_sparse:
            plan = reductions.sparse_allreduce(tensors, op.op)
        else:
            plan = reductions.reduce(self.group, "all_reduce", tensors, op.op, keeps=tensors)
        return self.group.start(plan, opts, tensors)

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: _Tensors, opts: Any) -> Work | None:
        _first("all_reduce", tensors)
        plan = reductions.allreduce(self.group, "all_reduce", tensors, opts.reduceOp.op)
        return self.group.start(plan, opts, tensors)

    def reduce(self, tensors: _Tensors, opts: Any) -> Work | None:
        group, root = self.group, self._rank_in("reduce", opts.rootRank)
        require_count("reduce", "tensor", tensors, 1)
        label = f"reduce with root {group.members[root]}"
        keeps = tensors if group.rank == root else []
        plan = reductions.reduce(group, label, tensors, opts.reduceOp.op, keeps)
        return group.start(plan, opts, tensors)

    def reduce_scatter(
        self, outputs: _Tensors, inputs: Sequence[_Tensors], opts: Any
    ) -> Work | None:
        require_count("reduce_scatter", "output", outputs, 1)
        require_count("reduce_scatter", "list of inputs", inputs, 1)
        plan = reductions.reduce_scatter(self.group, outputs[0], inputs[0], opts.reduceOp.op)
        return self.group.start(plan, opts, outputs)

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, opts: Any) -> Work | None:
        return self.reduce_scatter_single_coalesced([output], [whole], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: _Tensors, inputs: _Tensors, opts: Any
    ) -> Work | None:
        _first("reduce_scatter", inputs)
        plan = reductions.reduce_scatter_single(self.group, outputs, inputs, opts.reduceOp.op)
        return self.group.start(plan, opts, outputs)

    # Collectives that move data

    def broadcast(self, tensors: _Tensors, opts: Any) -> Work | None:
        root, index = self._rank_in("broadcast", opts.rootRank), opts.rootTensor
        if not 0 <= index < len(tensors):
            raise RuntimeError(f"broadcast: there is no tensor {index} among {len(tensors)}")
        plan = exchanges.broadcast(self.group, tensors, root, index)
        return self.group.start(plan, opts, tensors)

    def allgather(self, outputs: Sequence[_Tensors], inputs: _Tensors, opts: Any) -> Work | None:
        """Each list of outputs gets the inputs of all ranks, rank by rank."""
        _first("all_gather", inputs)
        count = len(inputs)
        require_count("all_gather", "lists of outputs", outputs, count)
        for each in outputs:
            require_count("all_gather", "outputs", each, count * self.group.size)
        by_input = [each[i::count] for each in outputs for i in range(count)]
        plan = exchanges.all_gather(self.group, by_input, [*inputs] * count)
        return self.group.start(plan, opts, _gathered(outputs))

    def allgather_coalesced(
        self, outputs: Sequence[_Tensors], inputs: _Tensors, opts: Any
    ) -> Work | None:
        """`outputs[rank]` gets the inputs of that rank."""
        _first("all_gather", inputs)
        for each in outputs:
            require_count("all_gather", "outputs for each rank", each, len(inputs))
        by_input = [[each[i] for each in outputs] for i in range(len(inputs))]
        plan = exchanges.all_gather(self.group, by_input, inputs)
        return self.group.start(plan, opts, _gathered(outputs))

    def all_gather_single(self, output: Tensor, own: Tensor, opts: Any) -> Work | None:
        return self.all_gather_single_coalesced([output], [own], opts)

    def all_gather_single_coalesced(
        self, outputs: _Tensors, inputs: _Tensors, opts: Any
    ) -> Work | None:
        _first("all_gather", inputs)
        plan = exchanges.all_gather_single(self.group, outputs, inputs)
        return self.group.start(plan, opts, outputs)

    def gather(self, outputs: Sequence[_Tensors], inputs: _Tensors, opts: Any) -> Work | None:
        require_count("gather", "input", inputs, 1)
        root, results = self._rank_in("gather", opts.rootRank), _joined(outputs)
        plan = exchanges.gather(self.group, results, inputs[0], root, is_single=False)
        return self.group.start(plan, opts, results)

    def gather_single(self, output: Tensor, own: Tensor, opts: Any) -> Work | None:
        root = self._rank_in("gather", opts.rootRank)
        plan = exchanges.gather(self.group, [output], own, root, is_single=True)
        return self.group.start(plan, opts, [output])

    def scatter(self, outputs: _Tensors, inputs: Sequence[_Tensors], opts: Any) -> Work | None:
        require_count("scatter", "output", outputs, 1)
        root = self._rank_in("scatter", opts.rootRank)
        plan = exchanges.scatter(self.group, outputs[0], _joined(inputs), root)
        return self.group.start(plan, opts, outputs)

    def alltoall(self, outputs: _Tensors, inputs: _Tensors, opts: Any) -> Work | None:
        return self.group.start(exchanges.all_to_all(self.group, outputs, inputs), opts, outputs)

    def all_to_all_single(
        self,
        output: Tensor,
        whole: Tensor,
        output_rows: list[int],
        input_rows: list[int],
        opts: Any,
    ) -> Work | None:
        plan = exchanges.all_to_all_single(self.group, output, whole, output_rows, input_rows)
        return self.group.start(plan, opts, [output])

    def barrier(self, opts: Any) -> Work | None:
        return self.group.start(self.group.plan_barrier(), opts, [])

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool = False) -> None:
        """Any collective that times out names all the ranks that are missing."""
        opts.asyncOp = False
        self.barrier(opts)

    # Point to point

    def send(self, tensors: _Tensors, peer: int, tag: int) -> Work:
        require_count("send", "tensor", tensors, 1)
        plan = exchanges.send(tensors[0])
        return self.group.start_pair(plan, self._rank_in("send", peer), tag, tensors[0])

    def recv(self, tensors: _Tensors, peer: int, tag: int) -> Work:
        return self._recv(tensors, self._rank_in("recv", peer), tag)

    def recv_anysource(self, tensors: _Tensors, tag: int) -> Work:
        return self._recv(tensors, None, tag)

    def _recv(self, tensors: _Tensors, peer: int | None, tag: int) -> Work:
        require_count("recv", "tensor", tensors, 1)
        return self.group.start_pair(exchanges.recv(tensors[0]), peer, tag, tensors[0])

    def _rank_in(self, call: str, rank: int) -> int:
        if not 0 <= rank < self.group.size:
            raise RuntimeError(f"{call}: there is no rank {rank} in a group of {self.group.size}")
        return rank


def _first(call: str, tensors: _Tensors) -> Tensor:
    if not tensors:
        raise RuntimeError(f"{call}: the list of tensors is empty")
    return tensors[0]


def _gathered(lists: Sequence[_Tensors]) -> Results:
    """The value of an all-gather's future. As on Gloo, several lists stay apart."""
    return lists[0] if len(lists) == 1 else lists


def _joined(lists: Sequence[_Tensors]) -> list[Tensor]:
    return [tensor for each in lists for tensor in each]
