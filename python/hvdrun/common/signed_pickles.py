"""Pickles with a MAC. Loading a pickle can run any code, and the ranks' traffic is not protected.

A signed pickle is the pickle followed by its HMAC-SHA-256, under a key that only the ranks have.
"""

import hmac
import pickle
from typing import Any

import cloudpickle

from hvdrun import _core

_MAC_BYTES = 32


def dumps(obj: Any) -> bytearray:
    signed = bytearray(cloudpickle.dumps(obj))
    signed += _mac(memoryview(signed))
    return signed


def loads(signed: memoryview, sender: int) -> Any:
    """Raises UnpicklingError, and loads nothing, unless a rank of this job has signed it."""
    content, mac = signed[:-_MAC_BYTES], signed[-_MAC_BYTES:]
    if not hmac.compare_digest(mac, _mac(content)):
        raise pickle.UnpicklingError(
            f"the object from rank {sender} was not unpickled, since no rank of this job signed it."
            " Either that rank sent a tensor under the same name, or the bytes were changed on"
            " their way. Check that all ranks make the same calls, and then check the network."
        )
    return pickle.loads(content)


def _mac(content: memoryview) -> bytes:
    mac = hmac.new(_core.derive_key("pickles"), digestmod="sha256")
    mac.update(content)
    return mac.digest()
