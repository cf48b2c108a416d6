"""One play of a scenario. It mirrors worker/executor/scenes/scene.h, which judges what is shown."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

# Sends a message of a kind, with a tensor or None, and returns the executor's answer.
Send = Callable[..., str]


class NotApplicableError(Exception):
    """The trial counts neither way. The reason is one of LeftOut in case.proto."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclasses.dataclass
class Scene:
    send: Send
    device: Any
    is_reference: bool
    has_strides: bool
    # The case's dtype, and that which stands for it in this play.
    tested: Any
    dtype: Any
    seed: int
    # Not 0: it seeds a move of each input by an ULP of `tested`.
    nudge: int
    op: str
    check: str
    trial: str
    compile_backend: str

    def __post_init__(self) -> None:
        self.device = torch.device(self.device)
        self.tested, self.dtype = getattr(torch, self.tested), getattr(torch, self.dtype)
        self._rng = torch.Generator().manual_seed(self.seed)
        self._nudges = torch.Generator().manual_seed(self.seed ^ self.nudge)
        torch.default_generator.manual_seed(self.seed)  # Modules draw their parameters from it.

    def need_accelerator(self) -> None:
        if self.device.type == "cpu":
            raise NotApplicableError("cpu_not_applicable", "it needs an accelerator")

    def draw(self, *sizes: int, low: float = -1, high: float = 1) -> Any:
        """Uniform, on the host and in the tested dtype."""
        parts = torch.rand((*sizes, 2), generator=self._rng, dtype=torch.float64)
        parts = low + (high - low) * parts
        if self.tested.is_complex:
            return torch.view_as_complex(parts).to(self.tested)
        real = parts[..., 0].contiguous()
        return (real if self.tested.is_floating_point else real.long()).to(self.tested)

    def put(self, host: Any) -> Any:
        """Copies it to the device; if it is of the tested dtype, as this play asks."""
        host = host.detach()
        if host.dtype == self.tested:
            if self.nudge and host.is_floating_point():
                host = host.double()
                signs = torch.randint(2, host.shape, generator=self._nudges) * 2 - 1
                moved = host * (1 + signs.double() * torch.finfo(self.tested).eps)
                host = torch.where((2 * host).frac() == 0, host, moved)
            host = host.to(self.dtype)
        return host.to(self.device, copy=True)

    def random(self, *sizes: int, low: float = -1, high: float = 1) -> Any:
        return self.put(self.draw(*sizes, low=low, high=high))

    def indices(self, bound: int, *sizes: int) -> Any:
        return self.put(torch.randint(bound, sizes, generator=self._rng))

    def adopt(self, module: Any) -> Any:
        """Moves a module that was made on the host, as users do."""
        module.to(self.tested)
        if self.nudge or self.dtype != self.tested:
            for tensor in (*module.parameters(), *module.buffers()):
                tensor.data = self.put(tensor)
        return module.to(self.device)

    def show(self, name: str, tensor: Any, category: str = "", anywhere: bool = False) -> None:
        """It must be on the device, and be what CPU shows at this point."""
        self.send("show", tensor, name=name, category=category, anywhere=anywhere)

    def show_gradients(self, module: Any, category: str = "") -> None:
        for name, parameter in module.named_parameters():
            self.show(f"the gradient of {name}", parameter.grad, category)

    def give(self, tensor: Any) -> None:
        """Hands it to the C++ that called this function."""
        self.send("give", tensor)

    def expect(self, name: str, tensor: Any, expected: Any, category: str = "exact") -> None:
        self.give(tensor)
        self.send("expect", expected.detach().cpu(), name=name, category=category)

    def require(self, holds: object, otherwise: str, symptom: str = "wrong_behaviour") -> None:
        self.send("require", None, holds=bool(holds), otherwise=otherwise, symptom=symptom)

    def require_here(self, name: str, tensor: Any) -> None:
        self.require(tensor.device == self.device, f"{name} is on {tensor.device}", "wrong_device")

    def computed_in(self, dtype: Any) -> None:
        """Says that what is shown is only as exact as this narrower dtype."""
        self.send("computed_in", None, dtype=str(dtype).removeprefix("torch."))
