"""A case in the making: a script's statements, its inputs, and what its last call must give."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import count
from math import prod
from typing import Any

from mpmath import mpf

from tests.oracles.arrays import Array, array

Case = dict[str, Any]


class Script:
    """Inputs depend only on the overload and `variant`, so a new case changes no other."""

    def __init__(self, overload: str, reference: str, variant: object = "") -> None:
        self.overload = overload
        self.reference = reference
        self._seed = f"{overload} {variant}"
        self._draws = count()
        self._statements: list[str] = []

    def pick(self, choices: Sequence[Any]) -> Any:
        digest = hashlib.sha256(f"{self._seed} {next(self._draws)}".encode()).digest()
        return choices[int.from_bytes(digest[:4], "big") % len(choices)]

    def draw(self, sizes: Sequence[int], low: float = -1.5, high: float = 1.5) -> Array:
        """Eighths from `low` to `high`. None is zero, which would hide the factor beside it."""
        eighths = [n for n in range(int(low * 8), int(high * 8) + 1) if n]
        return array(sizes, [mpf(self.pick(eighths)) / 8 for _ in range(prod(sizes))])

    def bind(self, name: str, values: Array) -> Array:
        floats = [float(value) for value in values.flat]
        assert floats == list(values.flat), f"{name} is not exact in float64"
        self.add(f"{name} = Tensor({floats}, {list(values.shape)})")
        return values

    def floats(
        self, name: str, sizes: Sequence[int], low: float = -1.5, high: float = 1.5
    ) -> Array:
        return self.bind(name, self.draw(sizes, low, high))

    def integers(self, name: str, values: Iterable[int], sizes: Sequence[int], dtype: str) -> None:
        self.add(f"{name} = Tensor({list(values)}, {list(sizes)}, {dtype})")

    def add(self, statement: str) -> None:
        self._statements.append(statement)

    def call(self, arguments: str, source: str, expected: Iterable[Array]) -> Case:
        """Ends the script with a call of its overload."""
        return self.end(f"{self.overload}({arguments})", source, expected)

    def end(self, statement: str, source: str, expected: Iterable[Array]) -> Case:
        return {
            "overload": f"aten::{self.overload}",
            "reference": self.reference,
            "source": source,
            "script": "; ".join([*self._statements, statement]),
            "expected": [
                {"sizes": list(result.shape), "values": [float(value) for value in result.flat]}
                for result in expected
            ],
        }
