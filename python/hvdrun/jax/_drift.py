"""The drift check of common/drift.py on JAX arrays, eagerly and in compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hvdrun.common import drift
from hvdrun.common.process_sets import ProcessSet
from hvdrun.jax import _host_calls


class ReplicaCheck:
    """The comparisons of one optimizer. Make one only if `drift.is_enabled` says so."""

    def __init__(self, process_set: ProcessSet) -> None:
        self._process_set = process_set
        # JAX runs one check at a time, so all can have the same name.
        self._check = drift.DriftCheck("jax.drift", process_set)

    def __call__(
        self, step: Any, arrays: Sequence[Any], names: Sequence[str], is_due: Any = None
    ) -> Any:
        """Call it in every step, with the values that the parameters have after `step` steps.

        The members compare them if `is_due`, by default `drift.is_due(step)`. That must be the same
        on all members. Eagerly this raises ReplicaDriftError. Compiled code fails with its text.

        Give it the values after the update. XLA copies older ones in every step, unless the
        gradients go through `after` with this call's result.
        """
        is_due = drift.is_due(step) if is_due is None else is_due
        has_peers = self._process_set.included() and self._process_set.size() != 1
        if not has_peers or not _host_calls.may_hold(is_due):
            return True
        named = [pair for pair in zip(names, arrays, strict=True) if is_comparable(pair[1])]
        if not named:
            return True
        parameters = tuple(
            drift.Parameter(name, float(jnp.finfo(jnp.result_type(array)).eps))
            for name, array in named
        )
        return _host_calls.call_if(
            is_due,
            _Comparison(self._check, parameters),
            lambda: _pack(step, [array for _, array in named]),
        )


def after(checked: Any, grads: Any) -> Any:
    """The same gradients, which XLA must then use after the check that returned `checked`.

    This is free for arrays that are stored anyway, as the results of a collective are.
    """
    leaves, structure = jax.tree.flatten(grads)
    chosen = [i for i, leaf in enumerate(leaves) if is_comparable(leaf)]
    if not isinstance(checked, jax.core.Tracer) or not chosen:
        return grads
    delayed = _host_calls.wait_for(checked, [jnp.asarray(leaves[i]) for i in chosen])
    for i, array in zip(chosen, delayed, strict=True):
        leaves[i] = array
    return structure.unflatten(leaves)


def is_comparable(leaf: Any) -> bool:
    """Whether `leaf` holds floating-point or complex numbers, and at least one."""
    if isinstance(leaf, jax.Array | np.ndarray | np.generic):
        return bool(jnp.issubdtype(leaf.dtype, jnp.inexact) and leaf.size)
    return isinstance(leaf, float | complex)


@jax.jit
def fingerprint(array: Any) -> jax.Array:
    """The `drift.WIDTH` numbers that stand for an array that is not empty."""
    array = jnp.atleast_1d(jax.lax.stop_gradient(array))
    if jnp.iscomplexobj(array):
        array = jnp.stack([array.real, array.imag])
    # An index into the flattened array might not fit JAX's 32 bits.
    samples = array[np.unravel_index(drift.sample_indices(array.size), array.shape)]
    array, samples = array.astype(jnp.float32), samples.astype(jnp.float32)
    return jnp.concatenate([jnp.stack([array.mean(), jnp.abs(array).mean()]), samples])


@jax.jit
def _pack(step: Any, arrays: list[Any]) -> jax.Array:
    fingerprints = _host_calls.to_words(jnp.stack([fingerprint(array) for array in arrays]))
    return jnp.append(fingerprints, jnp.asarray(step).astype(jnp.int32))


@dataclass(frozen=True)
class _Comparison:
    check: drift.DriftCheck
    parameters: tuple[drift.Parameter, ...]

    def __call__(self, rows: Any) -> None:
        # Under vmap there is a row for each model, and their mean stands for all.
        fingerprints = np.ascontiguousarray(rows[:, :-1]).view(np.float32).mean(axis=0)
        step = int(rows[0, -1])
        self.check.compare(step, self.parameters, fingerprints, drift.is_early(step))
