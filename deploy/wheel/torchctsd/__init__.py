"""Starts the programs in this package, on the PyTorch of the environment that it is in."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn


def launch(name: str) -> NoReturn:
    program = os.path.join(os.path.dirname(__file__), "bin", name)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    environment = {**os.environ, "TORCHCTS_OWN_PYTHON": sys.executable}
    os.execve(program, [program, *sys.argv[1:]], environment)


def client() -> NoReturn:
    launch("torchcts")


def coordinator() -> NoReturn:
    launch("torchctsd")


def worker() -> NoReturn:
    launch("torchcts-worker")
