"""A vision transformer: patches, a class token, norms before each block, attention by hand."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

CLASSES, WIDTH, HEADS, LAYERS, SIDE, PATCH = 100, 96, 3, 2, 56, 8


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.project = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, states: Any) -> Any:
        heads = self.attend(states).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.unbind(0)
        weights = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1)
        states = states + self.project((weights @ value).transpose(1, 2).flatten(2))
        return states + self.feed(states)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.token = nn.Parameter(0.02 * torch.randn(1, 1, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(1, (SIDE // PATCH) ** 2 + 1, WIDTH))
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, images: Any) -> Any:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        states = torch.cat([self.token.expand(len(images), -1, -1), patches], dim=1)
        return self.head(self.layers(states + self.positions)[:, 0])

    def batch(self) -> tuple[Any, ...]:
        return torch.randn(2, 3, SIDE, SIDE), torch.randint(CLASSES, (2,))

    def infer(self, images: Any, labels: Any) -> None:
        self(images).argmax(-1)

    def loss(self, images: Any, labels: Any) -> Any:
        return functional.cross_entropy(self(images), labels, label_smoothing=0.1)

    def optimizer(self) -> Any:
        return torch.optim.AdamW(self.parameters())
