"""Training that goes on while ranks come and go. Each framework's `elastic` builds on this."""

from hvdrun.common.elastic.loop import run
from hvdrun.common.elastic.sampler import ElasticSampler
from hvdrun.common.elastic.state import ObjectState, State
from hvdrun.common.exceptions import HorovodInternalError, HostsUpdatedInterrupt
