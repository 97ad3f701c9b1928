"""Mistakes under JAX raise exceptions, and leave the job usable."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.frameworks.suites.modes import each_mode, fw, hvd, named, without_rank_0
from tests.frameworks.suites.private_names import assert_a_missing_name_is_explained


def refused(mode, eager_error, message, function, shape=(2,)):
    error = eager_error if mode == "eager" else jax.errors.JaxRuntimeError
    if mode == "eager" and jax.default_backend() != "cpu":
        error = (error, jax.errors.JaxRuntimeError)  # There most eager collectives are compiled.
    with named(message), pytest.raises(error, match=message):
        fw.run(mode, function, np.ones(shape))
    hvd.clear_failure()
    assert fw.run(mode, lambda t: hvd.allreduce(t, op=hvd.Sum), np.int32(1)) == hvd.size()


@each_mode
def case_ranks_that_disagree(mode):
    mismatch = hvd.HorovodInternalError
    refused(mode, mismatch, "shape", hvd.allreduce, (1 + hvd.rank(),))
    refused(mode, mismatch, "root", lambda t: hvd.broadcast(t, hvd.rank()))


@each_mode
def case_bad_arguments(mode):
    refused(mode, ValueError, "root", lambda t: hvd.broadcast(t, hvd.size()))
    refused(mode, ValueError, "split", lambda t: hvd.alltoall(t, [2] * hvd.size()))
    refused(mode, ValueError, "rows", hvd.alltoall, (hvd.size() + 1,))


@each_mode
def case_more_rows_than_the_bound(mode):
    rows, splits = (1000 * hvd.size(),), [1000] * hvd.size()
    refused(mode, ValueError, "more than max_rows=3", lambda t: hvd.allgather(t, max_rows=3), rows)
    refused(mode, ValueError, "max_rows=0", lambda t: hvd.alltoall(t, splits, max_rows=0), rows)


def case_a_failure_among_buckets_in_flight():
    optimizer = hvd.DistributedOptimizer(optax.identity())
    step = jax.jit(lambda grads: optimizer.update(grads, optax.EmptyState())[0])
    large = jnp.ones(5 << 20, "float32")
    for _ in range(5):
        with pytest.raises(jax.errors.JaxRuntimeError, match="shape"):
            jax.block_until_ready(step([large, large, jnp.ones(1 + hvd.rank())]))
        hvd.clear_failure()
    assert all((grad == 1).all() for grad in step([large, large]))


def case_uneven_rows_without_a_bound():
    refused("xla", None, "give max_rows", hvd.allgather, (1 + 1000 * (hvd.rank() == 0),))


@each_mode
def case_arguments_that_python_refuses(mode):
    with without_rank_0() as members:
        outsider = [("not a member", lambda t: hvd.allreduce(t, process_set=members))]
        for message, function in [
            ("scalar", lambda t: hvd.allgather(t[0])),
            ("integers", lambda t: hvd.alltoall(t, jnp.ones(hvd.size()))),
            ("same number of rows", lambda t: hvd.allgather([t, t[1:]], max_rows=9)),
            ("not registered", lambda t: hvd.allreduce(t, process_set=hvd.ProcessSet([0]))),
            *([] if members.included() else outsider),
        ]:
            with named(message), pytest.raises(ValueError, match=message):
                fw.run(mode, function, np.ones(2))


def case_a_compiled_function_works_again_after_a_peer_shut_down():
    step = jax.jit(hvd.allgather)
    step(jnp.ones(1))
    hvd.barrier()
    if hvd.rank() > 0:
        with pytest.raises(jax.errors.JaxRuntimeError, match="rank 0"):
            step(jnp.ones(1)).block_until_ready()
    hvd.shutdown()
    with pytest.raises(hvd.HorovodInternalError, match="init"):
        hvd.allreduce(1.0)
    hvd.init()
    assert step(jnp.ones(1)).tolist() == [1] * hvd.size()


def case_a_missing_private_name_is_explained():
    effects = jax._src.effects
    assert_a_missing_name_is_explained("hvdrun.jax", effects, "ordered_effects", jax.__version__)
