"""CTC loss, a sparse solve, a masked scale, and copies."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from mpmath import exp, fdot, fprod, fsum, log

from tests.oracles.arrays import Array, array, indices, tabulate
from tests.oracles.script import Case, Script

STEPS, CLASSES = 5, 4


def ctc(logits: Array, labels: list[int]) -> Any:
    """Adds up every path that spells the labels once repeats are merged and blanks dropped."""
    chances = [[exp(x) / fsum(map(exp, row)) for x in row] for row in logits]
    paths = indices([CLASSES] * len(logits))
    spelling = [path for path in paths if [c for c, _ in groupby(path) if c] == labels]
    return -log(fsum(fprod(chances[t][c] for t, c in enumerate(path)) for path in spelling))


def ctc_loss(overload: str, steps: list[int], labels: list[list[int]]) -> Case:
    s = Script(overload, "ctc_loss", steps)
    logits = s.floats("logits", [STEPS, len(labels), CLASSES])
    lengths = [len(row) for row in labels]
    s.integers("targets", [c for row in labels for c in row], [sum(lengths)], "int32")
    counts = f"{steps}, {lengths}"
    if overload.endswith(".Tensor"):
        s.integers("steps", steps, [len(labels)], "int32")
        s.integers("lengths", lengths, [len(labels)], "int32")
        counts = "steps, lengths"
    losses = tabulate([len(labels)], lambda n: ctc(logits[: steps[n], n], labels[n]))
    return s.call(f"log_softmax.int(logits, 2), targets, {counts}, 0, True, False", "ctc", [losses])


def solve() -> Case:
    """The solution is drawn first, and the right side follows from it."""
    s = Script("_spsolve", "solve")
    # A permuted triangle, so it is regular, and its first pivot is zero.
    pattern = array([4, 4], [0, 1, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0, 1, 1, 1])
    a, x = s.bind("a", s.draw([4, 4], 0.5, 2) * pattern), s.draw([4])
    s.bind("b", tabulate([4], lambda row: fdot(a[row], x)))
    return s.call("to_sparse_csr(a), b", "solve", [x])


def masked_scale() -> Case:
    s = Script("_masked_scale", "masked_scale")
    x, mask = s.floats("x", [2, 3]), array([2, 3], [1, 0, 1, 0, 1, 1])
    s.integers("mask", mask.flat, mask.shape, "uint8")
    return s.call("x, mask, 1.25", "masked_scale", [x * mask * 1.25])


def copy(overload: str, destination: list[int] | None) -> Case:
    s = Script(overload, "copy")
    x = s.floats("x", [2, 3])
    if destination:
        s.floats("dst", destination)
    return s.call("x, dst" if destination else "x", "copy", [x])


def cases() -> Iterator[Case]:
    for name in ["_cudnn_ctc_loss", "miopen_ctc_loss"]:
        for overload in [name, f"{name}.Tensor"]:
            yield ctc_loss(overload, [5, 5, 5], [[2, 2, 1], [3], [1, 3, 1, 2]])
        yield ctc_loss(name, [3, 5, 4], [[1, 1], [3, 2], [2]])
    yield solve()
    yield masked_scale()
    yield copy("_copy_from", [2, 3])
    yield copy("_copy_from_and_resize", [4])
    yield copy("pin_memory", None)
    yield copy("_pin_memory", None)
