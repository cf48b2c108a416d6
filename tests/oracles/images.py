"""Max pooling's gradient, affine grids and bilinear sampling."""

from collections.abc import Iterator
from math import ceil, floor
from typing import Any

from mpmath import fdot, fsum, mpf

from tests.oracles.arrays import Array, array, gradients, indices, tabulate
from tests.oracles.script import Case, Script


def windows(
    size: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool
) -> list[list[int]]:
    steps = (size + 2 * padding - dilation * (kernel - 1) - 1) / stride
    starts = [n * stride - padding for n in range((ceil if ceil_mode else floor)(steps) + 1)]
    return [
        [place for place in range(start, start + kernel * dilation, dilation) if 0 <= place < size]
        for start in starts
        if start < size
    ]


def max_pool_backward(
    kernel: list[int], stride: list[int], padding: list[int], dilation: list[int], ceil_mode: bool
) -> Case:
    s = Script("max_pool2d_backward", "max_pool_backward", ceil_mode)
    sizes = [1, 2, 4, 5]
    # All differ, since a tie has no derivative. Most are negative, so padding must not count as 0.
    order = sorted(range(-32, 8), key=lambda _: int(s.pick(range(1 << 20))))
    x = s.bind("x", array(sizes, [mpf(n) / 8 for n in order]))
    axes = zip(sizes[2:], kernel, stride or kernel, padding, dilation, strict=True)
    rows, columns = (windows(*axis, ceil_mode) for axis in axes)
    g = s.floats("g", [*sizes[:2], len(rows), len(columns)])

    def largest(n: int, c: int, i: int, j: int) -> Any:
        return max(x[n, c, row, column] for row in rows[i] for column in columns[j])

    expected = gradients(lambda: [tabulate(g.shape, largest)], [g], [x])
    arguments = f"g, x, {kernel}, {stride}, {padding}, {dilation}, {ceil_mode}"
    return s.call(arguments, "max_pool", expected)


def affine_grid(theta: Array, height: int, width: int) -> Array:
    def element(n: int, i: int, j: int, axis: int) -> Any:
        return fdot(
            theta[n, axis], [mpf(2 * j) / (width - 1) - 1, mpf(2 * i) / (height - 1) - 1, 1]
        )

    return tabulate([len(theta), height, width, 2], element)


def affine_grids() -> Iterator[Case]:
    s = Script("cudnn_affine_grid_generator", "affine_grid")
    theta = s.floats("theta", [2, 2, 3])
    yield s.call("theta, 2, 1, 3, 5", "spatial_transformer", [affine_grid(theta, 3, 5)])

    s = Script("cudnn_affine_grid_generator_backward", "affine_grid_backward")
    g = s.floats("g", [2, 3, 4, 2])
    expected = gradients(lambda: [affine_grid(theta, 3, 4)], [g], [theta])
    yield s.call("g, 2, 1, 3, 4", "spatial_transformer", expected)


def sample(x: Array, grid: Array) -> Array:
    height, width = x.shape[2:]

    def element(n: int, c: int, i: int, j: int) -> Any:
        across = (grid[n, i, j, 0] + 1) * (width - 1) / 2
        down = (grid[n, i, j, 1] + 1) * (height - 1) / 2
        tall = [max(0, 1 - abs(down - row)) for row in range(height)]
        wide = [max(0, 1 - abs(across - column)) for column in range(width)]
        return fsum(
            x[n, c, row, column] * tall[row] * wide[column]
            for row, column in indices([height, width])
            if tall[row] and wide[column]
        )

    return tabulate([*x.shape[:2], *grid.shape[1:3]], element)


def sampler_inputs(s: Script) -> tuple[Array, Array]:
    # Odd sixteenths lie on no pixel's row or column, where sampling has no derivative. The first
    # points are past each edge in turn, past a corner, and out of every pixel's reach.
    outside = [-19, 3, 21, -5, 7, -23, -9, 19, 17, 21, 45, 1]
    sixteenths = outside + [s.pick(range(-15, 16, 2)) for _ in range(12)]
    grid = array([2, 2, 3, 2], [mpf(n) / 16 for n in sixteenths])
    return s.floats("x", [2, 2, 3, 4]), s.bind("grid", grid)


def samplers() -> Iterator[Case]:
    s = Script("cudnn_grid_sampler", "grid_sample")
    yield s.call("x, grid", "spatial_transformer", [sample(*sampler_inputs(s))])

    s = Script("cudnn_grid_sampler_backward", "grid_sample_backward")
    given = sampler_inputs(s)
    expected = gradients(lambda: [sample(*given)], [s.floats("g", [2, 2, 2, 3])], given)
    yield s.call("x, grid, g", "spatial_transformer", expected)


def cases() -> Iterator[Case]:
    yield max_pool_backward([3, 2], [2, 1], [1, 0], [1, 2], False)
    yield max_pool_backward([3, 2], [], [0, 1], [1, 1], True)
    yield from affine_grids()
    yield from samplers()
