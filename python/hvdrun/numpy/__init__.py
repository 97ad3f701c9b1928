"""Horovod's collectives on NumPy arrays: `import hvdrun.numpy as hvd`."""

from hvdrun.common.basics import *
from hvdrun.common.control import barrier, join
from hvdrun.common.exceptions import HorovodInternalError, ReplicaDriftError
from hvdrun.common.handles import poll, synchronize
from hvdrun.common.objects import allgather_object, broadcast_object
from hvdrun.numpy import elastic
from hvdrun.numpy.collectives import *
from hvdrun.numpy.compression import Compression
from hvdrun.numpy.mesh import Mesh
