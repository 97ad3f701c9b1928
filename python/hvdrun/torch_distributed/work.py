"""The handle and the future of an asynchronous call."""

import contextlib
import sys
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import WorkResult

from hvdrun import _core
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.torch_distributed import callbacks, profiling
from hvdrun.torch_distributed.untraced import untraced

#: Brings the results of an operation that has succeeded into the caller's tensors.
Finish = Callable[[_core.Request], None]
#: The value of a future.
Results = Sequence[torch.Tensor] | Sequence[Sequence[torch.Tensor]]

_NO_TIMEOUT = timedelta(0)
_failures_raised = 0


def failure(label: str, cause: object) -> Exception:
    """The error to raise for one of the runtime's, in PyTorch's own type."""
    global _failures_raised
    _failures_raised += 1
    error: Exception = dist.DistBackendError(f"{label} failed: {cause}")
    return error


def is_failing() -> bool:
    """Whether an exception is being handled. sys.exit(0) does not count."""
    error = sys.exc_info()[1]
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None


def _gpus_of(results: Results) -> list[int]:
    lists = ([each] if isinstance(each, torch.Tensor) else each for each in results)
    return sorted({tensor.get_device() for each in lists for tensor in each if tensor.is_cuda})


def _wait_for_current_streams(gpus: Sequence[int]) -> None:
    for gpu in gpus:
        torch.cuda.current_stream(gpu).synchronize()


@untraced
class Work(dist.Work):
    def __init__(
        self,
        request: _core.Request,
        label: str,
        results: Results,
        finish: Finish | None,
        backlog: "Backlog",
    ) -> None:
        super().__init__()
        self._request = request
        self._label = label
        self._results = results
        self._finish = finish
        self._backlog = backlog
        self._lock = threading.RLock()
        self._failures_before = _failures_raised
        self._is_settled = False
        self._error: str | None = None
        self._trigger: torch.futures.Future | None = None
        self._future: torch.futures.Future | None = None
        self._range: torch.futures.Future | None = None
        if finish is not None:
            # `finish` may run on another thread, and so in another stream. Work that the caller's
            # stream has yet to do on the results would then overwrite them.
            _wait_for_current_streams(_gpus_of(results))
        backlog.add(self)
        if finish is not None:  # The results must arrive even if the program never asks.
            callbacks.when_ended(request, self._settle)

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        """If `timeout` passes, the operation goes on and can be waited for again."""
        with contextlib.suppress(HorovodInternalError):  # _outcome raises it.
            if timeout <= _NO_TIMEOUT:
                self._request.wait()
            elif not self._request.wait_at_most(timeout.total_seconds()):
                raise dist.DistBackendError(
                    f"the wait for {self._label} timed out after {timeout.total_seconds():g} s"
                )
        self._outcome()
        if self._future is not None:
            self._complete_future()
            self._future.wait()  # Another thread may be completing it.
        return True

    def is_completed(self) -> bool:
        """Raises a failure that the program has not seen, since it may ask for nothing else."""
        if not self.has_ended():
            return False
        if self in self._backlog:
            self._outcome()
        return True

    def synchronize(self) -> None:
        self.wait()

    def result(self) -> Results:
        self.wait()
        return self._results

    def get_future(self) -> torch.futures.Future:
        with self._lock:
            if self._future is not None:
                return self._future
            # Only a callback that raises gives a future an error that C++ code such as DDP's sees.
            # With `devices`, a stream that waits for the future also waits for the GPU work of the
            # future's callbacks.
            self._trigger = torch.futures.Future(devices=_gpus_of(self._results))
            self._future = future = self._trigger.then(self._outcome)
            self._range = profiling.begin_range(f"hvdrun::{self._label}")
        callbacks.when_ended(self._request, self._complete_future)
        return future

    def get_future_result(self) -> torch.futures.Future:
        """A future of the number of a WorkResult. Reading it does not count as seeing a failure."""
        future = torch.futures.Future()

        def complete() -> None:
            result = WorkResult.SUCCESS if self.has_succeeded() else WorkResult.COMM_ERROR
            future.set_result(int(result))

        callbacks.when_ended(self._request, complete)
        return future

    def wait_for_unseen_failure(self) -> None:
        """Waits, but raises only if the program has been told of no failure since this began.

        One fault fails many calls, and a program that has caught it must be able to clean up.
        """
        with contextlib.suppress(HorovodInternalError):
            self._request.wait()
        self._settle()
        if self._failures_before == _failures_raised:
            self._outcome()
        self._backlog.discard(self)

    def has_ended(self) -> bool:
        return self._request.poll()

    def has_succeeded(self) -> bool:
        if not self.has_ended():
            return False
        self._settle()
        return self._error is None

    def _settle(self) -> None:
        """Call it once the operation has ended."""
        with self._lock:
            if self._is_settled:
                return
            try:
                self._request.wait()
                if self._finish is not None:
                    self._finish(self._request)
                    # A copy into a strided tensor is still in the stream when it returns.
                    _wait_for_current_streams(_gpus_of(self._results))
            except (HorovodInternalError, dist.DistBackendError) as error:
                self._error = str(error)
            self._is_settled, self._finish = True, None

    def _outcome(self, _trigger: object = None) -> Results:
        self._settle()
        self._backlog.discard(self)
        if self._error is not None:
            raise failure(self._label, self._error)
        return self._results

    def _complete_future(self) -> None:
        with self._lock:
            trigger, self._trigger = self._trigger, None
        if trigger is not None:
            if self._range is not None:
                profiling.end_range(self._range)
            trigger.set_result(None)


class Channel(NamedTuple):
    """The fields that decide which messages a send or a receive can match."""

    kind: int
    tag: int
    peer: int | None  # None for any.

    def overlaps(self, other: "Channel") -> bool:
        peers_fit = self.peer == other.peer or None in (self.peer, other.peer)
        return (self.kind, self.tag) == (other.kind, other.tag) and peers_fit


@untraced
class PairWork(Work):
    """A send or a receive. As on Gloo it may be pending for ever, and only a wait times out."""

    def __init__(
        self,
        request: _core.Request,
        label: str,
        results: Results,
        finish: Finish | None,
        backlog: "Backlog",
        channel: Channel,
        timeout: timedelta,
        members: Sequence[int],
    ) -> None:
        self.channel = channel
        self._timeout = timeout
        self._members = members
        super().__init__(request, label, results, finish, backlog)

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        try:
            return super().wait(timeout if timeout > _NO_TIMEOUT else self._timeout)
        finally:
            if self in self._backlog:  # The wait has timed out, or was interrupted.
                self._backlog.given_up.add(self)

    def wait_for_unseen_failure(self) -> None:
        """It does not wait, and only a mismatch counts: a receive may be left open on purpose."""
        if self.has_ended() and not self.has_succeeded() and self._request.is_mismatch():
            super().wait_for_unseen_failure()

    def source_rank(self) -> int:
        self.wait()
        return self._members.index(self._request.value())


class Backlog:
    """The asynchronous calls of a group whose outcome the program has not seen."""

    def __init__(self) -> None:
        self._works: dict[Work, None] = {}  # An ordered set.
        self._size_to_prune_at = 0
        #: Sends and receives whose last wait ended early. They can still match a message.
        self.given_up: set[PairWork] = set()

    def __contains__(self, work: Work) -> bool:
        return work in self._works

    def add(self, work: Work) -> None:
        # A program need not wait for its calls, and their tensors must not pile up then.
        if len(self._works) >= self._size_to_prune_at:
            for each in self.works():
                if each not in self.given_up and each.has_succeeded():
                    self.discard(each)
            self._size_to_prune_at = 2 * len(self._works)
        self._works[work] = None

    def discard(self, work: Work) -> None:
        self._works.pop(work, None)
        self.given_up.discard(work)
        self._size_to_prune_at = min(self._size_to_prune_at, 2 * len(self._works))

    def works(self) -> list[Work]:
        return list(self._works.copy())  # Copying is atomic, and iterating is not.

    def settle(self) -> None:
        """Waits for all, and raises a failure that would otherwise go unnoticed."""
        for work in self.works():
            work.wait_for_unseen_failure()
