"""The autograd hooks, which send gradients as they appear and wait for all as the pass ends."""

import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch.utils.hooks import RemovableHandle, unserializable_hook

from hvdrun.torch import devices
from hvdrun.torch.compiling import eager, in_compiled_autograd
from hvdrun.torch.reduction import aliasing, local_gradient, overlap, placeholders
from hvdrun.torch.reduction.buckets import Bucket
from hvdrun.torch.reduction.parameter import TrackedParameter, now

if TYPE_CHECKING:
    from hvdrun.torch.reduction.replica import Replica

# CPU gradients outside buckets are sent in bursts, or they would keep waking the runtime's threads.
# A burst is sent once it has this many bytes, or once this much time has passed since the last one.
_BURST_BYTES = 4 << 20
_BURST_SECONDS = 0.004

_Action = Callable[[TrackedParameter, torch.Tensor], torch.Tensor | None]


class _Pass:
    """A call of backward(), with any that it makes itself for activation checkpointing."""

    def __init__(self) -> None:
        #: For each parameter that autograd has come to, whether it has added to the gradient.
        self.added: dict[TrackedParameter, bool] = {}
        #: The replicas that have received a gradient, each with its buckets by parameter key.
        self.replicas: dict[Replica, dict[str, Bucket]] = {}
        #: The versions of the gradients that are ready to be sent, as autograd left them.
        self.versions: dict[TrackedParameter, int] = {}
        self.overlaps_on_cpu = overlap.helps()
        #: The gradients that wait for the rest of their bucket.
        self._filling: dict[Bucket, dict[TrackedParameter, None]] = {}
        self._burst: list[tuple[Replica, list[TrackedParameter]]] = []
        self._burst_bytes, self._burst_due = 0, 0.0

        def end() -> None:
            _end(self)

        #: Compiled autograd never says that a pass has ended, so there each gradient is one pass.
        self.is_compiled = in_compiled_autograd()
        if not self.is_compiled:
            torch.autograd.Variable._execution_engine.queue_callback(end)
        self._end = weakref.ref(end)

    def has_failed(self) -> bool:
        """A pass that raises drops its callbacks without calling them."""
        return self._end() is None

    def send_soon(self, replica: "Replica", group: list[TrackedParameter]) -> None:
        self._burst.append((replica, group))
        for tracked in group:
            self._burst_bytes += tracked.parameter.numel() * tracked.parameter.element_size()
        may_wait = group[0].parameter.is_cpu and time.monotonic() < self._burst_due
        if self._burst_bytes >= _BURST_BYTES or not may_wait:
            self.send_burst()

    def send_burst(self) -> None:
        burst, self._burst, self._burst_bytes = self._burst, [], 0
        for replica, group in burst:
            replica.send(group)
        self._burst_due = time.monotonic() + _BURST_SECONDS

    def fill(self, replica: "Replica", bucket: Bucket, tracked: TrackedParameter) -> None:
        """Sends the bucket if this is the last gradient that it lacked."""
        members = self._filling.setdefault(bucket, {})
        members[tracked] = None
        if len(members) == len(bucket.keys) and all(_is_ready(each, self) for each in members):
            replica.send(list(self._filling.pop(bucket)), bucket)

    def was_cleared(self) -> bool:
        """Whether the script has cleared gradients that were ready to be sent."""
        return any(
            tracked.parameter.grad is None or tracked.parameter.grad._version != version
            for tracked, version in self.versions.items()
        )


_open: _Pass | None = None
_lock = threading.RLock()  # Autograd has a thread for each GPU.


def is_running() -> bool:
    return _open is not None and not _open.has_failed()


def finish() -> None:
    """Ends a pass that has failed, or one whose hook is calling the optimizer."""
    with _lock:
        if _open is None:
            return
        if is_running():
            # The script's hook may have been registered before ours, and so runs first.
            for tracked, added in list(_open.added.items()):
                if not added and tracked.parameter.grad is not None:
                    _after_adding(tracked)
        _close()


def abandon() -> None:
    global _open
    _open = None


def add_hooks(tracked: TrackedParameter) -> None:
    """The hooks last as long as `tracked`, and fire once the parameter is built or unfrozen."""
    parameter, reference = tracked.parameter, weakref.ref(tracked)
    with torch._C.DisableTorchFunctionSubclass():  # A lazy parameter refuses nearly all calls.
        is_inexact = parameter.is_floating_point() or parameter.is_complex()
        if not is_inexact or not parameter.is_leaf or parameter.is_inference():
            return
        requires_grad, parameter.requires_grad = parameter.requires_grad, True
        handles = [
            parameter.register_hook(_hook(_before_adding, reference)),
            parameter.register_post_accumulate_grad_hook(_hook(_on_added, reference)),
        ]
        parameter.requires_grad = requires_grad
        tracked.hooks = parameter._backward_hooks
    weakref.finalize(tracked, _remove, handles).atexit = False


def renew_hooks(tracked: TrackedParameter) -> None:
    """A parameter that was swapped for another still lists its hooks, but no longer runs them."""
    parameter = tracked.parameter
    with torch._C.DisableTorchFunctionSubclass():
        if tracked.hooks is not None and parameter.requires_grad:
            parameter._backward_hooks = tracked.hooks
            parameter._post_accumulate_grad_hooks = parameter._post_accumulate_grad_hooks


def _remove(handles: list[RemovableHandle]) -> None:
    for handle in handles:
        handle.remove()


def _hook(
    action: _Action, reference: weakref.ref[TrackedParameter]
) -> Callable[[torch.Tensor], torch.Tensor | None]:
    def hook(tensor: torch.Tensor) -> torch.Tensor | None:
        return _call(action, reference, tensor)

    unserializable_hook(hook)
    return hook


@eager
def _call(
    action: _Action, reference: weakref.ref[TrackedParameter], tensor: torch.Tensor
) -> torch.Tensor | None:
    if (tracked := reference()) is None:
        return None
    with _lock:
        return action(tracked, tensor)


@eager
def _end(ended: _Pass) -> None:
    with _lock:
        if _open is ended:
            _close()


def _before_adding(tracked: TrackedParameter, grad: torch.Tensor | None) -> torch.Tensor | None:
    """Returns the gradient to add. Also runs for torch.autograd.grad(), which then adds nothing."""
    global _open
    replica = tracked.owner()
    if replica is None or not replica.reduces_gradients():
        return None
    if _open is not None and _open.has_failed():
        _close()
    if _open is None:
        placeholders.drop()
        _open = _Pass()
    if tracked in _open.added:  # A nested pass has come to it again.
        _open.send_burst()
    if tracked.is_local and tracked.parameter.grad is None and replica not in _open.replicas:
        replica.passes = 0  # The script has cleared the gradients through the model.
    tracked.make_room(replica)
    _open.added[tracked] = False
    if grad is None:
        return None
    if tracked.parameter.grad is None:
        grad = aliasing.unshared(grad)
    tracked.computed = weakref.ref(grad)
    return grad


def _on_added(tracked: TrackedParameter, _: torch.Tensor) -> None:
    _after_adding(tracked)
    if _open is not None and _open.is_compiled:
        _close()


def _after_adding(tracked: TrackedParameter) -> None:
    replica, parameter = tracked.owner(), tracked.parameter
    if replica is None or _open is None or tracked not in _open.added:
        return
    if (grad := parameter.grad) is None:
        return
    _open.added[tracked] = tracked.is_local = True
    tracked.computed, tracked.stream = None, devices.stream_of(parameter)
    if replica not in _open.replicas:
        _open.replicas[replica] = replica.buckets_by_key()
        replica.passes, replica.passed_at = replica.passes + 1, now()
    if tracked.base is not None:
        # A reduced gradient cannot stay aside until a later pass, since the script may clear it.
        replica.passes = max(replica.passes, replica.settings.passes_per_step)
    if not replica.is_due() or has_other_hooks(tracked):
        return
    local_gradient.unwatch(grad)
    _open.versions[tracked] = grad._version
    if (bucket := _open.replicas[replica].get(tracked.key)) is not None:
        if _open.overlaps_on_cpu or not parameter.is_cpu:
            _open.fill(replica, bucket, tracked)
        return
    group = replica.parameters.groups[tracked]
    if all(_is_ready(member, _open) for member in group):
        _open.send_soon(replica, group)


def _is_ready(tracked: TrackedParameter, current: _Pass) -> bool:
    if not current.added.get(tracked):
        return not tracked.parameter.requires_grad
    # Another hook may be about to change the gradient, so it is sent at the end of the pass.
    return not has_other_hooks(tracked)


def has_other_hooks(tracked: TrackedParameter) -> bool:
    return len(tracked.parameter._post_accumulate_grad_hooks or ()) > 1


def _close() -> None:
    global _open
    current, _open = _open, None
    assert current is not None
    was_cleared = current.has_failed() and current.was_cleared()
    exchanges = {}
    for replica in current.replicas:
        if replica.is_due():
            exchange = replica.send_local()
            exchanges[exchange.ranks] = exchange
        else:
            replica.watch_local()
    for tracked in current.added:
        if tracked.base is not None and not tracked.sent:
            tracked.put_back()
    for ranks in sorted(exchanges):
        exchanges[ranks].end_pass()
    if was_cleared:
        for tracked in current.added:
            tracked.drop_gradient()
