"""The parts of a training loop around the model and the optimizer."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.utils import checkpoint, data

from .scene import Scene


def perceptron(scene: Scene) -> Any:
    return scene.adopt(nn.Sequential(nn.Linear(12, 33), nn.Tanh(), nn.Linear(33, 5)))


def backward(scene: Scene, output: Any) -> None:
    output.backward(scene.random(*output.shape).to(output.dtype))


def clipping(scene: Scene) -> None:
    model = perceptron(scene)
    backward(scene, model(scene.random(9, 12)))
    foreach = scene.check == "foreach_clipping"
    if scene.trial == "value":
        nn.utils.clip_grad_value_(model.parameters(), 0.25, foreach=foreach)
    else:
        order = float(scene.trial.removeprefix("norm_"))
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5, order, foreach=foreach)
        scene.show("the norm", norm)
    scene.show_gradients(model)


def scheduler(scene: Scene) -> None:
    model = perceptron(scene)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
    schedules = torch.optim.lr_scheduler
    on_plateau = scene.trial == "plateau"
    schedule = (
        schedules.ReduceLROnPlateau(optimizer, patience=0, threshold=0.9)
        if on_plateau
        else schedules.OneCycleLR(optimizer, max_lr=0.1, total_steps=6)
    )
    inputs, targets = scene.random(9, 12), scene.random(9, 5)
    for _ in range(5):
        optimizer.zero_grad(set_to_none=False)
        loss = functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        schedule.step(*[loss.detach()] * on_plateau)
    for name, parameter in model.named_parameters():
        scene.show(name, parameter)


def autocast(scene: Scene) -> None:
    """Only what PyTorch casts alike on all of its own devices."""
    scene.computed_in(scene.tested)
    narrow = scene.dtype == scene.tested
    full = torch.float32 if narrow else scene.dtype
    x, images = scene.random(9, 12).to(full), scene.random(2, 3, 7, 7).to(full)
    kernel = scene.random(4, 3, 3, 3).to(full)
    model = perceptron(scene).to(full)
    with torch.autocast(scene.device.type, dtype=scene.tested, enabled=narrow):
        output = model(x)
        scene.show("linear", output)
        scene.show("matmul", x @ x.t())
        scene.show("conv2d", functional.conv2d(images, kernel))
        scene.show("add, which is not cast", x + x)
        loss = functional.mse_loss(output, x[:, :5])
        scene.show("mse_loss", loss)
        with torch.autocast(scene.device.type, enabled=False):
            scene.show("matmul where autocast is off", x @ x.t())
    loss.backward()
    scene.show_gradients(model)
    scene.show("matmul after autocast", x @ x.t())


def gradient_scaling(scene: Scene) -> None:
    model = perceptron(scene)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)
    scaler = torch.amp.GradScaler(scene.device.type, init_scale=1024, growth_interval=2)
    scales = []
    for step in range(5):
        optimizer.zero_grad()
        scaler.scale(model(scene.random(9, 12)).square().mean()).backward()
        if step == 2:
            model[2].bias.grad[-1:].fill_(math.inf if scene.trial == "inf" else math.nan)
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    expected = [1024, 2048, 1024, 1024, 2048]
    scene.require(scales == expected, f"the scales were {scales}; expected {expected}")
    for name, parameter in model.named_parameters():
        scene.show(name, parameter)


def checkpointing(scene: Scene) -> None:
    model = perceptron(scene)
    x = scene.random(9, 12).requires_grad_()
    if scene.trial == "sequential":
        output = checkpoint.checkpoint_sequential(model, 2, x, use_reentrant=False)
    else:
        output = checkpoint.checkpoint(model, x, use_reentrant=scene.trial == "reentrant")
    backward(scene, output)
    scene.show("result", output)
    scene.show("the gradient of the input", x.grad)
    scene.show_gradients(model)


def checkpointed_dropout(scene: Scene) -> None:
    """The second forward pass must draw the first one's mask."""
    x = scene.random(40, 50, low=1, high=2).requires_grad_()

    def block(t: Any) -> Any:
        return functional.dropout(t, 0.5) * t

    output = checkpoint.checkpoint(block, x, use_reentrant=scene.trial == "reentrant")
    output.sum().backward()
    expected = 2 * output.detach().cpu() / x.detach().cpu()
    scene.expect("the gradient", x.grad, expected, "backward")


def hooks(scene: Scene) -> None:
    model = perceptron(scene)
    seen = []

    def note(name: str, tensor: Any) -> Any:
        seen.append(name)
        scene.show(f"what the {name} hook got", tensor)
        return tensor * 2

    model[0].register_forward_pre_hook(lambda _, args: note("forward_pre", args[0]))
    model[1].register_forward_hook(lambda _, args, output: note("forward", output))
    model[2].register_full_backward_hook(lambda _, inputs, outputs: (note("backward", inputs[0]),))
    model[0].weight.register_hook(lambda gradient: note("tensor", gradient))
    model[0].bias.register_hook(lambda _: seen.append("removed")).remove()
    backward(scene, model(scene.random(9, 12)))
    expected = ["forward_pre", "forward", "backward", "tensor"]
    scene.require(seen == expected, f"the hooks ran as {seen}; expected {expected}")
    scene.show_gradients(model)


def loading(scene: Scene) -> None:
    pinned = scene.check == "pinned"
    if pinned:
        scene.need_accelerator()
    inputs, labels = scene.draw(23, 12), torch.arange(23)
    # A forked worker may never touch the device; this is how users meet that.
    loader = data.DataLoader(
        data.TensorDataset(inputs, labels),
        batch_size=5,
        shuffle=True,
        pin_memory=pinned,
        num_workers=int(scene.trial == "worker"),
        multiprocessing_context="fork" if scene.trial == "worker" else None,
    )
    batches = []
    for batch in loader:
        if pinned:
            scene.require(all(t.is_pinned() for t in batch), "a batch is not in pinned memory")
        batches.append([t.to(scene.device, non_blocking=pinned) for t in batch])
    rows, order = (torch.cat(column) for column in zip(*batches, strict=True))
    scene.require_here("a batch", rows)
    scene.expect("the labels, sorted", order.cpu().sort().values, labels)
    scene.expect("the rows", rows, inputs[order.cpu().clamp(0, 22)])
