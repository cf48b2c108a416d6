"""Calls a user's decoder of packed weights."""

from __future__ import annotations

import pkgutil

import torch

from .scene import Scene


def decode(
    scene: Scene,
    name: str,
    packed: list[int],
    scales: list[float],
    zero_points: list[float],
    count: int,
) -> None:
    entry = f"the manifest's custom_container_decoders.{scene.op}, {name!r},"
    try:
        decoder = pkgutil.resolve_name(name)
    except Exception as error:
        raise ImportError(f"{entry} cannot be loaded: {error!r}") from error
    if not callable(decoder):
        raise TypeError(f"{entry} is no function")
    scale, zero_point = (
        scene.put(torch.tensor(part, dtype=torch.float32)) if part else None
        for part in (scales, zero_points)
    )
    codes = scene.put(torch.tensor(packed, dtype=torch.uint8))
    result = decoder(codes, scale, zero_point, (count,), torch.float32, scene.device)
    if not isinstance(result, torch.Tensor):
        raise TypeError(f"{entry} returned {type(result).__name__}, and must return a tensor")
    scene.require_here("the decoder's result", result)
    scene.give(result)
