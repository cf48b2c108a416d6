"""Finds a call's entry in the journal, and writes one for a call that is new."""

from __future__ import annotations

from typing import Any

import torch

from torchcts_recorder.journal import Journal
from torchcts_recorder.operators import DECIDING, Operator
from torchcts_recorder.tensors import (
    Contents,
    UnrecordableError,
    check_is_plain,
    layout_of,
    number,
    short_name,
)


class MetaCallError(Exception):
    """The call computes nothing, so it is not even counted."""


def structure_of(value: Any, tensors: dict[int, int], floats: list[Any]) -> Any:
    """What makes one call differ from another. This runs for every argument of every call."""
    if isinstance(value, torch.Tensor):
        if value.is_meta:
            raise MetaCallError
        if not value.is_cpu or value.layout != torch.strided or value.is_nested:
            check_is_plain(value)
        place = tensors.setdefault(id(value), len(tensors))
        return (
            value.dtype,
            value.shape,
            value.stride(),
            value.storage_offset(),
            value.is_conj(),
            value.is_neg(),
            place,
        )
    if isinstance(value, (list, tuple)):
        return tuple([structure_of(item, tensors, floats) for item in value])
    if isinstance(value, (float, complex)):
        floats.append(value)
        return float
    if isinstance(value, torch.device) and value.type == "meta":
        raise MetaCallError
    return None if isinstance(value, torch.Generator) else value


class Calls:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._contents = Contents()

    def place(self, op: Operator, arguments: dict[str, Any], **facts: Any) -> int | None:
        """`facts` go into the entry. None for a call that is not to be counted."""
        try:
            if not op.is_aten:
                if any(isinstance(x, torch.Tensor) and x.is_meta for x in arguments.values()):
                    raise MetaCallError
                raise UnrecordableError("it is not one of ATen's operators")
            floats: list[Any] = []
            structure = structure_of(tuple(arguments.values()), {}, floats)
            key = (op.name, tuple(arguments), structure, *facts.values())
            return self.journal.place(
                op.name, key, tuple(floats), lambda: facts | self._describe(op, arguments)
            )
        except MetaCallError:
            return None
        except UnrecordableError as error:
            return self.journal.place_unkept(op.name, str(error))
        except (RuntimeError, TypeError, ValueError):  # The script must go on as it would.
            return self.journal.place_unkept(op.name, "its arguments could not be read")

    def place_of_done(self, op: Operator, place: int | None, result: Any) -> int | None:
        """Only its result shows that a call on plain tensors makes one of another kind."""
        try:
            for item in result if isinstance(result, (list, tuple)) else (result,):
                if isinstance(item, torch.Tensor) and (
                    item.layout != torch.strided or item.is_nested or item.is_quantized
                ):
                    check_is_plain(item, "gives")
        except UnrecordableError as error:
            return None if place is None else self.journal.place_unkept(op.name, str(error))
        return place

    def _describe(self, op: Operator, arguments: dict[str, Any]) -> dict[str, Any]:
        tensors: list[dict[str, Any]] = []
        places: dict[int, int] = {}

        def describe(name: str, value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                if id(value) not in places:
                    places[id(value)] = len(tensors)
                    tensors.append(self._describe_tensor(op, name, value))
                return {"tensor": places[id(value)]}
            if isinstance(value, (list, tuple)):
                return [describe(name, item) for item in value]
            if isinstance(value, (torch.dtype, torch.memory_format)) or value is torch.strided:
                return short_name(value)
            if isinstance(value, torch.device) and value.type == "cpu":
                return "device"
            if value is None or isinstance(value, torch.Generator):
                return None
            if isinstance(value, (bool, int, float, complex, str)):
                return number(value)
            raise UnrecordableError(f"its argument {name} is a {type(value).__name__}")

        # Reading the tensors makes calls too.
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
            args = {name: describe(name, value) for name, value in arguments.items()}
        return {"args": args, "tensors": tensors}

    def _describe_tensor(self, op: Operator, name: str, tensor: Any) -> dict[str, Any]:
        check_is_plain(tensor)
        layout = layout_of(tensor, with_storage=op.reads_storage and name == "self")
        if name in op.unread or tensor._is_zerotensor():
            return layout
        decides = bool(DECIDING.search(name))
        return layout | self._contents.of(tensor, decides, has_structure=name in op.structured)
