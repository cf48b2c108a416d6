"""torch.save and torch.load, and their kin."""

from __future__ import annotations

import copy
import io
import pickle
from typing import Any

import torch
from torch import nn

from .scene import Scene


def reloaded(value: Any, map_location: Any = None) -> Any:
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, map_location, weights_only=False)


def tensor(scene: Scene) -> None:
    host = scene.draw(5, 7, low=0, high=100)
    there = scene.put(host)
    ways = {
        "save": lambda: reloaded(there),
        "to_device": lambda: reloaded(host, scene.device),
        "to_cpu": lambda: reloaded(there, "cpu"),
        "pickle": lambda: pickle.loads(pickle.dumps(there)),
        "deepcopy": lambda: copy.deepcopy(there),
    }
    loaded = ways[scene.trial]()
    wanted = torch.device("cpu") if scene.trial == "to_cpu" else scene.device
    scene.require(loaded.device == wanted, f"it was loaded to {loaded.device}", "wrong_device")
    scene.show("the loaded tensor", loaded, anywhere=True)
    scene.expect("the loaded tensor", loaded, host, "serialization")


def views(scene: Scene) -> None:
    def views_of(base: Any) -> list[Any]:
        return [base, base.t(), base[2:, 1::2], base[3, 4], base[:0]]

    host = scene.draw(5, 7)
    loaded = reloaded(views_of(scene.put(host)))
    for number, (view, expected) in enumerate(zip(loaded, views_of(host), strict=True)):
        scene.require_here(f"view {number}", view)
        scene.expect(f"view {number}", view, expected, "serialization")
    if scene.has_strides:
        loaded[0].neg_()
        scene.expect("a loaded view, after its loaded base changed", loaded[1], -host.t())


def network(scene: Scene) -> Any:
    return scene.adopt(nn.Sequential(nn.Linear(6, 9), nn.BatchNorm1d(9), nn.Linear(9, 2)))


def expect_state(scene: Scene, model: Any, original: Any, category: str) -> None:
    for name, value in model.state_dict().items():
        scene.require_here(name, value)
        scene.expect(name, value, original.state_dict()[name], category)


def model(scene: Scene) -> None:
    original = network(scene)
    if scene.trial == "whole":
        loaded = reloaded(original)
    else:
        loaded = network(scene)
        where = "cpu" if scene.trial == "through_cpu" else None
        loaded.load_state_dict(reloaded(original.state_dict(), where))
    expect_state(scene, loaded, original, "serialization")


def optimizer(scene: Scene) -> None:
    """Training that is resumed goes on as if it had not stopped."""
    first, second = network(scene), network(scene)
    steppers = [torch.optim.Adam(m.parameters(), lr=0.1, foreach=False) for m in (first, second)]

    def step(models: list[Any]) -> None:
        for parameters in zip(*(m.parameters() for m in models), strict=True):
            gradient = scene.random(*parameters[0].shape)
            for parameter in parameters:
                parameter.grad = gradient.clone()
        for stepper in steppers[: len(models)]:
            stepper.step()

    step([first])
    saved = reloaded([first.state_dict(), steppers[0].state_dict()], "cpu")
    second.load_state_dict(saved[0])
    steppers[1].load_state_dict(saved[1])
    step([first, second])
    expect_state(scene, second, first, "optimizer")
