"""Importing this adds the device `sim` to PyTorch, with the faults that the environment names."""

from __future__ import annotations

from pathlib import Path

import torch

from . import autocast, device_module

torch.ops.load_library(str(Path(__file__).with_name("libtorchcts_sim.so")))
_library = torch.ops.torchcts_sim
if _error := _library.load_error():
    raise ImportError(_error)

torch.utils.rename_privateuse1_backend("sim")
torch._register_device_module("sim", device_module)
torch.utils.generate_methods_for_privateuse1_backend()
autocast.register()


def set_faults(faults: str = "", legal: str = "") -> None:
    """Replaces all faults and legal differences, written as in the environment variables."""
    _library.configure(faults, legal)


def resolve(fault: str) -> list[str]:
    """Spells a fault out, as KIND:OVERLOAD[:PARAMETER] for each overload that it goes into."""
    return _library.resolve(fault)


def fault_kinds() -> dict[str, list[str]]:
    """Each kind of fault, with the dtypes that can trigger it; none where any can."""
    return {name: dtypes for name, *dtypes in map(str.split, _library.kinds(False))}


def legal_differences() -> list[str]:
    return [row.split()[0] for row in _library.kinds(True)]


def trigger_count() -> int:
    """How many calls have met a fault or a legal difference since `set_faults`."""
    return _library.trigger_count()
