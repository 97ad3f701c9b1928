"""The loop that takes a training function through changes of ranks."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from hvdrun import _core
from hvdrun.common import basics, final_drift, job, process_sets, rounds
from hvdrun.common.elastic.state import State, any_rank
from hvdrun.common.exceptions import HorovodInternalError, HostsUpdatedInterrupt

Result = TypeVar("Result")

_settlers: list[Callable[[], None]] = []
_forgetters: list[Callable[[], None]] = []


def settle_with(function: Callable[[], None]) -> None:
    """For a framework that computes in the background: `function` waits for that work."""
    _settlers.append(function)


def forget_with(function: Callable[[], None]) -> None:
    """For what a binding keeps outside the state, and a new worker lacks: `function` drops it."""
    _forgetters.append(function)


def run(func: Callable[..., Result]) -> Callable[..., Result]:
    """Decorates `func(state, ...)`, which is called again after every change of ranks.

    The state is then that of the last commit if a rank was lost, and else the current one. The call
    returns once `func` has returned on all ranks. In a job that is not elastic, a loss is an error.
    """

    @functools.wraps(func)
    def wrapper(state: State, *args: Any, **kwargs: Any) -> Result:
        if not isinstance(state, State):
            raise TypeError(
                f"the first argument of an elastic function is its state, such as "
                f"hvd.elastic.TorchState(model, optimizer), not a {type(state).__name__}"
            )
        basics.rank()  # It raises if init() has not been called.
        state.save()
        needs_sync, was_reset = True, False
        while True:
            try:
                if was_reset:
                    state.on_reset()
                _share(state, needs_sync)
                result = func(state, *args, **kwargs)
                _settle()
                _core.elastic_finish()
                return result
            except HostsUpdatedInterrupt as interrupt:
                needs_sync, failed = not interrupt.skip_sync, False
            except Exception as error:
                if not _calls_for_reset(error):
                    raise
                if basics.is_initialized():
                    rounds.report(rounds.MET_ERROR, str(error) or type(error).__name__)
                needs_sync = failed = True
            _reset(state, failed)
            was_reset = True

    return wrapper


def _share(state: State, needs_sync: bool) -> None:
    """One rank's need is everyone's. The launcher has made rank 0 one that holds the state."""
    if any_rank(needs_sync, "elastic.sync"):
        state.sync()
    state.save()
    rounds.report(rounds.HOLDS_STATE)
    # So that the function cannot fail on one rank while that has the only copy.
    any_rank(False, "elastic.synced")


def _calls_for_reset(error: Exception) -> bool:
    # TensorFlow and XLA pass our errors on in exceptions of their own.
    return rounds.is_elastic() and (isinstance(error, HorovodInternalError) or job.call_aborted())


def _settle() -> None:
    for settle in _settlers:
        settle()


def _reset(state: State, failed: bool) -> None:
    sets = process_sets.given_at_init()
    if not failed:
        _settle()
    # First, since until then operations may be writing to the state's memory.
    basics.leave(at_exit=False)
    if failed:
        _settle()
        state.restore()
    final_drift.drop_all()
    for forget in _forgetters:
        forget()
    basics.init(process_sets=sets)
