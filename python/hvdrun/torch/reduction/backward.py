"""The autograd hooks, which send each gradient as it appears and wait for all as the pass ends."""

import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch.utils.hooks import RemovableHandle, unserializable_hook

from hvdrun.torch.compiling import eager, in_compiled_autograd
from hvdrun.torch.reduction import placeholders
from hvdrun.torch.reduction.parameter import TrackedParameter

if TYPE_CHECKING:
    from hvdrun.torch.reduction.replica import Replica


class _Pass:
    """A call of backward(), with any that it makes itself for activation checkpointing."""

    def __init__(self) -> None:
        #: For each parameter that autograd has come to, whether it has added to the gradient.
        self.added: dict[TrackedParameter, bool] = {}
        self.replicas: dict[Replica, None] = {}
        self._versions: dict[TrackedParameter, int] = {}

        def end() -> None:
            with _lock:
                if _open is self:
                    _close()

        torch.autograd.Variable._execution_engine.queue_callback(end)
        self._end = weakref.ref(end)

    def has_failed(self) -> bool:
        """A pass that raises drops its callbacks without calling them."""
        return self._end() is None

    def note_sent(self, tracked: TrackedParameter) -> None:
        self._versions[tracked] = tracked.parameter.grad._version

    def was_cleared(self) -> bool:
        """Whether the script has cleared gradients that are on their way."""
        return any(
            tracked.parameter.grad is None or tracked.parameter.grad._version != version
            for tracked, version in self._versions.items()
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
    """They stay for as long as `tracked` lives, and work once the parameter is made or unfrozen."""
    parameter, reference = tracked.parameter, weakref.ref(tracked)
    with torch._C.DisableTorchFunctionSubclass():  # A lazy parameter refuses nearly all calls.
        is_inexact = parameter.is_floating_point() or parameter.is_complex()
        if not is_inexact or not parameter.is_leaf or parameter.is_inference():
            return
        requires_grad, parameter.requires_grad = parameter.requires_grad, True
        handles = [
            parameter.register_hook(_hook(_before_adding, reference)),
            parameter.register_post_accumulate_grad_hook(_hook(_after_adding, reference)),
        ]
        parameter.requires_grad = requires_grad
    weakref.finalize(tracked, _remove, handles).atexit = False


def _remove(handles: list[RemovableHandle]) -> None:
    for handle in handles:
        handle.remove()


def _hook(
    action: Callable[[TrackedParameter], None], reference: weakref.ref[TrackedParameter]
) -> Callable[[torch.Tensor], None]:
    def hook(_: torch.Tensor) -> None:
        _call(action, reference)

    unserializable_hook(hook)
    return hook


@eager
def _call(
    action: Callable[[TrackedParameter], None], reference: weakref.ref[TrackedParameter]
) -> None:
    if (tracked := reference()) is not None:
        with _lock:
            action(tracked)
            # Compiled autograd never says that a pass has ended, so each gradient is one by itself.
            if action is _after_adding and _open is not None and in_compiled_autograd():
                _close()


def _before_adding(tracked: TrackedParameter) -> None:
    """Also runs for torch.autograd.grad(), which then adds nothing."""
    global _open
    replica = tracked.owner()
    if replica is None or not replica.reduces_gradients():
        return
    if _open is not None and _open.has_failed():
        _close()
    if _open is None:
        placeholders.drop()
        _open = _Pass()
    if tracked.is_local and tracked.parameter.grad is None and replica not in _open.replicas:
        replica.passes = 0  # The script has cleared the gradients through the model.
    tracked.make_room(replica)
    _open.added[tracked] = False


def _after_adding(tracked: TrackedParameter) -> None:
    replica = tracked.owner()
    if replica is None or _open is None or tracked not in _open.added:
        return
    if tracked.parameter.grad is None:
        return
    _open.added[tracked] = tracked.is_local = True
    if replica not in _open.replicas:
        _open.replicas[replica] = None
        replica.passes += 1
    if tracked.base is not None:
        # A reduced gradient cannot stay aside until a later pass, since the script may clear it.
        replica.passes = max(replica.passes, replica.settings.passes_per_step)
    if not replica.is_due():
        return
    group = replica.parameters.groups[tracked]
    if all(_is_ready(member, _open) for member in group):
        for member in replica.send(group):
            _open.note_sent(member)


def _is_ready(tracked: TrackedParameter, current: _Pass) -> bool:
    if not current.added.get(tracked):
        return not tracked.parameter.requires_grad
    # Another hook may be about to change the gradient, so it is sent at the end of the pass.
    return len(tracked.parameter._post_accumulate_grad_hooks) == 1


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
