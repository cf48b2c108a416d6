"""Installs what a benchmark needs from PyPI, beside our own PyTorch."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

PEER = "torchcts==0.4.1"


def install(name: str, package: str) -> Path:
    """The programs of a venv that sees this interpreter's packages, and so the same PyTorch."""
    venv = Path(os.environ["TORCHCTS_DEV_CACHE"], f"{name}-{Path(sys.prefix).name}")
    done = venv / package
    if not done.exists():
        print(f"installing {package} in {venv}", flush=True)
        make = [sys.executable, "-m", "venv", "--clear", "--system-site-packages", venv]
        subprocess.run(make, check=True)
        subprocess.run([venv / "bin/python", "-m", "pip", "install", "-q", package], check=True)
        done.touch()
    return venv / "bin"


def install_peer() -> Path:
    return install("peer", PEER) / "torchcts"
