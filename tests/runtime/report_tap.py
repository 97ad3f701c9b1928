"""Sits in a rank between the runtime and the launcher's rendezvous, and prints failure reports."""

import contextlib
import json
import os
import re
import socket
import struct
import threading
from collections.abc import Callable

# contract::Failure::Kind.
KINDS = ["unknown", "error", "exiting", "shut down", "unreachable", "stalled", "round ended"]

#: The reports that the launcher has acknowledged, and that have not been withdrawn.
delivered: list[dict[str, object]] = []
#: Called with the first line of a request, before the runtime gets the reply.
before_reply: Callable[[bytes], None] | None = None


def say(line: str) -> None:
    os.write(1, f"{line}\n".encode())


def _decode(key: bytes, body: bytes) -> dict[str, object]:
    kind, count = struct.unpack_from("<BI", body)
    *culprits, witness, round_ = struct.unpack_from(f"<{count + 2}i", body, 5)
    fields = {"kind": KINDS[kind], "culprits": culprits, "witness": witness, "round": round_}
    return {"key": int(key), **fields}


def _relay(caller: socket.socket, port: int) -> None:
    with contextlib.suppress(OSError), caller, caller.makefile("rb") as stream:
        head = b"".join(iter(stream.readline, b"\r\n"))
        body = stream.read(int(re.search(rb"Content-Length: (\d+)", head)[1]))
        with socket.create_connection(("127.0.0.1", port)) as store:
            store.sendall(head + b"\r\n" + body)
            reply = store.makefile("rb").read()
        if put := re.match(rb"PUT /hvdrun_failure_1/(\d+) ", head):
            assert reply.startswith(b"HTTP/1.1 200"), reply
            delivered.append(_decode(put[1], body))
            say("report " + json.dumps(delivered[-1]))
        elif head.startswith(b"DELETE /hvdrun_failure_1/") and reply.startswith(b"HTTP/1.1 200"):
            delivered.clear()
        if before_reply:
            before_reply(head.partition(b"\r\n")[0])
        caller.sendall(reply)


def install() -> None:
    port = int(os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"])
    listener = socket.create_server(("127.0.0.1", 0))
    os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"] = str(listener.getsockname()[1])

    def serve() -> None:
        while True:
            threading.Thread(target=_relay, args=(listener.accept()[0], port), daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
