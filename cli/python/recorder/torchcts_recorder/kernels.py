"""Runs a kernel as it runs unrecorded.

Beneath a mode, PyTorch switches off every dispatch key that comes before the mode's. The calls that
a kernel makes itself would then ignore a conjugate bit, say, and give another result.
"""

from __future__ import annotations

import threading
from typing import Any

import torch

from torchcts_recorder.operators import Operator

Key, Keys = torch._C.DispatchKey, torch._C.DispatchKeySet
LAZY_VALUES = Keys(Key.Conjugate) | Keys(Key.Negative) | Keys(Key.ZeroTensor)
VERSIONS = Keys(Key.ADInplaceOrView)
AUTOCAST = Keys(Key.AutocastCPU)


class Kernels(threading.local):
    def __init__(self) -> None:
        # Whether autocast is on inside the call that is running. None outside any.
        self._casts: bool | None = None

    def run(self, op: Operator, kernel: Any, *args: Any) -> Any:
        outer = self._casts
        casts = op.may_cast_inside and (was_autocast_on() if outer is None else outer)
        excluded = torch._C._dispatch_tls_local_exclude_set() - LAZY_VALUES
        if casts:
            excluded -= AUTOCAST
        if op.writes_through_others:
            excluded -= VERSIONS
        included = torch._C._dispatch_tls_local_include_set()
        try:
            self._casts = casts
            with torch._C._ForceDispatchKeyGuard(included, excluded):
                return kernel(*args)
        finally:
            self._casts = outer


def was_autocast_on() -> bool:
    """When the script made its call."""
    with torch._C._RestorePythonTLSSnapshot():
        return bool(torch.is_autocast_enabled("cpu"))
