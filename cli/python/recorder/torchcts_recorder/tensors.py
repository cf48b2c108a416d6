"""What a recording keeps of a tensor: its layout, and its values or their statistics."""

from __future__ import annotations

import math
from typing import Any

import torch

# worker/executor/vary/fill.cc has this number too.
SMALL = 16
MOST_NUMBERS = 1 << 16
# Of a whole process, so that a recording stays small.
NUMBER_BUDGET = 300_000
LARGEST_MASK = 1 << 26
SAMPLED = 1 << 14
# A prime, whose multiples fall all over a tensor.
SAMPLE_STEP = 2_654_435_761
IGNORE_INDEX = -100


class UnrecordableError(Exception):
    """An argument that a recording cannot hold. The message says which."""


def short_name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def number(value: Any) -> Any:
    """JSON has no NaN, infinity or complex number."""
    if isinstance(value, complex):
        return {"complex": [number(value.real), number(value.imag)]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    return value


def check_is_plain(tensor: Any, verb: str = "takes") -> None:
    kinds = {
        "nested": tensor.is_nested,
        "quantized": tensor.is_quantized,
        short_name(tensor.layout): tensor.layout != torch.strided,
        tensor.device.type: not tensor.is_cpu,
    }
    for kind, holds in kinds.items():
        if holds:
            raise UnrecordableError(f"it {verb} a {kind} tensor")


def layout_of(tensor: Any, with_storage: bool) -> dict[str, Any]:
    layout = {"dtype": short_name(tensor.dtype), "sizes": list(tensor.shape)}
    if with_storage or tensor.storage_offset() or not tensor.is_contiguous():
        layout.update(strides=list(tensor.stride()), offset=tensor.storage_offset())
    if with_storage:
        layout["storage"] = tensor.untyped_storage().nbytes() // tensor.itemsize
    bits = {"conj": tensor.is_conj(), "neg": tensor.is_neg()}
    return layout | {bit: True for bit, is_set in bits.items() if is_set}


def distinct(tensor: Any) -> Any:
    """With one element along each expanded axis."""
    for axis, stride in enumerate(tensor.stride()):
        if stride == 0:
            tensor = tensor.narrow(axis, 0, 1)
    return tensor


def sample_of(tensor: Any) -> Any:
    """Some of its numbers, in float64."""
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.numel() > SAMPLED:
        places = torch.arange(SAMPLED, device="cpu") * SAMPLE_STEP % tensor.numel()
        offsets = torch.zeros_like(places)
        for size, stride in zip(reversed(tensor.shape), reversed(tensor.stride()), strict=True):
            offsets += places % size * stride
            places //= size
        tensor = tensor.as_strided([int(offsets.max()) + 1], [1])[offsets]
    return tensor.double().flatten()


def statistics_of(sample: Any, dtype: Any) -> dict[str, Any]:
    inexact = dtype.is_floating_point or dtype.is_complex
    # These mean something of their own, and would spoil a mean.
    marks = [0.0, float(IGNORE_INDEX)]
    if inexact:
        largest = torch.finfo(dtype).max
        marks = [0.0, math.nan, math.inf, -math.inf, largest, -largest]
    size, shares = len(sample), []
    for mark in marks:
        is_mark = sample.isnan() if math.isnan(mark) else sample == mark
        if count := int(is_mark.sum()):
            shares.append([number(mark), math.floor(1e4 * count / size) / 1e4])
            sample = sample[~is_mark]
    if len(sample) == 0:
        sample = sample.new_zeros(1)
    sample = sample.clamp(-1e150, 1e150)
    figures = {
        "low": sample.min(),
        "high": sample.max(),
        "mean": sample.mean(),
        "deviation": sample.std(correction=0),
    }
    # Rounded, so that not even the extremes of a weight are given away.
    stats: dict[str, Any] = {
        name: float(f"{x.item():.3g}") if inexact else round(x.item())
        for name, x in figures.items()
    }
    return stats | ({"shares": shares} if shares else {})


def is_mask(values: Any) -> bool:
    """It has at most one value beside 0."""
    others = values[values != 0]
    return len(others) == 0 or bool((others == others[0]).all())


def is_whole(values: Any) -> bool:
    """As steps, positions and masks are, and nothing learned. NaN and infinities pass."""
    return not bool((values.frac().abs() > 0).any())


class Contents:
    """Chooses between a tensor's values and its statistics."""

    def __init__(self) -> None:
        self._budget = NUMBER_BUDGET

    def of(self, tensor: Any, decides: bool, has_structure: bool) -> dict[str, Any]:
        """`decides`: if it holds integers, they are positions or lengths."""
        if tensor.numel() == 0:
            return {}
        may_be_weight = tensor.requires_grad or isinstance(tensor, torch.nn.Parameter)
        tensor = distinct(tensor.detach())
        sample = sample_of(tensor)
        if not tensor.is_complex() and not may_be_weight:
            decides = decides and not tensor.is_floating_point()
            if tensor.numel() <= SMALL:
                # A checkpoint's bias, a buffer or a weight's cast looks like any other tensor.
                if has_structure or is_whole(sample):
                    return {"values": [number(x) for x in tensor.flatten().tolist()]}
            elif (decides or is_mask(sample)) and (kept := self._kept(tensor, decides)):
                return kept
        return {"stats": statistics_of(sample, tensor.dtype)}

    def _kept(self, tensor: Any, decides: bool) -> dict[str, Any] | None:
        if tensor.numel() > LARGEST_MASK or (tensor.itemsize == 1 and tensor.is_floating_point()):
            return None
        flat = tensor.flatten()
        starts = (flat[1:] != flat[:-1]).nonzero().flatten() + 1
        as_runs = 2 * (len(starts) + 1) < len(flat)
        cost = 2 * (len(starts) + 1) if as_runs else len(flat)
        # A mask with no long runs is as good as random.
        if cost > min(MOST_NUMBERS, self._budget) or not (decides or 8 * cost < len(flat) + 1024):
            return None
        bounds = [0, *starts.tolist(), len(flat)]
        heads = flat[bounds[:-1]]
        if not decides and not is_mask(heads):
            return None
        self._budget -= cost
        if not as_runs:
            return {"values": [number(x + 0) for x in flat.tolist()]}
        runs = zip(heads.tolist(), bounds, bounds[1:], strict=False)
        return {"runs": [[number(value + 0), end - start] for value, start, end in runs]}
