"""`batch_moments` against the statistics of the whole batch."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from tests.frameworks.suites.modes import check, each_mode, fw, hvd, without_rank_0


def shards(shape, seed=0):
    """Of unequal size. Rank 0 has no rows at all in a job of three."""
    rows = [2 + 3 * rank if rank or hvd.size() < 3 else 0 for rank in range(hvd.size())]
    random = np.random.default_rng(seed)
    return [random.normal(rank, 1 + rank, (n, *shape)) for rank, n in enumerate(rows)]


@each_mode
def case_unequal_batches_and_their_gradients(mode):
    def loss(x, weights, moments):
        mean, variance = moments(x)
        return (jnp.tanh((x - mean) / jnp.sqrt(variance)) * weights).sum(), (mean, variance)

    inputs, weights, rank = shards((2, 3)), shards((2, 3), 1), hvd.rank()
    gradient = jax.grad(loss, has_aux=True)
    expected, moments = gradient(
        np.concatenate(inputs), np.concatenate(weights), lambda x: (x.mean((0, 1)), x.var((0, 1)))
    )
    actual = fw.run(mode, lambda *a: gradient(*a, hvd.batch_moments), inputs[rank], weights[rank])
    start = sum(map(len, inputs[:rank]))
    jax.tree.map(check, actual, (expected[start : start + len(inputs[rank])], moments))


@each_mode
def case_a_large_mean_leaves_the_variance_precise(mode):
    inputs = [(1e6 + each).astype("float32") for each in shards((500, 2))]
    whole = np.concatenate(inputs).astype("float64")
    mean, variance = fw.run(mode, hvd.batch_moments, inputs[hvd.rank()])
    np.testing.assert_allclose(mean, whole.mean((0, 1)), rtol=1e-7)
    np.testing.assert_allclose(variance, whole.var((0, 1)), rtol=1e-4)


def case_types():
    for dtype, wide in [
        ("float16", "float32"),
        (ml_dtypes.bfloat16, "float32"),
        ("complex128",) * 2,
    ]:
        factor = 300 + 100j if dtype == "complex128" else 300
        inputs = [(each * factor).astype(dtype) for each in shards((4,))]
        whole = np.concatenate(inputs).astype(wide)
        mean, variance = fw.run("xla", hvd.batch_moments, inputs[hvd.rank()])
        np.testing.assert_allclose(mean, whole.mean(0), rtol=1e-4, strict=True)
        np.testing.assert_allclose(variance, whole.var(0), rtol=1e-5, strict=True)


def case_padding_is_left_out():
    inputs = shards((3,))
    padded = np.full((12, 3), np.nan)
    padded[: len(inputs[hvd.rank()])] = inputs[hvd.rank()]

    def moments(x):
        return hvd.batch_moments(x, 0, where=~np.isnan(padded[:, :1]), keepdims=True)

    whole = np.concatenate(inputs)
    expected = whole.mean(0, keepdims=True), whole.var(0, keepdims=True)
    jax.tree.map(check, fw.run("xla", moments, padded), expected)
    assert np.isfinite(fw.run("xla", jax.grad(lambda x: sum(moments(x)).sum()), padded)).all()


def case_a_process_set_and_a_missing_axis():
    with without_rank_0() as members:
        mean, _ = hvd.batch_moments(jnp.full(2, hvd.rank()), 0, process_set=members)
        assert mean == (np.mean(members.ranks) if members.included() else 0)
    with pytest.raises(ValueError, match="give an axis"):
        hvd.batch_moments(jnp.ones(3))
