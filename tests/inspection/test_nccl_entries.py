"""When the hook reads NCCL's recorder. A made-up recorder stands in for the GPU's."""

import importlib
import sys
import types

import pytest

from tests.support.jobs import ROOT


@pytest.fixture
def groups(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "launcher/agent/hook/python")
    monkeypatch.setitem(sys.modules, "torch", types.ModuleType("torch"))
    return importlib.import_module("_hvdrun_hook.groups")


def test_cuda_events_are_queried_only_when_an_operation_is_stuck(groups, monkeypatch):
    def reads_entries(now, enqueued, completed, thorough=True):
        counts = {"last_enqueued_collective": enqueued, "last_completed_collective": completed}
        asked = []
        recorder._dump = lambda entries, _: asked.append(entries) or {"pg_status": {"0": counts}}
        monkeypatch.setattr(groups, "time", types.SimpleNamespace(monotonic=lambda: now))
        recorder.read(thorough)
        return any(asked)

    recorder = groups._Recorder("nccl")
    assert not reads_entries(0, 5, 4)
    assert not reads_entries(10, 9, 8)
    assert not reads_entries(10.1, 9, 8)
    assert not reads_entries(11, 9, 8, thorough=False)
    assert reads_entries(12, 9, 8)
    assert reads_entries(12.1, 9, 9)
