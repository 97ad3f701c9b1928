"""How the hook reads NCCL's recorder. A made-up recorder stands in for the GPU's."""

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


@pytest.mark.parametrize(
    ("operation", "inputs", "outputs", "is_compared"),
    [
        ("all_reduce", [[3]], [[3]], True),
        ("all_gather", [[3]], [[3], [3]], True),
        ("all_gather", [[3]], [[2, 3]], True),
        ("all_gather", [[3]], [[3], [4]], False),
        ("reduce_scatter", [[3], [3]], [[3]], True),
        ("reduce_scatter", [[3], [4]], [[3]], False),
        ("gather", [[3]], [], False),
        ("scatter", [], [[3]], False),
        ("_broadcast_oop", [[3]], [[3]], False),
        ("all_reduce_barrier", [[1]], [[1]], False),
        ("coalesced", [], [], False),
    ],
)
def test_only_sizes_that_nccl_needs_to_agree_are_sent(
    groups, operation, inputs, outputs, is_compared
):
    entry = {"profiling_name": f"nccl:{operation}", "collective_seq_id": 1, "retired": True}
    for side, sizes in (("input", inputs), ("output", outputs)):
        entry |= {f"{side}_sizes": sizes, f"{side}_dtypes": ["Float"] * len(sizes)}
    calls = importlib.import_module("_hvdrun_hook.group_calls").GroupCalls("nccl")
    assert (b"Float" in calls.encode([entry], True)) == is_compared
