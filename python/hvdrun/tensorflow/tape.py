"""A gradient tape whose gradients are reduced over the ranks."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common.layers import variables_of
from hvdrun.common.operation import Average
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.tensorflow import _internals, _reduced_before
from hvdrun.tensorflow._reducer import Reducer
from hvdrun.tensorflow.compression import Compression
from hvdrun.tensorflow.mpi_ops import plain

_Pairs = list[tuple[Any, Any]]


class _DistributedTape:
    """Mixed into the class of the tape that it wraps."""

    __slots__ = ()
    _reducer: Reducer
    _wrapped: tf.GradientTape

    def register_local_source(self, source: Any) -> None:
        """Leaves the gradient of `source` unreduced."""
        self._reducer.add_local([source])

    @plain
    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        use_generic_names: bool = False,
        *,
        unconnected_gradients: Any = tf.UnconnectedGradients.NONE,
    ) -> Any:
        """Returns reduced gradients. `use_generic_names` matches sources by shape and type only."""
        # Look it up on the class: the tapes share a __dict__, where a library may have patched it.
        own_gradient = type(self._wrapped).gradient
        grads = own_gradient(
            self._wrapped, target, sources, output_gradients, unconnected_gradients
        )
        sources = tf.nest.flatten(sources)
        own = self._reducer.weighted_by_rows(tf.nest.flatten(grads), sources)
        reduced = self._reducer.reduce(own, sources, by_position=use_generic_names)
        _reduced_before.mark(reduced, sources)
        for grad, source in zip(reduced, sources, strict=True):
            if self._reducer.is_local(source):
                _reduced_before.mark_local(grad)
        return tf.nest.pack_sequence_as(grads, reduced)

    @plain
    def jacobian(self, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        """Reduced like `gradient`, so `target` must have the same shape on all ranks."""
        jacobians = self._wrapped.jacobian(target, sources, *args, **kwargs)
        reduced = self._reducer.reduce(
            tf.nest.flatten(jacobians), tf.nest.flatten(sources), leading_shape=tf.shape(target)
        )
        return tf.nest.pack_sequence_as(jacobians, reduced)

    @plain
    def batch_jacobian(self, target: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        """Only for a local source. The result is that of the wrapped tape."""
        if not self._reducer.is_local(source):
            raise NotImplementedError(
                "a distributed tape cannot reduce a batch_jacobian, whose rows belong to this "
                "rank's own samples\n"
                "  For those rows, call tape.register_local_source(source) first."
            )
        return self._wrapped.batch_jacobian(target, source, *args, **kwargs)

    @plain
    def get_local_and_global_gradients(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        use_generic_names: bool = False,
    ) -> tuple[_Pairs, _Pairs]:
        """The (source, gradient) pairs of the local sources, and those of the others."""
        sources = tf.nest.flatten(sources)
        grads = self.gradient(target, sources, output_gradients, use_generic_names)
        pairs = list(zip(sources, grads, strict=True))
        local = [pair for pair in pairs if self._reducer.is_local(pair[0])]
        return local, [pair for pair in pairs if not self._reducer.is_local(pair[0])]


@functools.cache
def _distributed_class(base: type) -> Any:
    # Slots, since the instance's dictionary is the wrapped tape's own.
    return type(base.__name__, (_DistributedTape, base), {"__slots__": ("_reducer", "_wrapped")})


@plain
def DistributedGradientTape(
    gradtape: tf.GradientTape,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: int | Sequence[Sequence[Any]] | None = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
    drift_check: bool = True,
) -> Any:
    """Wraps a tape, before or after it records, so that `gradient` reduces what it returns."""
    if isinstance(gradtape, _DistributedTape) or not isinstance(gradtape, tf.GradientTape):
        raise ValueError(f"expected a tf.GradientTape that is not distributed yet: {gradtape!r}")
    base: Any = type(gradtape)
    tape = object.__new__(_distributed_class(base))
    _internals.share_recording(gradtape, tape)
    tape._wrapped = gradtape
    tape._reducer = Reducer(
        compression,
        sparse_as_dense,
        op,
        gradient_predivide_factor,
        num_groups,
        groups,
        process_set,
        scale_local_gradients,
        drift_check,
    )
    return tape


@plain
def PartialDistributedGradientTape(
    gradtape: tf.GradientTape,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: int | Sequence[Sequence[Any]] | None = None,
    process_set: ProcessSet = global_process_set,
    local_layers: Any = None,
    scale_local_gradients: bool = True,
    drift_check: bool = True,
) -> Any:
    """`DistributedGradientTape`, with the weights of `local_layers` as local sources."""
    tape = DistributedGradientTape(
        gradtape,
        device_dense,
        device_sparse,
        compression,
        sparse_as_dense,
        op,
        gradient_predivide_factor,
        num_groups,
        groups,
        process_set,
        scale_local_gradients,
        drift_check,
    )
    for weight in variables_of(local_layers):
        tape.register_local_source(weight)
    return tape
