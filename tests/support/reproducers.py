"""Gets the scripts of sim's faults from `torchcts repro`, and plays them."""

from __future__ import annotations

import dataclasses
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.complete import SIM_COMPILER, complete_project
from tests.support.project import BUILD_DIR, Project

MAX_LINES = 25
SIM_LIBRARY = ["--backend-library", BUILD_DIR / "sim/torchcts_sim/libtorchcts_sim.so"]

# A fork for each script spares it the import of torch. Sim reads its faults when it is loaded.
PLAYER = """
import json, multiprocessing, os, sys, torch
def play(fault, script):
    os.environ["TORCHCTS_SIM_FAULTS"] = fault
    os.dup2(2, 1)
    exec(compile(script, "repro.py", "exec"), {"__name__": "__main__"})
codes = []
for job in json.load(sys.stdin):
    child = multiprocessing.get_context("fork").Process(target=play, args=job)
    child.start()
    child.join()
    codes.append(child.exitcode)
print(json.dumps(codes))
"""


def play(folder: Path, jobs: list[tuple[str, str]]) -> tuple[list[int], str]:
    """The exit code of each (fault, script), and all that they printed."""
    done = subprocess.run(
        [sys.executable, "-c", PLAYER],
        input=json.dumps(jobs),
        env=Project(folder).environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@dataclasses.dataclass
class Reproducer:
    fault: str
    case: str
    # Empty if there is none.
    script: str = ""
    # What the failure needs, in words.
    needs: str = ""
    overload: str | None = None
    # Empty if the script does its job.
    flaw: str = ""


def reproduce(folder: Path, fault: str, case: str) -> Reproducer:
    """Runs the case under the fault, as a user would, and asks for its script."""
    folder.mkdir()
    # Most faults need no Python in the executor, which saves most of the time.
    in_python = fault.startswith("runtime:") or case.startswith("rng/")
    project = complete_project(folder, "sim", "" if in_python else "del manifest['backend_import']")
    project.environment["TORCHCTS_SIM_FAULTS"] = fault
    backend = [] if in_python else SIM_LIBRARY
    limit = ["--subprocess-timeout", "2"] if fault.startswith("hang:") else []
    fallback = ["--no-fallback"] if fault.startswith("fallback:") else []
    run = project.run(case, *backend, *limit, *fallback, *SIM_COMPILER).expect(1)
    case = case.partition("#")[0]
    written = project.torchcts("repro", case, "-o", "repro.py", *backend)
    if written.code != 0:
        return Reproducer(fault, case, flaw=written.err.strip())
    script = (folder / "repro.py").read_text()
    needs = re.search(r"^# Only (.*)\.$", script, re.MULTILINE)
    diagnosis = run.result["results"][case]["failures"][0]["diagnosis"] or {}
    return Reproducer(fault, case, script, needs[1] if needs else "", diagnosis.get("overload"))


def find_flaws(folder: Path, reproducers: list[Reproducer]) -> str:
    """Sets each one's `flaw`, and returns what the scripts printed with no fault on."""
    written = [one for one in reproducers if one.script]
    on, _ = play(folder, [(one.fault, one.script) for one in written])
    off, printed = play(folder, [("", one.script) for one in written])
    for one, with_fault, without in zip(written, on, off, strict=True):
        if without != 0:
            one.flaw = "it fails with the fault off"
        elif with_fault == 0:
            one.flaw = "it passes with the fault on"
        elif len(one.script.splitlines()) > MAX_LINES:
            one.flaw = "it is too long"
    return printed
