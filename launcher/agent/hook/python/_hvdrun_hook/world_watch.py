"""Follows the worlds of torch.distributed, so that the launcher can compare their collectives.

A world lasts from init_process_group until its default group is destroyed or the process exits.
PyTorch then forgets its groups and uses their names again, so the hook has to see both moments.
"""

from __future__ import annotations

import atexit
import os
import sys

from .imports import load_own, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from .world import World

# Gloo has no recorder before this version, and NCCL's may number a batch of sends as a collective.
_OLDEST_PYTORCH = (2, 8)

_world: World | None = None
_has_captured_graph = False


def install() -> None:
    disabled = os.environ.get("HOROVOD_STALL_CHECK_DISABLE", "").strip().lower()
    # The ranks of an elastic job change their numbers.
    if disabled in ("1", "true", "yes", "on") or "HVDRUN_WORKER_ID" in os.environ:
        return
    when_imported("torch.distributed.distributed_c10d", _quietly(_follow))
    # Registered first, it runs after the program's own exit handlers.
    atexit.register(_quietly(_at_exit))
    os.register_at_fork(after_in_child=_in_forked_child)


def report_if_due(thorough: bool) -> None:
    """For the hook's thread, after it has answered the agent."""
    world = _world
    if world:
        world.report_if_due(thorough, _has_captured_graph)


def _quietly(action: Callable[..., None]) -> Callable[..., None]:
    def call(*args: Any, **kwargs: Any) -> None:
        try:
            action(*args, **kwargs)
        except Exception:
            pass

    return call


def _precede(owner: Any, name: str, action: Callable[..., None]) -> None:
    """From now on `action` runs before that function, with the same arguments."""
    plain, action = getattr(owner, name), _quietly(action)

    def preceded(*args: Any, **kwargs: Any) -> Any:
        action(*args, **kwargs)
        return plain(*args, **kwargs)

    setattr(owner, name, sys.modules["functools"].wraps(plain)(preceded))


def _follow(c10d: ModuleType) -> None:
    version = sys.modules["torch.version"].__version__
    if tuple(int(part) for part in version.split(".")[:2]) < _OLDEST_PYTORCH:
        return
    for name in ("torch.cuda.graphs", "torch.accelerator.graphs"):
        when_imported(name, _quietly(_follow_graphs))
    _precede(c10d, "destroy_process_group", _before_destroy)
    _precede(c10d, "_update_default_pg", _change_world)


def _follow_graphs(graphs: Any) -> None:
    _precede(getattr(graphs, "CUDAGraph", None) or graphs.Graph, "capture_begin", _before_capture)


def _before_capture(*_: Any, **__: Any) -> None:
    global _has_captured_graph
    _has_captured_graph = True


def _before_destroy(*_: Any, **__: Any) -> None:
    if _world:
        _world.note_groups()


def _in_forked_child() -> None:
    if _world:
        _world.mute()


def _change_world(default_group: Any) -> None:
    global _world
    ended, _world = _world, None
    if ended:
        ended.end(_has_captured_graph)
    if default_group is not None:
        load_own("wire", "groups", "group_calls", "rendezvous", "world")
        from . import world

        _world = world.World(default_group)


def _at_exit() -> None:
    # After an uncaught exception the job fails anyway, and should do so soon.
    if not hasattr(sys, "last_value"):
        _change_world(None)
