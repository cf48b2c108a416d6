"""The fixtures and markers of custom tests, as TorchCTS has them."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import pytest
import torch

from .scene import Scene

# Only `requires` and `semantic_level` have an effect.
MARKERS = (
    "requires semantic_level adversarial backend_gate covers covers_category cpu_contract "
    "cpu_contract_dtype cpu_contract_exempt gate generated medium opinfo path_shape smoke stress "
    "workload"
)


def laid_out(make: Callable[[list[int]], Any], shape: list[int], layout: str) -> Any:
    """`make` gives a contiguous tensor on the device, so that the view is made there."""
    if layout == "transpose" and len(shape) >= 2:
        return make([*shape[:-2], shape[-1], shape[-2]]).transpose(-1, -2)
    if layout == "sliced":
        return make([2 * size for size in shape])[(slice(None, None, 2),) * len(shape)]
    if layout == "broadcast":
        return make([size if axis % 2 else 1 for axis, size in enumerate(shape)]).expand(shape)
    if layout == "channels_last" and len(shape) in (4, 5):
        return make([shape[0], *shape[2:], shape[1]]).movedim(-1, 1)
    if layout == "overlapping":
        return make([sum(shape) + 1]).as_strided(shape, [1] * len(shape))
    return make(shape)


def generate(
    shape: Any,
    dtype: Any,
    device: Any,
    layout: str = "contiguous",
    low: float | None = None,
    high: float | None = None,
    positive_only: bool = False,
) -> Any:
    inexact = dtype.is_floating_point or dtype.is_complex
    if dtype == torch.bool:
        low, high = 0, 2
    if low is None and positive_only:
        low = 0.1 if inexact else 1
    least = low if low is not None else -2 if inexact else -10 if dtype.is_signed else 0
    bound = high if high is not None else 2 if inexact else 10

    def make(sizes: list[int]) -> Any:
        parts = torch.empty([*sizes, 2], dtype=torch.float64).uniform_(least, bound)
        values = torch.view_as_complex(parts) if dtype.is_complex else parts[..., 0].contiguous()
        return (values if inexact else values.floor().long()).to(dtype).to(device)

    return laid_out(make, [shape] if isinstance(shape, int) else list(shape), layout)


class Fixtures:
    def __init__(self, scene: Scene, manifest: str) -> None:
        self._scene, self._manifest = scene, manifest

    def pytest_configure(self, config: Any) -> None:
        for marker in MARKERS.split():
            config.addinivalue_line("markers", marker)

    @pytest.fixture(scope="session")
    def device(self) -> str:
        return str(self._scene.device.type)

    @pytest.fixture(scope="session")
    def manifest(self) -> dict[str, Any]:
        data: dict[str, Any] = json.loads(self._manifest)
        data["supported_dtypes"] = {
            getattr(torch, name.removeprefix("torch."), name): claim
            for name, claim in data.get("supported_dtypes", {}).items()
        }
        return data

    @pytest.fixture(scope="session")
    def input_gen(self) -> Callable[..., Any]:
        return generate

    @pytest.fixture(scope="session")
    def compare(self) -> Callable[..., None]:
        def compare(actual: Any, expected: Any, category: str, dtype: Any, **_: Any) -> None:
            __tracebackhide__ = True
            actual, expected = torch.as_tensor(actual), torch.as_tensor(expected).detach().cpu()
            # A reference is often worked out in a wider dtype.
            if actual.is_floating_point() and expected.is_floating_point():
                if actual.dtype != dtype:
                    actual = actual.detach().cpu().double()
                expected = expected.to(actual.dtype)
            self._scene.give(actual)
            name = str(dtype).removeprefix("torch.")
            if wrong := self._scene.send("compare", expected, category=category, dtype=name):
                raise AssertionError(wrong)

        return compare
