"""Gradients through a mesh, against one process."""

import itertools

import horovod.torch as hvd
import numpy as np
import torch
from torch.nn.functional import conv3d
from torch.testing import assert_close

from tests.python.suites import mesh_slopes
from tests.python.suites.mesh import meshes


def case_blocked_convolution():
    torch.manual_seed(0)
    volume = torch.randn(2, 12, 12, 6, dtype=torch.float64, requires_grad=True)
    kernel = torch.randn(3, 2, 5, 3, 3, dtype=torch.float64, requires_grad=True)
    expected = conv3d(volume, kernel, padding=(2, 1, 1))
    volume_grad, kernel_grad = torch.autograd.grad(expected.square().sum(), [volume, kernel])
    layout = [None, "x", "y"]
    for mesh in meshes(hvd):
        block = mesh.variable(mesh.shard(volume, layout), layout).value
        padded = mesh.halo_exchange(mesh.halo_exchange(block, "x", 1, 2), "y", 2, 1)
        result = conv3d(padded, kernel, padding=(0, 0, 1))
        block_grad, own_kernel_grad = torch.autograd.grad(result.square().sum(), [block, kernel])
        assert_close(mesh.gather(result, layout), expected)
        assert_close(mesh.gather(block_grad, layout), volume_grad)
        assert_close(mesh.allreduce(own_kernel_grad, ["x", "y"], op=hvd.Sum), kernel_grad)


def case_gradients_are_those_of_the_summed_losses():
    """For a linear f, the sums over ranks of <f(a), b> and <a, gradient> are equal."""
    torch.manual_seed(hvd.rank())
    for mesh in meshes(hvd):
        for function, arguments in [
            (mesh.allreduce, ["x"]),
            (mesh.allreduce, [["x", "y"], hvd.Sum]),
            (mesh.allconcat, ["x", 1]),
            (mesh.alltoall, ["y", 1, 0]),
            (mesh.shift, ["x", 1, False]),
            (mesh.halo_exchange, ["y", 0, 4, True]),
            (mesh.gather, [["y", "x"]]),
        ]:
            leaf = torch.randn(3, 12, dtype=torch.float64, requires_grad=True)
            result = function(leaf, *arguments)
            loss = (result * torch.randn_like(result)).sum()
            loss.backward()
            assert_close(hvd.allreduce(loss), hvd.allreduce((leaf * leaf.grad).sum()))


def case_gradients_of_max_min_and_product():
    kinds = [*((op, "float32") for op in mesh_slopes.OPS), (hvd.Product, "complex64")]
    for mesh, axes, (op, dtype) in itertools.product(meshes(hvd), (["x"], ["x", "y"]), kinds):
        own, upstream, expected, gradient = mesh_slopes.example(mesh, axes, op, dtype)
        leaf = torch.tensor(own, requires_grad=True)
        result = mesh.allreduce(leaf, axes, op=op, name="reduced")
        result.backward(torch.tensor(upstream))
        np.testing.assert_array_equal(result.detach().cpu(), expected)
        np.testing.assert_allclose(leaf.grad.cpu(), gradient, rtol=1e-6)


def case_second_derivatives_of_a_product():
    def penalty_gradient(leaf, loss):
        (first,) = torch.autograd.grad(loss, leaf, create_graph=True)
        return torch.autograd.grad(first.square().sum(), leaf)[0]

    whole = torch.arange(1.0, hvd.size() + 1, dtype=torch.float64, requires_grad=True)
    own = whole[hvd.rank()].detach().requires_grad_()
    product = hvd.Mesh({"x": hvd.size()}).allreduce(own, "x", op=hvd.Product)
    expected = penalty_gradient(whole, hvd.size() * whole.prod() ** 2)
    assert_close(penalty_gradient(own, product**2), expected[hvd.rank()])
