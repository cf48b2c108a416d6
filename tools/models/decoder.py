"""A language model: RMS norms, rotary embeddings, grouped queries, SwiGLU and a cache."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, KEY_HEADS, LAYERS = 1000, 128, 4, 2, 2
HEAD_WIDTH = WIDTH // HEADS
NEW_TOKENS = 3


def rotate(heads: Any, angles: Any) -> Any:
    first, second = heads.chunk(2, dim=-1)
    return heads * angles.cos() + torch.cat([-second, first], dim=-1) * angles.sin()


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(WIDTH, eps=1e-6) for _ in range(2))
        self.attend = nn.Linear(WIDTH, (HEADS + 2 * KEY_HEADS) * HEAD_WIDTH, bias=False)
        self.project = nn.Linear(WIDTH, WIDTH, bias=False)
        self.widen = nn.Linear(WIDTH, 2 * 344, bias=False)
        self.narrow = nn.Linear(344, WIDTH, bias=False)

    def forward(self, states: Any, angles: Any, cache: list[Any]) -> Any:
        heads = self.attend(self.norms[0](states)).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
        query, key, value = heads.split([HEADS, KEY_HEADS, KEY_HEADS], dim=1)
        query, key = rotate(query, angles), rotate(key, angles)
        is_prompt = not cache
        if not is_prompt:
            key, value = torch.cat([cache[0], key], dim=2), torch.cat([cache[1], value], dim=2)
        cache[:] = key, value
        key, value = (each.repeat_interleave(HEADS // KEY_HEADS, dim=1) for each in (key, value))
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=is_prompt)
        states = states + self.project(mixed.transpose(1, 2).flatten(2))
        gate, up = self.widen(self.norms[1](states)).chunk(2, dim=-1)
        return states + self.narrow(functional.silu(gate) * up)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, eps=1e-6)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.frequencies = 10000 ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)

    def forward(self, tokens: Any, caches: list[list[Any]], start: int = 0) -> Any:
        positions = torch.arange(start, start + tokens.shape[1]).float()
        angles = torch.outer(positions, self.frequencies).repeat(1, 2)
        states = self.embed(tokens)
        for layer, cache in zip(self.layers, caches, strict=True):
            states = layer(states, angles, cache)
        return self.head(self.norm(states))

    def batch(self) -> tuple[Any, ...]:
        return (torch.randint(VOCABULARY, (2, 33)),)

    def infer(self, tokens: Any) -> None:
        caches: list[list[Any]] = [[] for _ in self.layers]
        fresh = tokens
        for _ in range(NEW_TOKENS):
            logits = self(fresh, caches, tokens.shape[1] - fresh.shape[1])[:, -1]
            best, choices = (logits / 0.8).topk(40)
            fresh = choices.gather(1, torch.multinomial(best.softmax(-1), 1))
            tokens = torch.cat([tokens, fresh], dim=1)
            (fresh == VOCABULARY - 1).all().item()

    def loss(self, tokens: Any) -> Any:
        logits = self(tokens[:, :-1], [[] for _ in self.layers])
        return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    def optimizer(self) -> Any:
        return torch.optim.AdamW(self.parameters())
