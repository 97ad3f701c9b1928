"""Asks the kernel how much each TCP socket has sent, which /proc/PID/io leaves out for `send`."""

import contextlib
import socket
import struct
from collections.abc import Iterator

# From linux/netlink.h, linux/inet_diag.h and linux/tcp.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_INET_DIAG_INFO = 2
_ALL_STATES = 0xFFFFFFFF
_REQUEST = struct.Struct("=IHH8xBBBxI48x")
_MESSAGE_HEADER = struct.Struct("=IH10x")
_ATTRIBUTE_HEADER = struct.Struct("=HH")
_INODE = struct.Struct("=68xI")  # All of inet_diag_msg.
_BYTES_ACKED = struct.Struct("=120xQ")  # The start of tcp_info.


def by_inode() -> dict[int, int]:
    """The bytes that each socket's peer has acknowledged. Empty if the kernel does not tell."""
    sent = {}
    for family in (socket.AF_INET, socket.AF_INET6):
        with contextlib.suppress(OSError):
            for message in _sockets(family):
                for kind, value in _parts(message[_INODE.size :], _ATTRIBUTE_HEADER):
                    if kind == _INET_DIAG_INFO and len(value) >= _BYTES_ACKED.size:
                        sent[_INODE.unpack_from(message)[0]] = _BYTES_ACKED.unpack_from(value)[0]
    return sent


def _sockets(family: int) -> Iterator[bytes]:
    header = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST
    extensions = 1 << (_INET_DIAG_INFO - 1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(_REQUEST.pack(*header, family, socket.IPPROTO_TCP, extensions, _ALL_STATES))
        while True:
            for kind, message in _parts(kernel.recv(1 << 16), _MESSAGE_HEADER):
                if kind != _SOCK_DIAG_BY_FAMILY:  # The end of the list, or an error.
                    return
                yield message


def _parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Splits netlink messages or attributes. Each has its length and kind, and is padded."""
    start = 0
    while start < len(data):
        length, kind = header.unpack_from(data, start)
        yield kind, data[start + header.size : start + length]
        start += (length + 3) & ~3
