"""A ResNet: a strided stem, bottlenecks with batch norms, and pooling at both ends."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

CLASSES = 100


def normed(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            normed(inputs, width, 1),
            nn.ReLU(inplace=True),
            normed(width, width, 3, stride),
            nn.ReLU(inplace=True),
            normed(width, 4 * width, 1),
        )
        reshapes = stride != 1 or inputs != 4 * width
        self.shortcut = normed(inputs, 4 * width, 1, stride) if reshapes else nn.Identity()

    def forward(self, images: Any) -> Any:
        return self.path(images).add_(self.shortcut(images)).relu_()


class Model(nn.Sequential):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(
            normed(3, 16, 7, stride=2),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, stride=2, padding=1),
            Bottleneck(16, 16, stride=1),
            Bottleneck(64, 16, stride=1),
            Bottleneck(64, 32, stride=2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(128, CLASSES),
        )

    def batch(self) -> tuple[Any, ...]:
        return torch.randn(2, 3, 56, 56), torch.randint(CLASSES, (2,))

    def infer(self, images: Any, labels: Any) -> None:
        self(images).softmax(-1).topk(5)

    def loss(self, images: Any, labels: Any) -> Any:
        return functional.cross_entropy(self(images), labels)

    def optimizer(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
