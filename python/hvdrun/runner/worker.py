"""What each rank of `hvdrun.run` executes.

It travels as source text and needs only cloudpickle, so a host may have Horovod in place of hvdrun.
"""

from __future__ import annotations

import ctypes
import hmac
import http.client
import itertools
import os
import pickle
import sys
import traceback
from typing import Any

PIECE_BYTES = 8 << 20
KEY_VARIABLE = "HVDRUN_CALL_KEY"
MAC_BYTES = 32


def sign(key: str, what: str, content: bytes) -> bytes:
    """Appends an HMAC-SHA-256 that holds only for `what`, such as "the function"."""
    mac = hmac.new(key.encode(), what.encode() + b"\0", "sha256")
    mac.update(content)
    return content + mac.digest()


def load_signed(key: str, what: str, signed: bytes) -> Any:
    content = signed[:-MAC_BYTES]
    if not hmac.compare_digest(sign(key, what, content)[-MAC_BYTES:], signed[-MAC_BYTES:]):
        raise RuntimeError(f"{what} was not unpickled, since it is not signed with this call's key")
    return pickle.loads(content)


def request(method: str, path: str, body: bytes | None = None) -> bytes | None:
    """The rendezvous's answer, or None for an absent key."""
    connection = http.client.HTTPConnection(
        os.environ["HOROVOD_GLOO_RENDEZVOUS_ADDR"], int(os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"])
    )
    try:
        connection.request(method, path, body)
        response = connection.getresponse()
        content = response.read()
    finally:
        connection.close()
    if response.status not in (200, 404):
        raise RuntimeError(f"the rendezvous answered {method} {path} with {response.status}")
    return content if response.status == 200 else None


def download(path: str) -> bytes:
    pieces = (request("GET", f"{path}.{index}") or b"" for index in itertools.count())
    return b"".join(itertools.takewhile(bool, pieces))


def upload(path: str, value: bytes) -> None:
    for index, start in enumerate(range(0, len(value), PIECE_BYTES)):
        request("PUT", f"{path}.{index}", value[start : start + PIECE_BYTES])


def elastic_place() -> tuple[str, str]:
    """The last rank and size. Horovod sets them in the C library's environment, not Python's."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return getenv(b"HOROVOD_RANK").decode(), getenv(b"HOROVOD_SIZE").decode()


def main() -> None:
    rank, size = os.environ["HOROVOD_RANK"], os.environ["HOROVOD_SIZE"]
    try:
        import cloudpickle

        key = os.environ.pop(KEY_VARIABLE)
        callers_path, places, call = load_signed(key, "the function", download("/call/function"))
        sys.path += [folder for folder in callers_path if folder not in sys.path]
        if copy := os.environ.get("HVDRUN_SYNC_COPY"):
            sent = {folder: os.path.join(copy, place) for folder, place in places.items()}
            sent = {folder: path for folder, path in sent.items() if os.path.exists(path)}
            sys.path[:] = [sent.get(folder, folder) for folder in sys.path]
        func, args, kwargs = pickle.loads(call)
        if rank == "0":
            upload("/result/size", size.encode())
        result = func(*args, **kwargs)
        if "HOROVOD_ELASTIC" in os.environ:
            rank, size = elastic_place()
            if rank == "0":
                upload("/result/size", size.encode())
        upload(
            f"/result/{rank}", sign(key, f"the result of rank {rank}", cloudpickle.dumps(result))
        )
    except Exception:
        # Keep the first error: later ones usually only report the loss of the first rank.
        if request("GET", "/result/error.0") is None:
            where = f"rank {rank} on {os.environ['HOROVOD_HOSTNAME']} raised:\n"
            text = where + traceback.format_exc()[-100_000:]
            upload("/result/error", text.encode(errors="backslashreplace"))
        raise


if __name__ == "__main__":
    main()
