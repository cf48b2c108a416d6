"""Makes PyTorch's test package, which holds its sample databases, fit to import."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import sys
import types
import unittest
from typing import Any

import torch


@functools.cache
def load(name: str) -> Any:
    """Imports torch.testing._internal.NAME, which takes seconds."""
    if "expecttest" not in sys.modules and importlib.util.find_spec("expecttest") is None:
        # That package imports it, but no sample needs it.
        stand_in = types.ModuleType("expecttest")
        stand_in.__dict__["TestCase"] = unittest.TestCase
        sys.modules["expecttest"] = stand_in
    sys.argv[1:] = []  # It reads the command line.
    # PyTorch 2.7's samples import packaging, though its wheel does not ask for it. A recent
    # setuptools, which they import too, brings and needs a fuller copy than PyTorch's.
    with contextlib.suppress(ImportError):
        importlib.import_module("setuptools")
    if "packaging" not in sys.modules and importlib.util.find_spec("packaging") is None:
        sys.modules["packaging"] = importlib.import_module("torch._vendor.packaging")
    module = importlib.import_module(f"torch.testing._internal.{name}")
    # It forbids setting torch.backends' flags, which a user's tests may do.
    vars(torch.backends)["__allow_nonbracketed_mutation_flag"] = True
    return module
