"""`torch.sim`: the functions that PyTorch and its users expect of a device's module."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

Device = torch.device | str | int | None

_library = torch.ops.torchcts_sim
# Without it, torch.utils.checkpoint does not restore the device's random state.
_initialized = True


def _index(where: Device) -> int:
    if where is not None and not isinstance(where, int):
        where = torch.device(where).index
    return current_device() if where is None else where


def is_available() -> bool:
    return not _library.has_runtime_fault("no_devices")


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return _library.device_count()


def current_device() -> int:
    return torch.accelerator.current_device_index()


def set_device(where: Device) -> None:
    torch.accelerator.set_device_index(_index(where))


@contextlib.contextmanager
def device(where: Device) -> Iterator[None]:
    before = current_device()
    set_device(where)
    try:
        yield
    finally:
        set_device(before)


def get_device_name(where: Device = None) -> str:
    return "sim"


def synchronize(where: Device = None) -> None:
    torch.accelerator.synchronize(_index(where))


def current_stream(where: Device = None) -> torch.Stream:
    return torch.accelerator.current_stream(_index(where))


def manual_seed(seed: int) -> None:
    # The operator takes the seed's 64 bits as a signed number.
    _library.set_seed(current_device(), (seed + 2**63) % 2**64 - 2**63)


def manual_seed_all(seed: int) -> None:
    for index in range(device_count()):
        with device(index):
            manual_seed(seed)


def get_rng_state(device: Device = None) -> torch.Tensor:
    return _library.get_rng_state(_index(device))


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    _library.set_rng_state(_index(device), new_state)


def memory_allocated(device: Device = None) -> int:
    return _library.memory(_index(device))[0]


def max_memory_allocated(device: Device = None) -> int:
    return _library.memory(_index(device))[1]


def memory_reserved(device: Device = None) -> int:
    allocated, _, cached = _library.memory(_index(device))
    return allocated + cached


def reset_peak_memory_stats(device: Device = None) -> None:
    _library.reset_peak(_index(device))


def empty_cache() -> None:
    _library.empty_cache()
