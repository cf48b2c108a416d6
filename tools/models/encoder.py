"""A BERT-style encoder: learned positions, a padding mask, norms after each block, dropout."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, LAYERS, LENGTH = 1000, 128, 4, 2, 48
DROPOUT = 0.1


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.project = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH, eps=1e-12) for _ in range(2))
        self.feed = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, states: Any, mask: Any) -> Any:
        heads = (
            linear(states).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(
            *heads, attn_mask=mask, dropout_p=DROPOUT * self.training
        )
        states = self.norms[0](states + self.drop(self.project(mixed.transpose(1, 2).flatten(2))))
        return self.norms[1](states + self.drop(self.feed(states)))


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH, padding_idx=0)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH, eps=1e-12)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.pool = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Any) -> Any:
        is_padding = (tokens == 0)[:, None, None, :]
        mask = torch.zeros(is_padding.shape).masked_fill(is_padding, torch.finfo().min)
        states = self.norm(self.words(tokens) + self.positions(torch.arange(LENGTH)))
        for layer in self.layers:
            states = layer(states, mask)
        return states

    def batch(self) -> tuple[Any, ...]:
        tokens = torch.randint(1, VOCABULARY, (2, LENGTH))
        tokens[1, 29:] = 0
        return tokens, tokens.masked_fill(torch.rand(tokens.shape) > 0.15, -100)

    def infer(self, tokens: Any, labels: Any) -> None:
        self.pool(self(tokens)[:, 0]).tanh().softmax(-1).argmax(-1)

    def loss(self, tokens: Any, labels: Any) -> Any:
        return functional.cross_entropy(self.head(self(tokens)).flatten(0, 1), labels.flatten())

    def optimizer(self) -> Any:
        return torch.optim.AdamW(self.parameters())
