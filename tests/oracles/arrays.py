"""Arrays of mpmath numbers, and their gradients. NumPy only stores and indexes them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from mpmath import chop, fdot, fsum, mpf

Array = Any

DIGITS = 60
# With DIGITS, a central difference is then off by about 1e-38.
STEP = mpf(2) ** -64
NOISE = 1e-32


def array(sizes: Sequence[int], values: Iterable[Any]) -> Array:
    return np.array(list(values), dtype=object).reshape(sizes)


def indices(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    return list(np.ndindex(*sizes))


def tabulate(sizes: Sequence[int], element: Callable[..., Any]) -> Array:
    return array(sizes, [element(*index) for index in indices(sizes)])


def zeros(sizes: Sequence[int]) -> Array:
    return tabulate(sizes, lambda *_: mpf(0))


def gradients(
    forward: Callable[[], Sequence[Array]],
    upstream: Sequence[Array | None],
    inputs: Iterable[Array],
) -> list[Array]:
    """Central differences of sum(upstream * forward()), for each array that `forward` reads."""

    def loss() -> Any:
        pairs = zip(upstream, forward(), strict=True)
        return fsum(fdot(g.flat, y.flat) for g, y in pairs if g is not None)

    def slope(x: Array, index: tuple[int, ...]) -> Any:
        middle = x[index]
        x[index] = middle + STEP
        above = loss()
        x[index] = middle - STEP
        below = loss()
        x[index] = middle
        return chop((above - below) / (2 * STEP), NOISE)

    return [array(x.shape, [slope(x, index) for index in indices(x.shape)]) for x in inputs]


def wanted(arrays: Sequence[Array], mask: Sequence[bool]) -> list[Array]:
    return [x for x, keep in zip(arrays, mask, strict=True) if keep]
