"""Turns what reaches PyTorch's dispatcher into calls: an overload and its arguments, as data."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# A few samples have hundreds of megabytes. Those keep a prime number of elements, to be repeated.
LARGEST_STORAGE = 1 << 20
REPEATED_ELEMENTS = 16381


class UnrecordableError(Exception):
    """An argument that a call cannot hold: a sparse tensor, a generator."""


@dataclass
class Captured:
    """One call, with the values that its tensors had before it ran."""

    overload: str
    data: dict[str, Any] | None  # None if it could not be recorded.
    raised: bool = False

    @functools.cached_property
    def options(self) -> str:
        """Equal for calls that differ only in their tensors' values and extents."""
        assert self.data is not None
        tensors = [(t["dtype"], [min(n, 2) for n in t["sizes"]]) for t in self.data["tensors"]]
        return repr((self.overload, self.data["args"], tensors))


def short_name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def is_dense(value: object) -> bool:
    return not isinstance(value, torch.Tensor) or (
        value.layout == torch.strided
        and value.device.type == "cpu"
        and not (value.is_nested or value.is_quantized or value._is_zerotensor())
    )


def encode_tensor(tensor: Any) -> dict[str, Any]:
    if not is_dense(tensor):
        raise UnrecordableError
    storage = tensor.untyped_storage()
    encoded: dict[str, Any] = {"dtype": short_name(tensor.dtype), "sizes": list(tensor.shape)}
    kept = storage.nbytes()
    if kept > LARGEST_STORAGE:
        encoded["repeat_to"] = kept // tensor.itemsize
        kept = REPEATED_ELEMENTS * tensor.itemsize
    encoded["data"] = ctypes.string_at(storage.data_ptr(), kept)
    if not tensor.is_contiguous() or tensor.storage_offset():
        encoded.update(strides=list(tensor.stride()), offset=tensor.storage_offset())
    if tensor.is_conj():
        encoded["conj"] = True
    if tensor.is_neg():
        encoded["neg"] = True
    return encoded


def encode_call(overload: str, arguments: dict[str, Any]) -> dict[str, Any]:
    tensors: list[dict[str, Any]] = []
    numbers: dict[int, int] = {}  # One tensor that is passed twice stays one tensor.

    def encode(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if id(value) not in numbers:
                numbers[id(value)] = len(tensors)
                tensors.append(encode_tensor(value))
            return {"tensor": numbers[id(value)]}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        if isinstance(value, complex):
            return {"complex": [encode(value.real), encode(value.imag)]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if isinstance(value, torch.dtype | torch.memory_format) or value is torch.strided:
            return short_name(value)
        if isinstance(value, torch.device) and value.type == "cpu":
            return "device"
        if value is None or isinstance(value, bool | int | float | str):
            return value
        raise UnrecordableError

    args = {name: encode(value) for name, value in arguments.items()}
    return {"op": overload, "args": args, "tensors": tensors}


@functools.cache
def argument_names(func: Any) -> list[str]:
    return [argument.name for argument in func._schema.arguments]


class Capture(TorchDispatchMode):  # type: ignore[misc]
    """Keeps every ATen call. Under inference_mode those are whole composites; else their parts."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Captured] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first call imports all of torch._dynamo.

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.namespace != "aten":
            return func(*args, **kwargs)
        names = argument_names(func)
        call = Captured(func.name(), None, raised=True)
        self.calls.append(call)
        try:
            data = encode_call(call.overload, dict(zip(names, args, strict=False)) | kwargs)
        except UnrecordableError:
            data = None
        call.data = data
        result = func(*args, **kwargs)
        call.raised = False
        if not all(map(is_dense, result if isinstance(result, list | tuple) else [result])):
            call.data = None
        return result


def capture(action: Callable[[], object]) -> tuple[list[Captured], Exception | None]:
    """The calls that `action` makes, and what it raised."""
    mode = Capture()
    try:
        with mode:
            action()
    except Exception as error:
        return mode.calls, error
    return mode.calls, None
