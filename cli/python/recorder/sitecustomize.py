"""Starts the recorder once PyTorch is imported. `torchcts record` puts this on PYTHONPATH."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

OWN_FOLDER = os.path.dirname(os.path.abspath(__file__))


class AfterTorch:
    """Finds nothing itself: it wraps the loader that the other finders give for torch."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self._asking:
            return None
        self._asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._asking = False
        if spec is None or spec.loader is None:
            return spec
        load = spec.loader.exec_module

        def load_and_record(module: Any) -> None:
            load(module)
            sys.meta_path.remove(self)
            if not os.path.isdir(self._folder):  # This process has outlived `torchcts record`.
                return
            sys.path.append(OWN_FOLDER)  # The script may have replaced the path.
            importlib.import_module("torchcts_recorder.mode").start(self._folder)
            sys.path.pop()

        spec.loader.exec_module = load_and_record
        return spec


def run_the_shadowed_one() -> None:
    others = [entry for entry in sys.path if os.path.abspath(entry) != OWN_FOLDER]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if "TORCHCTS_RECORD_INTO" in os.environ:
    sys.meta_path.insert(0, AfterTorch(os.environ["TORCHCTS_RECORD_INTO"]))
run_the_shadowed_one()
