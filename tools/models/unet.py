"""One level of a diffusion U-Net: a time embedding, group norms, cross-attention, down and up."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

LATENTS, WIDTH, HEADS, SIDE, STEPS = 4, 32, 2, 16, 1000


def activated(inputs: int, outputs: int) -> Any:
    return nn.Sequential(
        nn.GroupNorm(8, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)
    )


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first, self.second = activated(inputs, WIDTH), activated(WIDTH, WIDTH)
        self.time = nn.Linear(WIDTH, WIDTH)
        self.shortcut = nn.Conv2d(inputs, WIDTH, 1)

    def forward(self, images: Any, time: Any) -> Any:
        states = self.first(images) + self.time(functional.silu(time))[:, :, None, None]
        return self.shortcut(images) + self.second(states)


class CrossAttention(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.project = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.gated = nn.Linear(WIDTH, 2 * WIDTH)

    def forward(self, images: Any, prompt: Any) -> Any:
        states = images.flatten(2).transpose(1, 2)
        heads = (
            each.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for each in (self.query(self.norm(states)), self.key(prompt), self.value(prompt))
        )
        mixed = functional.scaled_dot_product_attention(*heads)
        states = states + self.project(mixed.transpose(1, 2).flatten(2))
        value, gate = self.gated(states).chunk(2, dim=-1)
        return (states + value * functional.gelu(gate)).transpose(1, 2).reshape(images.shape)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Conv2d(LATENTS, WIDTH, 3, padding=1)
        self.down, self.up = Residual(WIDTH), Residual(2 * WIDTH)
        self.halve = nn.Conv2d(WIDTH, WIDTH, 3, stride=2, padding=1)
        self.attention = CrossAttention()
        self.leave = activated(WIDTH, LATENTS)
        self.signal = torch.cumprod(1 - torch.linspace(1e-4, 0.02, STEPS), 0)

    def forward(self, latents: Any, steps: Any, prompt: Any) -> Any:
        angles = steps[:, None].float() * torch.exp(-9.2 * torch.arange(WIDTH // 2) / (WIDTH // 2))
        time = torch.cat([angles.sin(), angles.cos()], dim=-1)
        kept = self.down(self.enter(latents), time)
        coarse = self.attention(self.halve(kept), prompt)
        doubled = functional.interpolate(coarse, scale_factor=2.0, mode="nearest")
        return self.leave(self.up(torch.cat([doubled, kept], dim=1), time))

    def batch(self) -> tuple[Any, ...]:
        latents, prompt = torch.randn(2, LATENTS, SIDE, SIDE), torch.randn(2, 77, WIDTH)
        return latents, torch.randint(STEPS, (2,)), prompt

    def infer(self, latents: Any, steps: Any, prompt: Any) -> None:
        signal = self.signal[steps].view(-1, 1, 1, 1)
        noise = self(latents, steps, prompt)
        ((latents - (1 - signal).sqrt() * noise) / signal.sqrt()).clamp(-1, 1)

    def loss(self, latents: Any, steps: Any, prompt: Any) -> Any:
        signal = self.signal[steps].view(-1, 1, 1, 1)
        noise = torch.randn_like(latents)
        noisy = signal.sqrt() * latents + (1 - signal).sqrt() * noise
        return functional.mse_loss(self(noisy, steps, prompt), noise)

    def optimizer(self) -> Any:
        return torch.optim.AdamW(self.parameters())
