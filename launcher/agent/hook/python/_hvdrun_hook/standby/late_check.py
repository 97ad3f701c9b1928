"""Checks that the script sets the variables that its standby assumed when it imported a package.

The standby goes by the last attempt, but a script may act differently once it has a checkpoint.
"""

from __future__ import annotations

import os

from .own_process import OwnProcess, flush_streams, has_network_socket, say
from .record import Import, Recorder
from .variables import Changes, Reads, apply, changes_between

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _frozen_importlib import ModuleSpec


class Assumptions:
    """What the imports of one standby have in common."""

    def __init__(self, process: OwnProcess, per_attempt: set[str]) -> None:
        self.process = process
        #: No import has read these, or the standby would have left it out.
        self.per_attempt = per_attempt
        self.preloaded: list[Preloaded] = []

    def set_by_an_import(self, name: str, value: str | None) -> bool:
        return any((name, value) in each.own_changes.items() for each in self.preloaded)


class Preloaded:
    """An import that the standby has done ahead of the script."""

    def __init__(
        self,
        entry: Import,
        assumptions: Assumptions,
        environment: dict[str, str],
        reads: Reads,
        specs: list[ModuleSpec],
    ) -> None:
        self.entry = entry
        #: What the import itself did to the environment.
        self.own_changes: Changes = changes_between(environment, dict(os.environ))
        self._package = entry.name.partition(".")[0]
        self._assumptions = assumptions
        self._environment = environment
        self._reads = reads
        self._specs = [spec for spec in specs if spec.name.partition(".")[0] == self._package]
        self._recorder: Recorder | None = None
        self._is_due = False

    def hand_over(self, recorder: Recorder | None) -> None:
        """Passes the import on to the next standby, and waits for the script to reach it."""
        self._recorder = recorder
        if recorder:
            recorder.add_import(self.entry)
        # Python 3.10 would show us importlib.import_module too late, or never.
        self._is_due = self.entry.is_statement
        for spec in self._specs if self._is_due else ():
            vars(spec)["_initializing"] = self

    def __bool__(self) -> bool:
        """An import statement that finds its module loaded asks whether that is `_initializing`."""
        for each in self._assumptions.preloaded:
            if each._is_due and each._package == self._package:
                each._check()
            if each is self:
                break
        return False

    def _check(self) -> None:
        self._is_due = False
        for spec in self._specs:
            vars(spec)["_initializing"] = False
        if os.getpid() != self._assumptions.process.pid:
            return
        for name, value in changes_between(self._environment, dict(os.environ)).items():
            is_expected = self._assumptions.set_by_an_import(name, value) or (
                name in self._assumptions.per_attempt and name not in self._environment
            )
            if not is_expected and self._reads.may_include(name):
                self._give_up(name)
        apply(self.own_changes)

    def _give_up(self, variable: str) -> None:
        fault = (
            f"the script has set {variable} otherwise than in the last attempt, "
            f"and its standby has already imported {self.entry.name} with the old value"
        )
        flush_streams()
        if self._recorder:
            self._recorder.void()
        if has_network_socket():
            say(f"{fault}; the rank has met its peers, so it cannot start again by itself")
            os._exit(1)
        say(f"{fault}; the rank starts again without it")
        self._assumptions.process.start_again()
