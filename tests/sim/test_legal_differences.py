"""Each legal difference really changes results, and only in ways that a correct device may."""

import math

import pytest
import torch
import torchcts_sim
from torch.nn import functional
from torch.testing import assert_close

_source = torch.Generator().manual_seed(0)
DATA = torch.randn(64, 64, generator=_source)
SQUARE = torch.randn(3, 4, 4, dtype=torch.complex128, generator=_source)
TIED = torch.tensor([1.0, 2, 2, 1, 2])


def both(difference, call, *inputs):
    """Results on sim with the difference, and on CPU. They must not be the same."""
    torchcts_sim.set_faults(legal=difference)
    results = []
    for device in ("sim", "cpu"):
        torch.manual_seed(1)
        result = call(*(tensor.to(device) for tensor in inputs))
        parts = result if isinstance(result, tuple) else [result]
        results.append([part.cpu() for part in parts])
    ours, cpus = ([(repr(t.tolist()), t.stride()) for t in parts] for parts in results)
    assert ours != cpus
    return results


def test_every_difference_is_tested():
    assert all(f"test_{name}" in globals() for name in torchcts_sim.legal_differences())


def test_wide_compute():
    (ours,), _ = both("wide_compute", torch.mm, DATA, DATA)
    assert ours.equal((DATA.double() @ DATA.double()).float())


@pytest.mark.parametrize(
    "call", [lambda t: t.sum(0), lambda t: t.mean(-1, True), lambda t: t.addmm(t, t, beta=2)]
)
def test_tiled_sums(call):
    assert_close(*both("tiled_sums", call, DATA), rtol=1e-5, atol=2e-5)


def test_ulps():
    (ours,), (cpus,) = both("ulps", torch.exp, DATA)
    assert (ours.view(torch.int32) - cpus.view(torch.int32)).abs().max() == 3


def test_random_stream():
    (first, second), _ = both(
        "random_stream", lambda t: (torch.rand_like(t), torch.rand_like(t)), DATA
    )
    assert not first.equal(second)
    assert abs(first.mean() - 0.5) < 0.03
    torch.manual_seed(1)
    assert torch.rand_like(DATA.to("sim")).cpu().equal(first)


@pytest.mark.parametrize("call", [torch.sort, lambda t: t.topk(2)])
def test_tie_order(call):
    (values, indices), (expected, _) = both("tie_order", call, TIED)
    assert values.equal(expected)
    assert TIED[indices].equal(values)
    assert len(indices.unique()) == len(indices)
    assert TIED.to("sim").argsort(stable=True).tolist() == [0, 3, 1, 2, 4]


@pytest.mark.parametrize("matrix", [SQUARE, SQUARE.real])
def test_vector_signs(matrix):
    (u, s, vh), _ = both("vector_signs", torch.linalg.svd, matrix)
    assert_close(u * s[:, None] @ vh, matrix)
    for factorize, a in ((torch.linalg.eigh, matrix + matrix.mH), (torch.linalg.eig, matrix)):
        (values, vectors), _ = both("vector_signs", factorize, a)
        assert_close(a.to(vectors.dtype) @ vectors, vectors * values[:, None])


def test_saturating_casts():
    floats = torch.tensor([-2.9, 3e10, -3e10, math.nan])
    (ours,), _ = both("saturating_casts", torch.Tensor.int, floats)
    assert ours.tolist() == [-2, 2**31 - 1, -(2**31), 0]


def test_zero_sign():
    a, b = torch.tensor([0.0, -0.0, -3]), torch.tensor([-0.0, 0.0, -0.0])
    (ours,), (cpus,) = both("zero_sign", torch.maximum, a, b)
    assert ours.equal(cpus)
    assert ours.signbit().tolist() == [False, False, True]


@pytest.mark.parametrize(
    "write",
    [
        lambda t, i, v: t.scatter(0, i, v),
        lambda t, i, v: t.index_copy(0, i, v),
        lambda t, i, v: t.index_put([i], v),
        lambda t, i, v: t.put(i, v),
    ],
)
def test_duplicate_winner(write):
    inputs = torch.zeros(3), torch.tensor([2, 0, 2]), torch.tensor([5.0, 6, 7])
    (ours,), _ = both("duplicate_winner", write, *inputs)
    assert ours.tolist() == [6, 0, 5]


def test_auxiliary_outputs():
    def normalise(t):
        return torch.native_batch_norm(t, None, None, t[0], t[1].abs(), False, 0.1, 1e-5)

    ours, cpus = both("auxiliary_outputs", normalise, DATA)
    assert ours[0].equal(cpus[0])
    both("auxiliary_outputs", torch.ops.aten.log_sigmoid_forward, DATA)
    leaf = DATA.to("sim").requires_grad_()
    functional.logsigmoid(leaf).sum().backward()
    assert_close(leaf.grad.cpu(), (-DATA).sigmoid())


def test_flush_subnormals():
    (ours,), (cpus,) = both("flush_subnormals", lambda t: t / 1e3, torch.tensor([1e-37, 1e-30]))
    assert ours.tolist() == [0, cpus[1]]


def test_result_strides():
    (ours,), (cpus,) = both("result_strides", lambda t: t.t().neg(), DATA)
    assert ours.equal(cpus)
    assert ours.is_contiguous()
