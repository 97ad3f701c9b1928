"""Sends a value to the launcher, through the agent's rendezvous server on this host."""

from __future__ import annotations

import _socket
import os

_PATIENCE_SECONDS = 2.0
_ADDRESS = os.environ.get("HOROVOD_GLOO_RENDEZVOUS_ADDR", "")
_PORT = os.environ.get("HOROVOD_GLOO_RENDEZVOUS_PORT", "")


def put(scope: str, key: str, value: bytes) -> None:
    """Waits for the reply, so that the launcher has the value before it hears of our exit."""
    head = f"PUT /{scope}/{key} HTTP/1.1\r\nContent-Length: {len(value)}\r\n\r\n"
    connection = _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM)
    try:
        connection.settimeout(_PATIENCE_SECONDS)
        # An address in bytes needs no codec, which Python would import.
        connection.connect((_ADDRESS.encode(), int(_PORT)))
        connection.sendall(head.encode() + value, _socket.MSG_NOSIGNAL)
        connection.recv(1024)
    except OSError:
        pass
    finally:
        connection.close()
