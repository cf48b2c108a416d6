"""The module that PyTorch keeps for a device, such as torch.cuda."""

from __future__ import annotations

import gc
from typing import Any

import torch

from .scene import NotApplicableError, Scene

# Float32 elements in 2 MB: above what allocators round to, and too few to strain any device.
ELEMENTS = 1 << 19


def offered(scene: Scene, name: str, reason: str = "no_device_module") -> Any:
    """A function that a device's module may well lack."""
    function = getattr(getattr(torch, scene.device.type, None), name, None)
    if function is None:
        raise NotApplicableError(reason, f"there is no torch.{scene.device.type}.{name}")
    return function


def availability(scene: Scene) -> None:
    module = torch.get_device_module(scene.device)
    scene.require(module.is_available() is True, "is_available() is not True")
    count = module.device_count()
    enough = isinstance(count, int) and count > (scene.device.index or 0)
    scene.require(enough, f"device_count() is {count!r}, and {scene.device} is in use")


def factories(scene: Scene) -> None:
    with torch.device(scene.device):
        scene.require_here("a tensor made under torch.device", torch.empty(3))
    scene.require_here("a tensor made with no index", torch.empty(3, device=scene.device.type))
    scene.require(torch.empty(3).is_cpu, "the default device was not restored", "wrong_device")


def selection(scene: Scene) -> None:
    scene.need_accelerator()
    select = offered(scene, "set_device", "set_device_not_supported")
    current = offered(scene, "current_device")
    try:
        for index in range(offered(scene, "device_count")()):
            select(index)
            scene.require(current() == index, f"after set_device({index}) it is {current()!r}")
    finally:
        select(scene.device.index)


def synchronization(scene: Scene) -> None:
    host = scene.draw(ELEMENTS)
    there = scene.put(host).neg_()
    back = there.to("cpu", non_blocking=True)
    offered(scene, "synchronize")()
    scene.expect("a copy that did not block, after synchronize()", back, -host)


def counter(scene: Scene) -> Any:
    """Reads the bytes that live tensors hold, once nothing is pending."""
    scene.need_accelerator()
    name = "current_allocated_memory" if scene.device.type == "mps" else "memory_allocated"
    read = offered(scene, name)

    def allocated() -> Any:
        gc.collect()
        getattr(getattr(torch, scene.device.type), "synchronize", int)()
        return read()

    return allocated


def allocation(scene: Scene) -> None:
    allocated = counter(scene)
    before = allocated()
    block = scene.random(ELEMENTS)
    grown = allocated() - before
    scene.require(
        block.nbytes <= grown <= 2 * block.nbytes,
        f"a tensor of {block.nbytes} bytes raised the allocated bytes by {grown}",
    )
    view = block[5:]
    del block
    scene.require(allocated() - before == grown, "the count fell while a view was alive")
    del view
    left = allocated() - before
    scene.require(left == 0, f"{left} bytes stayed allocated after the tensor was freed")


def peak(scene: Scene) -> None:
    allocated = counter(scene)
    highest = offered(scene, "max_memory_allocated")
    reset = offered(scene, "reset_peak_memory_stats")
    before = allocated()
    reset()
    size = scene.random(ELEMENTS).nbytes
    scene.require(highest() >= before + size, f"the peak missed a tensor of {size} bytes")
    now = allocated()
    reset()
    scene.require(highest() == now, f"after a reset the peak is {highest()}, with {now} allocated")


def cache(scene: Scene) -> None:
    allocated = counter(scene)
    reserved, empty = offered(scene, "memory_reserved"), offered(scene, "empty_cache")
    host = scene.draw(ELEMENTS)
    kept = scene.put(host)
    scene.random(ELEMENTS)
    live, held = allocated(), reserved()
    scene.require(held >= live, f"{held} bytes are reserved, and {live} allocated")
    empty()
    scene.require(allocated() == live, "empty_cache() changed the allocated bytes")
    scene.require(live <= reserved() <= held, f"empty_cache() went from {held} to {reserved()}")
    scene.random(ELEMENTS)
    scene.expect("a tensor that lived through empty_cache()", kept, host)


def leaks(scene: Scene) -> None:
    allocated = counter(scene)

    def work() -> None:
        x = scene.random(64, 64).requires_grad_(scene.check == "training_leaks")
        total = torch.cat([x @ x.t(), x.relu()])[::2].softmax(1).sum()
        if total.requires_grad:
            total.backward()
        total.item()

    # Libraries keep workspaces from their first calls.
    for _ in range(5):
        work()
    before = allocated()
    for _ in range(50):
        work()
    grown = allocated() - before
    scene.require(grown <= 0, f"50 rounds of the same work left {grown} more bytes allocated")


def random_state(scene: Scene) -> None:
    def draw() -> Any:
        return torch.rand(1000, device=scene.device)

    torch.manual_seed(scene.seed)
    first = draw()
    if scene.trial == "manual_seed":
        torch.manual_seed(scene.seed)
        scene.expect("the draw after the same seed", draw(), first)
    else:
        owner = torch if scene.device.type == "cpu" else torch.get_device_module(scene.device)
        state = owner.get_rng_state()
        second = draw()
        owner.set_rng_state(state)
        scene.expect("the draw after the state was restored", draw(), second)
    scene.require(not torch.equal(draw().cpu(), first.cpu()), "a later draw repeats the first")
