"""torch.compile on the device, against eager mode on CPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .scene import Scene

Function = Callable[..., Any]


def write_through_views(x: Any, y: Any) -> Any:
    x[1:, ::2].mul_(y[:-1, ::2]).add_(1)
    return x.t().cumsum(1)


def attend(x: Any, y: Any) -> Any:
    query, key = (t[:, :32].reshape(1, -1, 4, 8).transpose(1, 2) for t in (x, y))
    return functional.scaled_dot_product_attention(query, key, key, is_causal=True)


def pick(x: Any, y: Any) -> Any:
    rows = torch.arange(x.shape[0] - 1, -1, -2, device=x.device)
    return torch.cat([x[rows], torch.where(y > 0, x, y).flip(1)])


# Each takes two matrices of one shape. With the category of its tolerance.
FUNCTIONS: dict[str, tuple[Function, str]] = {
    "pointwise": (lambda x, y: torch.sigmoid(x * y + 1) * y.abs().sqrt() - x.clamp(0), "compile"),
    "reduction": (lambda x, y: (x * y).softmax(1) + x.var(0) + y.amax(1, True), "reduction"),
    "matmul": (lambda x, y: functional.gelu(x @ y.t() + y[:, 0]), "matmul"),
    "normalization": (lambda x, y: functional.layer_norm(x + y, x.shape[1:]), "norm"),
    "indexing": (pick, "compile"),
    "mutation": (write_through_views, "reduction"),
    "attention": (attend, "sdpa"),
}


def compiled(scene: Scene, function: Function, dynamic: bool = False) -> Function:
    if scene.is_reference:
        return function
    # Its pool of processes would outlive a crash, and take longer to start than to compile.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    torch.compiler.reset()
    backend = scene.compile_backend or "inductor"
    traced = torch.compile(
        lambda *args: (function(*args), torch.compiler.is_compiling()),
        backend=backend,
        fullgraph=True,
        dynamic=dynamic,
    )

    def call(*args: Any) -> Any:
        result, was_compiled = traced(*args)
        scene.require(was_compiled, f"it ran in eager mode, and {backend} never saw it", "fallback")
        return result

    return call


def operators(scene: Scene) -> None:
    function, category = FUNCTIONS[scene.op]
    dynamic = scene.check == "dynamic"
    call = compiled(scene, function, dynamic)
    for shape in [(7, 37), (19, 64), (3, 131)] if dynamic else [(7, 37)] * 2:
        x, y = scene.random(*shape), scene.random(*shape)
        scene.show(f"the result for {list(shape)}", call(x, y), category)
        scene.show("the first input, afterwards", x, category)


def training(scene: Scene) -> None:
    layers = nn.Linear(12, 33), nn.LayerNorm(33), nn.GELU(), nn.Linear(33, 5)
    model = scene.adopt(nn.Sequential(*layers))
    dynamic = scene.check == "dynamic_training"
    loss_of = compiled(scene, lambda x, y: functional.cross_entropy(model(x), y), dynamic)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)
    for step, batch in enumerate([9, 14, 3] if dynamic else [9] * 3, 1):
        optimizer.zero_grad()
        loss = loss_of(scene.random(batch, 12), scene.indices(5, batch))
        loss.backward()
        optimizer.step()
        scene.show(f"the loss of step {step}", loss)
        scene.show_gradients(model)
