"""Runs the complete template, less the large tier, and sums up how far its checks reached."""

from __future__ import annotations

import collections
import runpy
from pathlib import Path
from typing import Any

from tests.support.project import ROOT, Project

REACH_FILE = ROOT / "evidence/reach.json"
# The smallest tensor of the large tier has 16 MB.
BELOW_THE_LARGE_TIER = ["--max-tensor-size", "15"]
# What a run may meet: the device, and the legal differences that sim shows.
BACKENDS = {"cpu": ("cpu", ""), "sim": ("sim", ""), "legal": ("sim", "all")}
TEMPLATE = ROOT / "contracts/templates/complete.py"
# It has no such tensors. Nor has inductor any code for it: see SIM_COMPILER.
NOT_ON_SIM = {"sparse": False, "nested": False, "native_quantization": False}
SIM_COMPILER = ["--compile-backend", "aot_eager"]

# The variations that float32 leaves idle, or nearly so.
OTHER_DTYPES = {
    "bfloat16": "accumulate or sweep or autocast/casts",
    "int64": "limits",
    "complex64": "lazy_bits",
    "float64": "gradcheck",
}


def template_capabilities() -> set[str]:
    return set(runpy.run_path(str(TEMPLATE))["manifest"]["capabilities"])


def complete_project(folder: Path, backend: str, more: str = "") -> Project:
    """`more` is Python that changes the manifest."""
    device, legal = BACKENDS[backend]
    project = Project(folder)
    (folder / "manifest.json").unlink()
    module = "torchcts_sim" if device == "sim" else None
    template = TEMPLATE.read_text()
    (folder / "manifest.py").write_text(
        f"{template}\nmanifest.update(device_name={device!r}, backend_import={module!r})\n"
        f"manifest['capabilities'].update({NOT_ON_SIM if module else {}})\n{more}"
    )
    project.environment["TORCHCTS_SIM_LEGAL"] = legal
    return project


def run_for_reach(folder: Path) -> dict[str, dict[str, Any]]:
    project = complete_project(folder, "cpu")
    results = {}
    for dtype, checks in {"float32": "", **OTHER_DTYPES}.items():
        run = project.run("--dtype", dtype, "-k", checks, *BELOW_THE_LARGE_TIER)
        results.update(run.expect(0).result["results"])
    # NNPACK does not start on every processor.
    return {case: record for case, record in results.items() if "/_nnpack" not in case}


def reach_of(results: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """By suite and check: the operators with a compared trial, and those that it fits with none."""
    reach = collections.defaultdict(lambda: {"operators": 0, "trials": 0, "not_reached": []})
    for case, record in sorted(results.items()):
        suite, operator, check, dtype = case.split("/")
        entry = reach[f"{suite}/{check}" + (f"/{dtype}" if dtype in OTHER_DTYPES else "")]
        entry["trials"] += record["trials"]
        if record["trials"]:
            entry["operators"] += 1
        else:
            entry["not_reached"].append(operator)
    return dict(sorted(reach.items()))
