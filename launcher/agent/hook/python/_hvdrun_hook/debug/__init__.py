"""Sends pdb's prompt to the launcher's terminal. launcher/debug/messages.h has the other end.

debugger    the subclass of Pdb
session     its input and output, through the agent

Python's own `breakpoint()` reads PYTHONBREAKPOINT, and by default calls `pdb.set_trace`. So only
that function and `pdb.post_mortem` are replaced, once something imports pdb.
"""

from __future__ import annotations

import os
import sys

from ..imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


def install() -> None:
    if os.environ.get("PYTHONBREAKPOINT") == "0":
        return  # The job must not wait for anyone, not even in pdb.post_mortem().
    when_imported("pdb", _redirect)


def _redirect(pdb: ModuleType) -> None:
    # Another module of this name is the user's own, or a debugger that they have chosen.
    if os.path.dirname(getattr(pdb, "__file__", "")) != os.path.dirname(os.__file__):
        return
    plain_post_mortem = pdb.post_mortem

    def set_trace(*, header: str | None = None, **options: Any) -> None:
        """Stops at the caller, with a prompt in hvdrun's terminal."""
        from .debugger import Debugger

        debugger = Debugger.of_this_thread()
        if debugger.interacting:
            return  # A command at the prompt has run into another breakpoint.
        # It may still be tracing, and would then stop inside its own set_trace.
        sys.settrace(None)
        chosen = debugger if debugger.session.open() else pdb.Pdb()
        if header is not None:
            chosen.message(header)
        # This must come last, or the debugger would stop in the next call.
        chosen.set_trace(sys._getframe(1), **options)

    def post_mortem(t: Any = None) -> None:
        """Examines a traceback or an exception, with a prompt in hvdrun's terminal."""
        from .debugger import Debugger

        traceback = sys.exc_info()[2] if t is None else getattr(t, "__traceback__", t)
        debugger = Debugger.of_this_thread()
        if traceback is None or debugger.interacting or not debugger.session.open():
            plain_post_mortem(t)
        else:
            debugger.examine(traceback)

    vars(pdb).update(set_trace=set_trace, post_mortem=post_mortem)
