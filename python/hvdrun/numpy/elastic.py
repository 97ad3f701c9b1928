"""Elastic training with NumPy: `hvd.elastic`."""

from hvdrun.common.elastic import ElasticSampler, ObjectState, State, run

__all__ = ["ElasticSampler", "NumpyState", "ObjectState", "State", "run"]


class NumpyState(ObjectState):
    """Keeps arrays, containers of them and any other values: `NumpyState(weights=w, step=0)`.

    A restore or sync replaces an attribute, so read it from the state inside the function.
    """
