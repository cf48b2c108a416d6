"""Twenty of the report's failures in plain Python: what CPU gives, and what xla gives.

usage: PJRT_DEVICE=CPU python check.py
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def ramp(device: str, *sizes: int) -> Any:
    return (torch.arange(float(math.prod(sizes))).view(sizes) - 1).to(device)


def values(device: str, *numbers: Any) -> Any:
    return torch.tensor(numbers).to(device)


def foreach_out(d: str) -> Any:
    out = values(d, 0, 0)
    aten._foreach_maximum.ScalarList_out([ramp(d, 2)], [0.5], out=[out])
    return out


def repeated_operand(d: str) -> Any:
    a, b = values(d, 1.0, 2.0), values(d, 4.0, 8.0)
    torch.addcdiv(a, b, b).cpu()
    return torch.addcdiv(a, b, a)


def running_variance(d: str) -> Any:
    variance = values(d, 1.0)
    F.instance_norm(ramp(d, 1, 1, 2), values(d, 0.0), variance, momentum=1.0)
    return variance


def copy_out(d: str) -> Any:
    x = values(d, 1.0)
    aten.copy.out(x, values(d, 2.0), out=values(d, 0.0))
    return x


def same_seed(d: str) -> Any:
    draws = []
    for _ in range(2):
        torch.manual_seed(1)
        draws.append(torch.rand(4, device=d).cpu())
    return torch.tensor(torch.equal(*draws))


def pooling_gradient(d: str) -> Any:
    x = values(d, math.inf, 2.0).view(1, 1, 1, 2)
    index = values(d, 1).view(1, 1, 1, 1)
    upstream = values(d, 1.0).view(1, 1, 1, 1)
    window = ([1, 2], [1, 2], [0, 0], [1, 1], False)
    return aten.max_pool2d_with_indices_backward(upstream, x, *window, index)


CHECKS: dict[str, Callable[[str], Any]] = {
    "errors/_foreach_maximum.ScalarList_out/preconditions": foreach_out,
    "generated/nll_loss2d_forward.default/specials": lambda d: F.nll_loss(
        ramp(d, 1, 2, 1, 1), values(d, 0).view(1, 1, 1), values(d, 1.0, math.nan), ignore_index=1
    ),
    "generated/_foreach_addcdiv.Scalar_out/arguments": repeated_operand,
    "opinfo/max.reduction_with_dim/has_nan": lambda d: values(d, math.nan, 1.0).max(0).values,
    "errors/bmm/preconditions": lambda d: ramp(d, 1, 1, 2) @ values(d, 1, 2).view(1, 2, 1),
    "rng/randint.low_generator/generator": lambda d: torch.Generator(d).device.type,
    "errors/scatter_.reduce/preconditions": lambda d: ramp(d, 2).scatter_add(
        0, values(d, 2), values(d, 1.0)
    ),
    "operators/torch.ops.aten._safe_softmax.default/empty": lambda d: ramp(d).softmax(0),
    "rng/randint.generator_out/seed": same_seed,
    "opinfo/nn.functional.nll_loss/has_inf": lambda d: F.nll_loss(
        ramp(d, 3), values(d, 0)[0], ramp(d, 3), reduction="none"
    ),
    "opinfo/max_pool2d_with_indices_backward/has_inf": pooling_gradient,
    "autograd/clamp_max/upstream": lambda d: ramp(d, 1, 2).clamp_max(values(d, 0.5, -0.5)),
    "generated/pow.Scalar/arguments": lambda d: torch.pow(1.5 - 2j, values(d, 2.0)),
    "generated/amax.out/arguments": lambda d: ramp(d, 2).amax([], keepdim=True),
    "generated/elu_backward.grad_input/out": lambda d: aten.elu_backward(
        values(d, 1.0), 1.0, 1, 1, False, values(d, -3.0)
    ),
    "generated/special_chebyshev_polynomial_u.x_scalar/functional": lambda d: (
        aten.special_chebyshev_polynomial_u.x_scalar(0.375, values(d, 2.0))
    ),
    "generated/copy.out/specials": copy_out,
    "generated/kaiser_window.beta_out/out": lambda d: torch.kaiser_window(2, device=d),
    "operators/nn.functional.instance_norm/repeat": running_variance,
    "opinfo/nn.functional.conv_transpose1d/has_nan": lambda d: F.conv_transpose1d(
        ramp(d, 1, 2, 2), values(d, math.nan, *[1.0] * 7).view(2, 2, 2)
    )[0, 0],
}


def show(check: Callable[[str], Any], device: str) -> None:
    """In a process of its own, since some checks crash."""
    if os.fork() == 0:
        try:
            result = check(device)
            text = str(result.cpu().tolist() if torch.is_tensor(result) else result)
        except Exception as error:
            text = "raises: " + str(error).splitlines()[0][:80]
        print(f"  {device}: {text}", flush=True)
        os._exit(0)
    if signal := os.WTERMSIG(os.wait()[1]):
        print(f"  {device}: killed by signal {signal}", flush=True)


if __name__ == "__main__":
    __import__("torch_xla")
    for case, check in CHECKS.items():
        print(case, flush=True)
        show(check, "cpu")
        show(check, "xla")
