"""Mesh operations against the same ones on a whole array, for every way to factor the job."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.python.suites.frameworks import each_framework, sample, samples

WHOLE = np.arange(12 * 12 * 5.0).reshape(12, 12, 5)
LAYOUTS = [["x", "y"], ["y", "x", None], [None, "x"], []]


def meshes(hvd):
    size = hvd.size()
    return [
        hvd.Mesh({"x": x, "y": size // x}) for x in range(1, 5) if size % x == 0 and size <= 4 * x
    ]


def position(mesh):
    return mesh.coordinate("x"), mesh.coordinate("y")


def on_grid(mesh, arrays):
    return np.reshape(arrays, (mesh.size("x"), mesh.size("y"), *arrays[0].shape))


@each_framework
def case_coordinates_are_row_major(fw, hvd):
    for mesh in meshes(hvd):
        x, y = position(mesh)
        ranks = np.arange(hvd.size()).reshape(mesh.size("x"), -1)
        assert ranks[x, y] == mesh.rank == hvd.rank()
        assert mesh.process_set("x").ranks == ranks[:, y].tolist()
        assert mesh.process_set("y").ranks == ranks[x].tolist()
        fw.check(mesh.coordinate_tensor("y"), np.int32(y))
        fw.check(mesh.rank_tensor(), np.int32(hvd.rank()))


@each_framework
def case_allreduce(fw, hvd):
    inputs = samples((7,), "int64")
    own = fw.tensor(inputs[hvd.rank()])
    for mesh in meshes(hvd):
        grid, (x, y) = on_grid(mesh, inputs), position(mesh)
        fw.check(mesh.allreduce(own, "x", op=hvd.Sum), grid.sum(0)[y])
        fw.check(mesh.allreduce(own, ["y"], op=hvd.Max), grid.max(1)[x])
        fw.check(mesh.allreduce(own, ["x", "y"], op=hvd.Sum), grid.sum((0, 1)))
        fw.check(mesh.allreduce(own, []), inputs[hvd.rank()])
    if hvd.size() % 4 == 0:
        cube = hvd.Mesh({"a": 2, "b": hvd.size() // 4, "c": 2})
        mean = np.reshape(inputs, (2, -1, 2, 7)).mean((0, 2))[cube.coordinate("b")]
        fw.check(cube.allreduce(own, ["a", "c"]), mean.astype("int64"))


@each_framework
def case_averages_do_not_overflow(fw, hvd):
    for mesh in meshes(hvd):
        for value in np.float16(40000), np.uint8(200), np.int64(2**63 - 1), np.float32(2.0**127):
            for axes in "x", ["x", "y"]:
                fw.check(mesh.allreduce(fw.tensor(value), axes), value)


@each_framework
def case_shard_and_gather(fw, hvd):
    for mesh in meshes(hvd):
        x, y = position(mesh)
        block = np.split(np.split(WHOLE, mesh.size("x"), 1)[x], mesh.size("y"), 0)[y]
        fw.check(mesh.shard(fw.tensor(WHOLE), ["y", "x"]), block)
        fw.check(mesh.allconcat(fw.tensor(block), "x", -2), np.split(WHOLE, mesh.size("y"))[y])
        for layout in LAYOUTS:
            fw.check(mesh.gather(mesh.shard(fw.tensor(WHOLE), layout), layout), WHOLE)


@each_framework
def case_alltoall_moves_the_split(fw, hvd):
    cube = sample(0, (12, 12, 12), "complex64")
    for mesh in meshes(hvd):
        for before, axis, split, concat, after in [
            (["x", "y"], "y", 2, 1, ["x", None, "y"]),
            (["x", "y"], "x", -1, 0, [None, "y", "x"]),
            ([None, "y", "x"], "x", 0, 2, ["x", "y"]),
        ]:
            moved = mesh.alltoall(fw.tensor(mesh.shard(cube, before)), axis, split, concat)
            fw.check(moved, mesh.shard(cube, after))


@each_framework
def case_shift(fw, hvd):
    inputs = [np.full(2, rank + 1) for rank in range(hvd.size())]
    for mesh in meshes(hvd):
        x, y = position(mesh)
        for offset in (1, -1, 0, 2, 5):
            rolled = np.roll(on_grid(mesh, inputs), offset, 0)[x, y]
            own, inside = fw.tensor(inputs[hvd.rank()]), 0 <= x - offset < mesh.size("x")
            fw.check(mesh.shift(own, "x", offset), rolled)
            fw.check(mesh.shift(own, "x", offset, wrap=False), rolled * inside)


@each_framework
def case_halo_exchange_with_corners(fw, hvd):
    for mesh in meshes(hvd):
        for width, wrap in [(0, False), (2, False), (2, True), (7, False), (7, True)]:
            padded = np.pad(WHOLE, [(width, width)] * 2 + [(0, 0)], "wrap" if wrap else "constant")
            rows, columns, _ = mesh.block(WHOLE.shape, ["x", "y"])
            block = mesh.shard(fw.tensor(WHOLE), ["x", "y"])
            block = mesh.halo_exchange(block, "x", axis=0, width=width, wrap=wrap)
            block = mesh.halo_exchange(block, "y", axis=1, width=width, wrap=wrap, name="halo")
            grown = (slice(part.start, part.stop + 2 * width) for part in (rows, columns))
            fw.check(block, padded[tuple(grown)])


@each_framework
def case_variables_load_on_any_mesh(fw, hvd):
    folder = Path(os.environ["SUITE_FOLDER"], f"{hvd.__name__}.checkpoint")
    for step, saving in enumerate(meshes(hvd)):
        values = {"a/b": WHOLE + step, "steps": np.array(step)}
        layouts = {"a/b": [None, "x"], "steps": []}
        saved = {
            k: saving.variable(fw.tensor(saving.shard(v, layouts[k])), layouts[k])
            for k, v in values.items()
        }
        saving.save(folder, saved)
        assert len(list(folder.glob("*.npy"))) == saving.size("x") + 1
        for mesh in meshes(hvd):
            for layout in LAYOUTS:
                weights = mesh.variable(mesh.shard(fw.tensor(0 * WHOLE), layout), layout)
                steps = mesh.variable(fw.tensor(-1), [])
                mesh.load(folder, {"a/b": weights, "steps": steps})
                fw.check(weights.value, mesh.shard(WHOLE + step, layout))
                fw.check(steps.value, step)
    with pytest.raises(ValueError, match=r"\(12, 12, 5\).*\(3,\)"):
        mesh.load(folder, {"a/b": mesh.variable(fw.tensor(np.ones(3)), [])})
    with pytest.raises(OSError, match=f"rank {hvd.size() - 1}"):
        mesh.load(folder / "absent" if hvd.rank() == hvd.size() - 1 else folder, saved)


@each_framework
def case_random_streams_agree_on_replicas_only(fw, hvd):
    for mesh in meshes(hvd):
        generator = mesh.random(7, ["x"])
        draw = (
            generator.random()
            if hvd.__name__.endswith("numpy")
            else fw.torch.rand((), generator=generator)
        )
        draws = np.reshape(hvd.allgather_object(float(draw)), (mesh.size("x"), -1))
        assert (draws == draws[:, :1]).all() and len(set(draws[:, 0])) == mesh.size("x")
        assert len(set(hvd.allgather_object(mesh.seed(7, ["y", "x"])))) == hvd.size()
        assert mesh.seed(7, ["x"]) != mesh.seed(8, ["x"])


@each_framework
def case_what_does_not_fit_is_told_with_sizes(fw, hvd):
    size = hvd.size()
    with pytest.raises(ValueError, match=f"needs 35 ranks, but the job has {size}"):
        hvd.Mesh({"x": 5, "y": 7})
    if size == 1:
        return
    with pytest.raises(ValueError, match=r"rank 1 has \{'y'"):
        hvd.Mesh({"y" if hvd.rank() == 1 else "x": size})
    mesh, odd = hvd.Mesh({"x": size}), fw.tensor(np.ones((2, size + 1)))
    for call in (lambda: mesh.shard(odd, [None, "x"]), lambda: mesh.alltoall(odd, "x", 1, 0)):
        with pytest.raises(ValueError, match=f"length {size + 1}.* {size} ranks of mesh axis 'x'"):
            call()
    for call, message in [
        (lambda: mesh.shift(odd, "z"), "no axis 'z'"),
        (lambda: mesh.allconcat(odd, "x", 2), "no axis 2"),
        (lambda: mesh.gather(odd, ["x", "x"]), "twice"),
        (lambda: mesh.halo_exchange(odd, "x", width=-1), "width -1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
