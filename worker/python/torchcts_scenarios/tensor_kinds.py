"""Jagged nested tensors, which are a Python class, and named tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .scene import NotApplicableError, Scene

LENGTHS = {"ragged": [3, 1, 5], "even": [4, 4], "long": [65, 2, 33, 7]}


def attend(scene: Scene, x: Any) -> Any:
    heads = x.unflatten(-1, [2, 8]).transpose(1, 2)
    return functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2)


def gradient(scene: Scene, x: Any) -> Any:
    weight = scene.random(5, 16).requires_grad_()
    values = functional.linear(x, weight).sin().values()
    values.backward(scene.random(*values.shape))
    return weight.grad


# Each takes a tensor of [batch, ragged, 16]. With the category of its tolerance.
JAGGED: dict[str, tuple[Callable[[Scene, Any], Any], str]] = {
    "unbind": (lambda s, x: x, "exact"),
    "to_padded_tensor": (lambda s, x: x.to_padded_tensor(-3.0), "exact"),
    "mul": (lambda s, x: x * x + s.random(16), "elementwise"),
    "sum": (lambda s, x: x.sum(1), "reduction"),
    "softmax": (lambda s, x: x.softmax(1), "reduction"),
    "nn.functional.layer_norm": (lambda s, x: functional.layer_norm(x, [16]), "norm"),
    "nn.functional.linear": (lambda s, x: functional.linear(x, s.random(5, 16)), "matmul"),
    "nn.functional.linear.backward": (gradient, "matmul_backward"),
    "nn.functional.scaled_dot_product_attention": (attend, "nested_sdpa"),
}


def jagged(scene: Scene) -> None:
    function, category = JAGGED[scene.op]
    members = [scene.random(length, 16) for length in LENGTHS[scene.trial]]
    nested = torch.nested.nested_tensor(members, layout=torch.jagged, device=scene.device)
    result = function(scene, nested)
    for place, member in enumerate(result.unbind() if result.is_nested else [result]):
        scene.show(f"result[{place}]", member, category)


# Each takes two tensors with the names N and C.
NAMED: dict[str, Callable[[Any, Any], Any]] = {
    "unary": lambda x, y: x.abs(),
    "binary": lambda x, y: x + y.rename(N=None),
    "inplace": lambda x, y: x.rename(None).mul_(y),
    "reduction": lambda x, y: x.sum("N"),
    "softmax": lambda x, y: x.softmax("C"),
    "transpose": lambda x, y: x.transpose("N", "C").contiguous(),
    "align": lambda x, y: x.align_to("C", "H", "N"),
    "mm": lambda x, y: x @ y.rename(N="M").t(),
    "cat": lambda x, y: torch.cat([x, y], "C"),
    "round_trip": lambda x, y: x.cpu().to(y.device),
}


def named(scene: Scene) -> None:
    if not hasattr(torch.Tensor, "refine_names"):
        raise NotApplicableError("unavailable_in_pytorch_runtime", "it has no named tensors")
    hosts = [scene.draw(4, 6) for _ in range(2)]
    names = NAMED[scene.trial](*(host.clone().refine_names("N", "C") for host in hosts)).names
    result = NAMED[scene.trial](*(scene.put(host).refine_names("N", "C") for host in hosts))
    scene.require(result.names == names, f"the names are {result.names}; expected {names}")
    scene.show("result", result.rename(None))
