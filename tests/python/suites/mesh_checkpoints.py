"""A mesh's checkpoints: their versions, and what a save that fails leaves behind."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import stat
from pathlib import Path
from unittest import mock

import hvdrun.numpy as hvd
import numpy as np
import pytest

from tests.python.suites import stored_checkpoint
from tests.python.suites.mesh import meshes

WHOLE = np.arange(36.0).reshape(12, 3)
LAYOUTS = {"weights": ["x"], "version": []}


def new_folder(name):
    return Path(os.environ["SUITE_FOLDER"], "checkpoints", name)


def variables(mesh, step):
    return {k: mesh.variable(mesh.shard(WHOLE + step, v), v) for k, v in LAYOUTS.items()}


def saved_step(mesh, folder):
    """Fails unless every shard of every variable is of one step."""
    loaded = variables(mesh, np.nan)
    mesh.load(folder, loaded)
    (step,) = np.unique([mesh.gather(v.value, v.layout) - WHOLE for v in loaded.values()])
    return step


def on_rank_0(function):
    hvd.barrier()
    if hvd.rank() == 0:
        function()
    hvd.barrier()


@contextlib.contextmanager
def before_each_change(listener):
    """Calls `listener(kind, path)` before each flush, replacement and deletion."""
    fsync, replace, unlink = os.fsync, Path.replace, Path.unlink

    def flushing(descriptor):
        kind = "flush folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "flush file"
        listener(kind, Path(os.readlink(f"/proc/self/fd/{descriptor}")))
        fsync(descriptor)

    with (
        mock.patch("os.fsync", flushing),
        mock.patch.object(Path, "replace", lambda p, to: listener("replace", p) or replace(p, to)),
        mock.patch.object(Path, "unlink", lambda p, **k: listener("delete", p) or unlink(p, **k)),
    ):
        yield


def case_a_checkpoint_of_version_1_loads_on_any_mesh():
    for mesh in meshes(hvd):
        for layout in [], ["x"], ["y"]:
            stored = {k: (v, layout[: v.ndim]) for k, (v, _) in stored_checkpoint.VARIABLES.items()}
            loaded = {
                name: mesh.variable(mesh.shard(np.zeros_like(whole), own), own)
                for name, (whole, own) in stored.items()
            }
            mesh.load(stored_checkpoint.FOLDER, loaded)
            for name, (whole, own) in stored.items():
                np.testing.assert_array_equal(
                    loaded[name].value, mesh.shard(whole, own), strict=True
                )


def case_a_save_replaces_version_1_with_version_2():
    mesh, folder = hvd.Mesh({"x": hvd.size()}), new_folder("upgraded")
    on_rank_0(lambda: shutil.copytree(stored_checkpoint.FOLDER, folder))
    mesh.save(folder, variables(mesh, 1))
    index = json.loads((folder / "index.json").read_text())
    assert index["version"] == 2 and index["variables"].keys() == LAYOUTS.keys()
    assert saved_step(mesh, folder) == 1 and len(list(folder.iterdir())) == hvd.size() + 2


def case_an_index_that_cannot_be_read_is_refused():
    mesh, folder = hvd.Mesh({"x": hvd.size()}), new_folder("unreadable")
    mesh.save(folder, variables(mesh, 1))
    text = (folder / "index.json").read_text()
    for changed, message in [
        (text.replace('"version": 2', '"version": 3'), "has version 3.*upgrade hvdrun"),
        (text[:40], "is damaged"),
        ('{"version": 2}', "not the index of a checkpoint"),
        ("[]", "not the index of a checkpoint"),
    ]:
        on_rank_0(lambda changed=changed: (folder / "index.json").write_text(changed))
        with pytest.raises(ValueError, match=message):
            saved_step(mesh, folder)


def case_all_is_on_disk_before_the_index_is_replaced_and_that_before_any_deletion():
    mesh, folder = hvd.Mesh({"x": hvd.size()}), new_folder("ordered/deep").resolve()
    log = folder.parents[2] / "changes.log"

    def record(kind, path):
        with log.open("a") as file:
            file.write(json.dumps([kind, str(path), hvd.rank()]) + "\n")

    with before_each_change(record):
        mesh.save(folder, variables(mesh, 1))
        first = len(log.read_text().splitlines())
        hvd.barrier()
        mesh.save(folder, variables(mesh, 2))
    changes = [json.loads(line) for line in log.read_text().splitlines()]
    flushed = {path for kind, path, _ in changes[:first] if kind == "flush folder"}
    assert flushed >= {str(folder), str(folder.parent), str(folder.parents[1])}

    changes = changes[first:]
    swap = [kind for kind, _, _ in changes].index("replace")
    before, after = changes[:swap], [kind for kind, _, _ in changes[swap + 1 :]]
    named = {changes[swap][1], *map(str, folder.glob("*.npy"))}
    assert {path for kind, path, _ in before if kind == "flush file"} == named
    for rank in range(hvd.size()):
        assert [each for each in before if each[2] == rank][-1] == [
            "flush folder",
            str(folder),
            rank,
        ]
    assert all(kind != "delete" for kind, _, _ in before)
    assert after == ["flush folder"] + ["delete"] * (hvd.size() + 1)


def case_a_failure_at_any_point_leaves_one_checkpoint_whole():
    mesh, folder = hvd.Mesh({"x": hvd.size()}), new_folder("failing")
    for failing_rank, outcomes in (0, {1, 2}), (hvd.size() - 1, {1}):
        seen = set()
        for point in itertools.count():
            mesh.save(folder, variables(mesh, 1))
            assert len(list(folder.iterdir())) == hvd.size() + 2
            hvd.barrier()
            calls = itertools.count(0 if hvd.rank() == failing_rank else point + 1)

            def fail(kind, path, calls=calls, point=point):
                if next(calls) == point:
                    raise OSError(errno.ENOSPC, "No space left on device")

            try:
                with before_each_change(fail):
                    mesh.save(folder, variables(mesh, 2))
            except OSError as error:
                assert f"on rank {failing_rank}: " in str(error)
                seen.add(saved_step(mesh, folder))
            else:
                break
        assert seen >= outcomes and saved_step(mesh, folder) == 2


def case_variables_that_would_not_load_replace_nothing():
    mesh, folder = hvd.Mesh({"x": hvd.size()}), new_folder("inconsistent")
    mesh.save(folder, variables(mesh, 1))
    own = mesh.shard(WHOLE, ["x"])
    reshaped = mesh.variable(own, ["x"])
    reshaped.value = own[:, :2]
    for unlike, message in [
        ({}, "every rank must save it"),
        ({"weights": mesh.variable(own.astype("float32"), ["x"])}, "has type float32 on rank 1"),
        ({"weights": mesh.variable(own[:, :2], ["x"])}, "has shape"),
        ({"weights": reshaped}, "should have"),
    ]:
        with pytest.raises(ValueError, match=message):
            mesh.save(folder, unlike if hvd.rank() == 1 else variables(mesh, 2))
        assert saved_step(mesh, folder) == 1 and len(list(folder.iterdir())) == hvd.size() + 2
