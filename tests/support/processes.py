"""Watches the processes that a test started, and holds a run at a known point."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.project import TIMEOUT_SECONDS, Project

# sim, with a `cos` that says when it is entered and then waits for the test.
GATED_BACKEND = """
import os, pathlib, time
import torch, torchcts_sim

HERE = pathlib.Path(__file__).parent

def cos(x):
    (HERE / "entered.tmp").write_text(str(os.getpid()))
    (HERE / "entered.tmp").rename(HERE / "entered")
    deadline = time.monotonic() + 900  # So that the run of a test that failed ends too.
    while not (HERE / "open").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    return x.cpu().cos().to(x.device)

library = torch.library.Library("aten", "IMPL")
library.impl("cos", cos, "PrivateUse1")
"""


def wait_until(
    condition: Callable[[], object], what: str, seconds: float = TIMEOUT_SECONDS
) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


def _state_and_parent(pid: int) -> tuple[str, int] | None:
    with contextlib.suppress(OSError):
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return state, int(parent)
    return None


def is_alive(pid: int) -> bool:
    found = _state_and_parent(pid)
    return found is not None and found[0] != "Z"


def parent_of(pid: int) -> int | None:
    found = _state_and_parent(pid)
    return found[1] if found else None


def descendants(pid: int) -> list[int]:
    parents = {
        int(entry.name): parent_of(int(entry.name)) for entry in Path("/proc").glob("[0-9]*")
    }
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


class Gate:
    """Makes the project's backend one that stops in `cos` until the gate is opened."""

    def __init__(self, project: Project, more_source: str = "") -> None:
        self.folder = project.folder
        (self.folder / "gated.py").write_text(GATED_BACKEND + more_source)
        project.use_sim()
        project.claim(backend_import="gated")

    def wait_for_executor(self, client: int) -> int:
        """The id of the executor that has reached the gate."""
        entered = self.folder / "entered"
        wait_until(lambda: entered.exists() or not is_alive(client), "the run reaches cos")
        return int(entered.read_text())

    def open(self) -> None:
        (self.folder / "open").touch()
