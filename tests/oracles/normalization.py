"""Batch normalization, the steps of its synchronized form, and RMS normalization."""

from collections.abc import Iterator, Sequence
from typing import Any

from mpmath import fdot, fsum, mpf, sqrt

from tests.oracles.arrays import Array, array, gradients, tabulate, zeros
from tests.oracles.script import Case, Script

CHANNELS = 3
SIZES = [2, CHANNELS, 1, 3]
EPS = 0.125
MOMENTUM = 0.25


def sums(x: Array) -> Array:
    return tabulate([CHANNELS], lambda c: fsum(x[:, c].flat))


def moments(x: Array) -> tuple[Array, Array]:
    """Each channel's mean and biased variance."""
    count = x.size // CHANNELS
    mean = sums(x) / count
    return mean, sums(tabulate(x.shape, lambda *i: (x[i] - mean[i[1]]) ** 2)) / count


def inverse_root(x: Array) -> Array:
    return array(x.shape, [1 / sqrt(value) for value in x.flat])


def normalise(x: Array, mean: Array, invstd: Array, w: Array, b: Array) -> Array:
    return tabulate(x.shape, lambda *i: (x[i] - mean[i[1]]) * invstd[i[1]] * w[i[1]] + b[i[1]])


def train(x: Array, w: Array, b: Array, eps: Any = EPS) -> Array:
    mean, variance = moments(x)
    return normalise(x, mean, inverse_root(variance + eps), w, b)


def running_statistics(s: Script) -> list[Array]:
    return [s.floats("run_mean", [CHANNELS]), s.floats("run_var", [CHANNELS], 0.5, 2)]


def updated(running: Sequence[Array], mean: Array, variance: Array, count: int) -> list[Array]:
    fresh = [mean, variance * count / (count - 1)]
    return [old * (1 - MOMENTUM) + new * MOMENTUM for old, new in zip(running, fresh, strict=True)]


def optional(s: Script, name: str, given: bool, absent: int, sizes: Sequence[int]) -> Array:
    return s.floats(name, sizes) if given else zeros(sizes) + absent


def batch_norm_inputs(s: Script) -> list[Array]:
    return [s.floats("x", SIZES, -1, 3), s.floats("w", [CHANNELS]), s.floats("b", [CHANNELS])]


def batch_norm(overload: str, training: bool, tracked: bool) -> Case:
    s = Script(overload, "batch_norm", (training, tracked))
    x, w, b = batch_norm_inputs(s)
    running = running_statistics(s) if tracked else []
    if not training:
        expected = [normalise(x, running[0], inverse_root(running[1] + EPS), w, b), *running]
    elif tracked:
        expected = [train(x, w, b), *updated(running, *moments(x), x.size // CHANNELS)]
    else:
        expected = [train(x, w, b)]
    statistics = "run_mean, run_var" if tracked else "None, None"
    return s.call(f"x, w, b, {statistics}, {training}, {MOMENTUM}, {EPS}", "batch_norm", expected)


def batch_norm_backward(forward: str, reserve: str) -> Case:
    s = Script(f"{forward}_backward", "batch_norm_backward")
    given = batch_norm_inputs(s)
    running_statistics(s)
    s.add(f"f = {forward}(x, w, b, run_mean, run_var, True, {MOMENTUM}, {EPS})")
    expected = gradients(lambda: [train(*given)], [s.floats("g", SIZES)], given)
    return s.call(f"x, g, w, run_mean, run_var, f[1], f[2], {EPS}{reserve}", "batch_norm", expected)


def statistics(sizes: list[int]) -> Case:
    s = Script("batch_norm_stats", "batch_statistics", sizes)
    mean, variance = moments(s.floats("x", sizes, -1, 3))
    return s.call(f"x, {EPS}", "sync_batch_norm", [mean, inverse_root(variance + EPS)])


def gathered(overload: str, counts: list[int], spelling: str, tracked: bool) -> Case:
    s = Script(overload, "gathered_statistics", tracked)
    s.floats("x", SIZES)
    means = s.floats("means", [len(counts), CHANNELS])
    invstds = s.floats("invstds", [len(counts), CHANNELS], 0.5, 2)
    squares = invstds**-2 - EPS + means**2
    total = sum(counts)
    mean = tabulate([CHANNELS], lambda c: fdot(counts, means[:, c]) / total)
    variance = tabulate([CHANNELS], lambda c: fdot(counts, squares[:, c]) / total) - mean**2
    expected = [mean, inverse_root(variance + EPS)]
    if tracked:
        expected += updated(running_statistics(s), mean, variance, total)
    running = "run_mean, run_var" if tracked else "None, None"
    arguments = f"x, means, invstds, {running}, {MOMENTUM}, {EPS}, {spelling}"
    return s.call(arguments, "sync_batch_norm", expected)


def given_statistics(s: Script) -> list[Array]:
    return [
        s.floats("x", SIZES),
        s.floats("mu", [CHANNELS]),
        s.floats("invstd", [CHANNELS], 0.5, 2),
    ]


def elementwise(affine: bool) -> Case:
    s = Script("batch_norm_elemt", "normalise", affine)
    x, mean, invstd = given_statistics(s)
    w, b = optional(s, "w", affine, 1, [CHANNELS]), optional(s, "b", affine, 0, [CHANNELS])
    arguments = f"x, {'w, b' if affine else 'None, None'}, mu, invstd, {EPS}"
    return s.call(arguments, "sync_batch_norm", [normalise(x, mean, invstd, w, b)])


def upstream_sums(g: Array, x: Array, mean: Array) -> list[Array]:
    return [sums(g), sums(tabulate(x.shape, lambda *i: g[i] * (x[i] - mean[i[1]])))]


def backward_sums() -> Case:
    s = Script("batch_norm_backward_reduce", "normalise_sums")
    x, mean, invstd = given_statistics(s)
    g, w, b = s.floats("g", SIZES), s.floats("w", [CHANNELS]), zeros([CHANNELS])
    affine = gradients(lambda: [normalise(x, mean, invstd, w, b)], [g], [w, b])
    expected = upstream_sums(g, x, mean) + affine
    return s.call("g, x, mu, invstd, w, True, True, True", "sync_batch_norm", expected)


def backward_elementwise(affine: bool) -> Case:
    """The gradient of a batch of 4, of which this process has 3 and another has 1."""
    s = Script("batch_norm_backward_elemt", "normalise_gradient", affine)
    x, g = s.draw([4, CHANNELS, 2]), s.draw([4, CHANNELS, 2])
    w, b = optional(s, "w", affine, 1, [CHANNELS]), zeros([CHANNELS])
    mean, variance = moments(x)
    # The call takes no eps, so each channel gets the one that makes its invstd exact.
    invstd = array([CHANNELS], map(mpf, [0.5, 0.25, 0.125]))
    eps = invstd**-2 - variance
    sum_dy, sum_dy_xmu = upstream_sums(g, x, mean)
    named = {"g": g[:3], "x": x[:3], "mu": mean, "invstd": invstd, "dy": sum_dy, "xmu": sum_dy_xmu}
    for name, values in named.items():
        s.bind(name, values)
    s.integers("counts", [6, 2], [2], "int32")
    expected = gradients(lambda: [train(x, w, b, eps)], [g], [x[:3]])
    arguments = f"g, x, mu, invstd, {'w' if affine else None}, dy, xmu, counts"
    return s.call(arguments, "sync_batch_norm", expected)


def rms_norm(x: Array, w: Array) -> Array:
    def element(*i: int) -> Any:
        row = x[i[: -w.ndim]]
        return x[i] / sqrt(fdot(row.flat, row.flat) / row.size + EPS) * w[i[-w.ndim :]]

    return tabulate(x.shape, element)


def rms_norms(shape: list[int], affine: bool) -> Iterator[Case]:
    sizes, weight = [3, 2, 4], "w" if affine else None
    s = Script("_fused_rms_norm", "rms_norm", shape)
    x, w = s.floats("x", sizes), optional(s, "w", affine, 1, shape)
    yield s.call(f"x, {shape}, {weight}, {EPS}", "rms_norm", [rms_norm(x, w)])

    s = Script("_fused_rms_norm_backward", "rms_norm_backward", shape)
    x, w, g = s.floats("x", sizes), optional(s, "w", affine, 1, shape), s.floats("g", sizes)
    s.add(f"f = _fused_rms_norm(x, {shape}, {weight}, {EPS})")
    expected = gradients(lambda: [rms_norm(x, w)], [g], [x, w] if affine else [x])
    yield s.call(f"g, x, {shape}, f[1], {weight}, [True, {affine}]", "rms_norm", expected)


def cases() -> Iterator[Case]:
    for overload, reserve in [("cudnn_batch_norm", ", f[3]"), ("miopen_batch_norm", "")]:
        yield batch_norm(overload, training=True, tracked=True)
        yield batch_norm(overload, training=True, tracked=False)
        yield batch_norm(overload, training=False, tracked=True)
        yield batch_norm_backward(overload, reserve)
    yield statistics(SIZES)
    yield statistics([5, CHANNELS])
    for present in [True, False]:
        yield gathered("batch_norm_gather_stats", [6, 6], "6", present)
        counts = "Tensor([6.0, 1.0, 3.0, 9.0], [4])"
        yield gathered("batch_norm_gather_stats_with_counts", [6, 1, 3, 9], counts, present)
        yield elementwise(present)
        yield backward_elementwise(present)
    yield backward_sums()
    yield from rms_norms([2, 4], affine=True)
    yield from rms_norms([4], affine=False)
