"""Ways to give a project sim as its backend. `keys` go into the manifest."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tests.support.project import BUILD_DIR, Project

SIM_LIBRARY = BUILD_DIR / "sim/torchcts_sim/libtorchcts_sim.so"

# `cos` leaves the process in a state in which `sin` dies.
DAMAGE = """
damaged = False
def cos(x):
    global damaged
    damaged = True
    return x.cpu().cos().to(x.device)
def sin(x):
    if damaged:
        os.abort()
    return x.cpu().sin().to(x.device)
library = torch.library.Library("aten", "IMPL")
library.impl("cos", cos, "PrivateUse1")
library.impl("sin", sin, "PrivateUse1")
"""


def use_native_sim(project: Project, faults: str, **keys: Any) -> tuple[str, Path]:
    """The flags for sim with no Python, whose executors start several times faster."""
    project.use_sim(faults)
    project.claim(backend_import=None, **keys)
    return "--backend-library", SIM_LIBRARY


def use_backend(project: Project, source: str, **keys: Any) -> None:
    """sim, and then this Python."""
    project.use_sim()
    (project.folder / "backend.py").write_text(f"import os, torch, torchcts_sim\n{source}")
    project.claim(backend_import="backend", **keys)
