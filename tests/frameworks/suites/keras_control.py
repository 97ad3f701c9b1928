"""`join`, `barrier` and `broadcast_object` of the Keras modules, on any back end."""

import os
from pathlib import Path

import horovod.keras
import horovod.tensorflow.keras


def case_join_barrier_and_broadcast_object():
    for hvd in (horovod.keras, horovod.tensorflow.keras):
        last = hvd.size() - 1
        assert hvd.broadcast_object({"rank": hvd.rank()}, root_rank=last) == {"rank": last}

        folder = Path(os.environ["SUITE_FOLDER"], hvd.__name__)
        folder.mkdir(exist_ok=True)
        (folder / str(hvd.rank())).touch()
        hvd.barrier()
        assert len(list(folder.iterdir())) == hvd.size()

        if hvd.rank() == last:
            assert hvd.allreduce(3.0, op=hvd.Sum) == 3
        joined = hvd.join()
        assert type(joined) is int and joined == last
