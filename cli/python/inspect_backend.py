"""Tells `torchcts doctor` what only the interpreter under test knows, a JSON line for each fact.

A fact is printed as soon as it is known, since the next step may crash.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import traceback
from typing import Any


def tell(**facts: object) -> None:
    print(f"\ntorchcts-facts {json.dumps(facts)}", flush=True)


def try_import(name: str, fact: str) -> Any:
    try:
        return importlib.import_module(name)
    except BaseException as error:
        tell(**{fact: "".join(traceback.format_exception_only(error)).strip()})
        return None


def count_devices(torch: Any) -> dict[str, int]:
    counts = {"cpu": 1}
    for name in (torch._C._get_privateuse1_backend_name(), "cuda", "mps", "xpu", "hpu", "mtia"):
        try:
            module = getattr(torch, name)
            if module.is_available():
                counts[name] = module.device_count()
        except Exception:
            continue  # A device that this PyTorch does not have.
    return counts


def main(backend: str, library: str, device: str) -> None:
    sys.path[0] = os.getcwd()  # As the executor's host has it.
    peers = importlib.metadata.distributions(name="torchcts")
    tell(
        python=platform.python_version(),
        executable=sys.executable,
        numpy=importlib.util.find_spec("numpy") is not None,
        peer=next((peer.version for peer in peers), ""),
        beside_peer=any(True for _ in importlib.metadata.distributions(name="torchctsd")),
    )
    if (torch := try_import("torch", "torch_error")) is None:
        return
    tell(torch=torch.__version__, torch_dir=os.path.dirname(torch.__file__))
    if backend and try_import(backend, "backend_error") is None:
        return
    try:
        ctypes.CDLL(library or None, ctypes.RTLD_GLOBAL)
    except OSError as error:
        tell(backend_error=str(error))
        return
    tell(backend=backend)
    devices = count_devices(torch)
    if device != "auto":
        try:
            torch.ones(2).to(device).cpu()
            devices.setdefault(device.partition(":")[0], 1)
        except Exception as error:
            tell(device_error=str(error).partition("\n")[0])
    tell(devices=devices)


if __name__ == "__main__":
    main(*sys.argv[1:])
