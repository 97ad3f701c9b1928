"""Horovod's exception types."""


class HorovodInternalError(RuntimeError):
    """A collective failed: the ranks disagreed, a rank was lost, or the job is not initialised."""


class HostsUpdatedInterrupt(RuntimeError):
    """The hosts of an elastic job changed. `skip_sync`: this rank needs no sync."""

    def __init__(self, skip_sync: bool = False) -> None:
        super().__init__(skip_sync)
        self.skip_sync = skip_sync


class ReplicaDriftError(RuntimeError):
    """Parameters that an optimizer should keep equal on all ranks differ, and keep differing."""
