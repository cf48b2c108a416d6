"""Answers one request of worker/executor/scenes/python.cc."""

from __future__ import annotations

import ctypes
import importlib
import json
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

import torch

from .scene import NotApplicableError, Scene

HERE = Path(__file__).parent
Exchange = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)


class FailedTestError(Exception):
    """A user's test failed, and pytest has described how."""

    def __init__(self, kind: str, message: str, report: str) -> None:
        super().__init__(message)
        self.kind, self.report = kind, report


def is_ours(error: BaseException) -> bool:
    """On CPU: whether the scenario is broken, and not a kernel."""
    raised_here = Path(traceback.extract_tb(error.__traceback__)[-1].filename).parent == HERE
    slips = AttributeError | LookupError | NameError | TypeError
    return isinstance(error, ImportError) or (raised_here and isinstance(error, slips))


def serve(address: int) -> None:
    exchange = Exchange(address)

    def send(kind: str, tensor: Any, **fields: Any) -> str:
        if not isinstance(tensor, torch.Tensor | None):
            raise TypeError(f"expected a tensor, and got {type(tensor).__name__}")
        message = json.dumps({"kind": kind, **fields}, ensure_ascii=False)
        pointer = None if tensor is None else tensor._cdata
        return str(exchange(message.encode(errors="replace"), pointer).decode(errors="replace"))

    request = json.loads(exchange(None, None))
    if request["folder"] and request["folder"] not in sys.path:
        sys.path.insert(1, request["folder"])  # After a run's wheel.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module, _, name = request["function"].partition(":")
            function = getattr(importlib.import_module(f".{module}", __package__), name)
            value = function(Scene(send, **request["scene"]), **request["arguments"])
        send("returned", None, value=value)
    except NotApplicableError as why:
        send("left_out", None, reason=why.reason, detail=str(why))
    except FailedTestError as test:
        send("raised", None, type=test.kind, message=str(test), traceback=test.report)
    except BaseException as error:
        # A backend's own assertion is an error of its code, and no comparison of ours.
        kind = "RuntimeError" if isinstance(error, AssertionError) else type(error).__name__
        if request["scene"]["is_reference"] and is_ours(error):
            kind = "HarnessError"
        message = str(error) or repr(error)
        trace = "".join(traceback.format_exception(error, limit=-12))
        send("raised", None, type=kind, message=message, traceback=trace)
