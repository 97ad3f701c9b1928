"""`fit` on a process set that is not the whole job. It needs three ranks or more."""

import horovod.keras as hvd
import horovod.tensorflow.keras as tf_hvd
import pytest
from keras.optimizers import SGD

from tests.frameworks.suites.keras_models import EAGER, batches, fit, make_model

WHOLE = batches(2, 2)


def case_a_subset_of_the_ranks_refuses_uneven_data():
    members = hvd.add_process_set([0, 1])
    model = make_model(tf_hvd.DistributedOptimizer(SGD(), process_set=members), **EAGER)
    if members.included():
        with pytest.raises(ValueError, match=r"different numbers of batches.*\[1, 2\]"):
            fit(model, WHOLE[: 1 + hvd.rank()])
    hvd.remove_process_set(members)
