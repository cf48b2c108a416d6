"""Autocast for sim: products in the narrow dtype, and losses in float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

KEY = "AutocastPrivateUse1"
NARROW = ["linear", "matmul", "mm", "bmm", "addmm", "conv1d", "conv2d", "conv3d"]
WIDE = ["mse_loss", "nll_loss", "cross_entropy_loss"]

# The registrations last as long as these do.
_everything = torch.library.Library("_", "IMPL")
_aten = torch.library.Library("aten", "IMPL")


def _casting(name: str) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        dtype = torch.float32 if name in WIDE else torch.get_autocast_dtype("sim")
        if torch.ops.torchcts_sim.has_runtime_fault("autocast_ignored"):
            dtype = torch.float32

        def cast(value: Any) -> Any:
            narrowable = (torch.float16, torch.bfloat16, torch.float32)
            return value.to(dtype) if getattr(value, "dtype", None) in narrowable else value

        with torch.autocast("sim", enabled=False):
            return getattr(torch.ops.aten, name).default(*map(cast, args), **kwargs)

    return kernel


def register() -> None:
    _everything.fallback(torch.library.fallthrough_kernel, KEY)
    for name in NARROW + WIDE:
        _aten.impl(name, _casting(name), KEY)
