"""The channels beside PyTorch's store, which only the job's user can read or write.

Rank 0 offers its invitation on both. The other ranks fetch it by name from whichever they reach.
"""

import contextlib
import errno
import http.client
import os
import socket
import struct
from collections.abc import Callable, Iterator

import torch.distributed as dist

# The launcher forgets the scopes that begin with "hvdrun_" when an elastic round ends.
_SCOPE = "hvdrun_torch_distributed_1"
_ADDRESS_VARIABLE = "HOROVOD_GLOO_RENDEZVOUS_ADDR"
_PORT_VARIABLE = "HOROVOD_GLOO_RENDEZVOUS_PORT"
_CREDENTIALS = struct.Struct("iII")  # The process, the user and the group.


def has_rendezvous() -> bool:
    """Whether hvdrun started this process or an ancestor, and its rendezvous serves this process.

    The rendezvous does not serve a container that has another user or a network of its own.
    Horovod's launcher sets no job id, and its rendezvous is open to the network.
    """
    if not all(map(os.getenv, ("HVDRUN_JOB_ID", _ADDRESS_VARIABLE, _PORT_VARIABLE))):
        return False
    try:
        return _request("GET", "absent")[0] != http.client.FORBIDDEN
    except OSError as error:
        if error.errno in (errno.ECONNREFUSED, errno.ENETUNREACH):
            return False
        raise


@contextlib.contextmanager
def offer(name: str, invitation: bytes, callers: int) -> Iterator[Callable[[], None]]:
    """Yields a function that answers up to `callers` local ranks, if they are waiting."""

    def answer() -> None:
        for _ in range(callers):
            try:
                caller, _address = listener.accept()
            except BlockingIOError:
                return
            with caller, contextlib.suppress(ConnectionError):
                if _is_own_user(caller):
                    caller.sendall(invitation, socket.MSG_NOSIGNAL)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_socket_name(name))
        listener.listen(callers)
        listener.setblocking(False)
        if uses_rendezvous := has_rendezvous():
            _request("PUT", name, invitation)
        yield answer
        if uses_rendezvous:
            _request("DELETE", name)


def fetch(name: str, timeout_seconds: float) -> bytes:
    """The invitation that is on offer under this name, or no bytes if this rank finds none."""
    if has_rendezvous():
        status, invitation = _request("GET", name)
        if status == http.client.OK:
            return invitation
    with (
        contextlib.suppress(ConnectionError, TimeoutError),
        socket.socket(socket.AF_UNIX) as caller,
    ):
        caller.connect(_socket_name(name))
        caller.settimeout(timeout_seconds)
        if _is_own_user(caller):
            return b"".join(iter(lambda: caller.recv(4096), b""))
    return b""


def _socket_name(name: str) -> str:
    return f"\0hvdrun-group/{name}"


def _is_own_user(connection: socket.socket) -> bool:
    """Any user can bind a name in the abstract namespace, or connect to one."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(peer)[1] == os.geteuid())


def _request(method: str, key: str, body: bytes | None = None) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection(
        os.environ[_ADDRESS_VARIABLE], int(os.environ[_PORT_VARIABLE])
    )
    with contextlib.closing(connection):
        connection.request(method, f"/{_SCOPE}/{key}", body)
        response = connection.getresponse()
        status, content = response.status, response.read()
    if status not in (http.client.OK, http.client.FORBIDDEN, http.client.NOT_FOUND):
        raise dist.DistNetworkError(
            f"hvdrun's rendezvous answered {status}: {content.decode(errors='replace')}"
        )
    return status, content
