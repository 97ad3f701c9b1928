"""How the ranks of a group find each other in PyTorch's store.

Rank 0 posts its invitation, the others mark it as seen, and rank 0 then says that all are there.
A store can outlive a group, and a restart of the job. So the marks are filed under the invitation's
hash, and a rank that finds its mark already set knows that the invitation is an old one.
"""

import hashlib
import time
from collections.abc import Iterator
from datetime import timedelta

import torch.distributed as dist

_SHORTEST_PAUSE_SECONDS = 0.0005
_LONGEST_PAUSE_SECONDS = 0.05
_MOST_RANKS_SHOWN = 16


class Meeting:
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        self._store = dist.PrefixStore(f"hvdrun/{size}", store)
        self._rank = rank
        self._size = size
        self._timeout = timeout

    def meet(self, invitation: bytes) -> bytes:
        """Waits for all ranks, and gives each the invitation that rank 0 has passed."""
        return self._invite(invitation) if self._rank == 0 else self._await_invitation()

    def _invite(self, invitation: bytes) -> bytes:
        self._store.set("invitation", invitation)
        marks = [_key(invitation, rank) for rank in range(1, self._size)]
        for _ in self._polls():
            if self._store.check(marks):
                self._store.set(_key(invitation, "all"), "")
                return invitation
        raise self._timeout_error(invitation)

    def _await_invitation(self) -> bytes:
        latest, is_new = b"", False
        for _ in self._polls():
            if not latest and not self._store.check(["invitation"]):
                continue
            if (posted := bytes(self._store.get("invitation"))) != latest:
                latest, is_new = posted, self._store.add(_key(posted, self._rank), 1) == 1
            if is_new and self._store.check([_key(latest, "all")]):
                return latest
        raise self._timeout_error(latest if is_new else None)

    def _polls(self) -> Iterator[None]:
        deadline = time.monotonic() + self._timeout.total_seconds()
        pause = _SHORTEST_PAUSE_SECONDS
        yield
        while time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(1.25 * pause, _LONGEST_PAUSE_SECONDS)
            yield

    def _timeout_error(self, invitation: bytes | None) -> Exception:
        others = range(1, self._size) if invitation else ()
        missing = [r for r in others if not self._store.check([_key(invitation or b"", r)])] or [0]
        shown = ", ".join(map(str, missing[:_MOST_RANKS_SHOWN]))
        if len(missing) > _MOST_RANKS_SHOWN:
            shown += f" and {len(missing) - _MOST_RANKS_SHOWN} more"
        error: Exception = dist.DistStoreError(
            f"timed out after {self._timeout.total_seconds():g} s, waiting for "
            f"rank{'s' if len(missing) > 1 else ''} {shown} of {self._size} to make the group"
        )
        return error


def _key(invitation: bytes, name: int | str) -> str:
    return f"{hashlib.sha256(invitation).hexdigest()[:32]}/{name}"
