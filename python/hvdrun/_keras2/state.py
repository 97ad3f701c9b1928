"""The elastic state of a Keras 2 or Keras 3 model."""

import sys
from typing import Any

from hvdrun import _keras2
from hvdrun.common.elastic.variables import ModelState
from hvdrun.common.objects import allgather_object


class AnyModelState(ModelState):
    """An optimizer of Keras 2 is built in another way, and does not list all of its state."""

    def __init__(self, model: Any, optimizer: Any = None, **kwargs: Any) -> None:
        if _keras2.is_in_session(model):
            raise ValueError(
                "a Keras model in a session cannot go on with an epoch that was cut short\n"
                "  Leave eager execution on, or keep the variables in a TensorFlowState."
            )
        chosen = optimizer if optimizer is not None else getattr(model, "optimizer", None)
        if model.built and _is_of_keras2(chosen):
            internals = _keras2.part("internals")
            internals.build_like_peer(chosen, model.trainable_variables)
        super().__init__(model, optimizer, **kwargs)

    def _variables_to_sync(self) -> list[Any]:
        """Leaves out what any rank treats as local, which a new worker may not have registered."""
        variables, own = self._shared_variables(), []
        # Without that module no optimizer is distributed, and it must not be loaded to find out.
        if replicas := sys.modules.get("hvdrun.keras._replicas"):
            own = replicas.local_positions(variables, self.model, self.optimizer)
        local = {i for positions in allgather_object(own, "elastic.local") for i in positions}
        return [variable for i, variable in enumerate(variables) if i not in local]

    def _note_changes(self, variables: list[Any], changed: list[int]) -> None:
        """Libraries register their shards as local in the first step, after the first sync.

        If that sync has overwritten a shard on any rank, registering it must fail on all ranks.
        """
        replicas = sys.modules.get("hvdrun.keras._replicas")
        found = replicas.distributions_for(self.model, self.optimizer) if replicas else []
        own = changed, any(distribution.has_updated for distribution in found)
        changes, updates = zip(*allgather_object(own, "elastic.changes"), strict=True)
        for distribution in [] if any(updates) else found:
            distribution.overwritten += [variables[i] for i in set().union(*changes)]

    def _shared_variables(self) -> list[Any]:
        if not _is_of_keras2(self.optimizer):
            return super()._shared_variables()
        internals = _keras2.part("internals")
        # Some metrics count among the weights, and a new worker may not have made those yet.
        measures = set(map(id, internals.metric_variables(self.model)))
        weights = [weight for weight in self.model.weights if id(weight) not in measures]
        return [*weights, *internals.state_of(self.optimizer)]


def _is_of_keras2(optimizer: Any) -> bool:
    return _keras2.owns(optimizer) and _keras2.part("internals").is_optimizer(optimizer)
