"""How the ranks of a group find each other in PyTorch's store.

Rank 0 posts its invitation, the others mark it as seen, and rank 0 then says that all are there.
A store can outlive a group, and a restart of the job. So the marks are filed under the invitation's
hash, and a rank that finds its mark already set knows that the invitation is an old one.

The invitation holds the group's secret, and strangers can use the store. So if one launch has
started all ranks, rank 0 posts only the invitation's hash, and the other ranks accept the
invitation only from a private channel. Rank 0 always offers it there, so the group also forms if
only some ranks know that they are of one launch.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from datetime import timedelta

import torch.distributed as dist

from hvdrun.torch_distributed import channels

_HASH_BYTES = 32
_SHORTEST_PAUSE_SECONDS = 0.0005
_LONGEST_PAUSE_SECONDS = 0.05
_MOST_RANKS_SHOWN = 16


class Meeting:
    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta, is_one_launch: bool
    ) -> None:
        # The runtime signs the invitation with a secret that the user gives, and mixes that into
        # the group's secret. Then the store is harmless, and ranks may come from anywhere.
        has_users_secret = os.getenv("HVDRUN_SECRET") or os.getenv("HVDRUN_SECRET_FILE")
        self._uses_store = bool(has_users_secret) or not is_one_launch
        self._store = dist.PrefixStore(f"hvdrun/{size}", store)
        self._rank = rank
        self._size = size
        self._timeout = timeout

    def meet(self, invitation: bytes) -> bytes:
        """Waits for all ranks, and gives each the invitation that rank 0 has passed."""
        return self._invite(invitation) if self._rank == 0 else self._await_invitation()

    def _invite(self, invitation: bytes) -> bytes:
        post = hashlib.sha256(invitation).digest() + (invitation if self._uses_store else b"")
        marks = [_key(post, rank) for rank in range(1, self._size)]
        with channels.offer(self._private_name(post), invitation, len(marks)) as answer:
            self._store.set("invitation", post)
            for _ in self._polls():
                answer()
                if self._store.check(marks):
                    self._store.set(_key(post, "all"), "")
                    return invitation
        raise self._timeout_error(post)

    def _await_invitation(self) -> bytes:
        latest, invitation, is_new = b"", b"", False
        for _ in self._polls():
            if not latest and not self._store.check(["invitation"]):
                continue
            if (post := bytes(self._store.get("invitation"))) != latest:
                # Rank 0 ends its offer once all marks are set, so the mark comes second.
                latest, invitation = post, self._invitation_for(post)
                is_new = self._store.add(_key(post, self._rank), 1) == 1
            if is_new and self._store.check([_key(latest, "all")]):
                if not invitation:
                    raise self._refusal()
                return invitation
        raise self._timeout_error(latest if is_new else None)

    def _invitation_for(self, post: bytes) -> bytes:
        if self._uses_store and post[_HASH_BYTES:]:
            return post[_HASH_BYTES:]
        return channels.fetch(self._private_name(post), self._timeout.total_seconds())

    def _private_name(self, post: bytes) -> str:
        """With the store's port in it, a post copied from another job of the user leads nowhere."""
        store = self._store
        while isinstance(store, dist.PrefixStore):
            store = store.underlying_store
        port = store.port if isinstance(store, dist.TCPStore) else 0
        return f"{port}-{post[:_HASH_BYTES].hex()}"

    def _refusal(self) -> Exception:
        error: Exception = dist.DistBackendError(
            f"rank {self._rank} could not get the group's secret from rank 0: one of them seems to "
            "have been started with all ranks of the world, and the other is not of that launch\n"
            "  If both are yours, give all ranks the same HVDRUN_SECRET or HVDRUN_SECRET_FILE."
        )
        return error

    def _polls(self) -> Iterator[None]:
        deadline = time.monotonic() + self._timeout.total_seconds()
        pause = _SHORTEST_PAUSE_SECONDS
        yield
        while time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(1.25 * pause, _LONGEST_PAUSE_SECONDS)
            yield

    def _timeout_error(self, post: bytes | None) -> Exception:
        others = range(1, self._size) if post else ()
        missing = [r for r in others if not self._store.check([_key(post or b"", r)])] or [0]
        shown = ", ".join(map(str, missing[:_MOST_RANKS_SHOWN]))
        if len(missing) > _MOST_RANKS_SHOWN:
            shown += f" and {len(missing) - _MOST_RANKS_SHOWN} more"
        error: Exception = dist.DistStoreError(
            f"timed out after {self._timeout.total_seconds():g} s, waiting for "
            f"rank{'s' if len(missing) > 1 else ''} {shown} of {self._size} to make the group"
        )
        return error


def _key(post: bytes, name: int | str) -> str:
    return f"{post[:_HASH_BYTES].hex()}/{name}"
