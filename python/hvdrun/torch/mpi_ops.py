"""The collectives on PyTorch tensors. The module has Horovod's name; it need not involve MPI."""

from hvdrun.common import basics as _basics
from hvdrun.common.basics import *
from hvdrun.common.control import barrier
from hvdrun.common.exceptions import HorovodInternalError, ReplicaDriftError
from hvdrun.common.exchanges import Exchanges
from hvdrun.common.handles import poll, synchronize
from hvdrun.common.reductions import Reductions
from hvdrun.torch.backend import TorchBackend
from hvdrun.torch.join import join
from hvdrun.torch.sparse import sparse_allreduce_async

_reductions = Reductions(TorchBackend())
_exchanges = Exchanges(TorchBackend())

allreduce = _reductions.allreduce
allreduce_ = _reductions.allreduce_
allreduce_async = _reductions.allreduce_async
allreduce_async_ = _reductions.allreduce_async_
reducescatter = _reductions.reducescatter
reducescatter_async = _reductions.reducescatter_async
grouped_allreduce = _reductions.grouped_allreduce
grouped_allreduce_ = _reductions.grouped_allreduce_
grouped_allreduce_async = _reductions.grouped_allreduce_async
grouped_allreduce_async_ = _reductions.grouped_allreduce_async_
grouped_reducescatter = _reductions.grouped_reducescatter
grouped_reducescatter_async = _reductions.grouped_reducescatter_async

allgather = _exchanges.allgather
allgather_async = _exchanges.allgather_async
grouped_allgather = _exchanges.grouped_allgather
grouped_allgather_async = _exchanges.grouped_allgather_async
broadcast = _exchanges.broadcast
broadcast_ = _exchanges.broadcast_
broadcast_async = _exchanges.broadcast_async
broadcast_async_ = _exchanges.broadcast_async_
alltoall = _exchanges.alltoall
alltoall_async = _exchanges.alltoall_async
send = _exchanges.send
send_async = _exchanges.send_async
recv = _exchanges.recv
recv_async = _exchanges.recv_async
sendrecv = _exchanges.sendrecv
