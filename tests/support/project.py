"""Runs the built `torchcts` in a folder of its own, as a user would."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from tests.support.results import load_latest

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("TORCHCTS_BUILD_DIR", ROOT / "build"))
BIN_DIR = BUILD_DIR / "bin"

# Only a guard against a hang: a first run records its samples, on a machine that may be busy.
TIMEOUT_SECONDS = 3600 if os.environ.get("TORCHCTS_PRESET") == "sanitize" else 900

MANIFEST = {
    "manifest_version": 1,
    "device_name": "cpu",
    "semantic_level": 2,
    "supported_dtypes": {"torch.float32": True},
    "capabilities": {"inference": True, "ieee754": False},
    "max_samples": 0,
}

# The developer's own settings, which must not reach a test. The cache is shared on purpose.
_FOREIGN = (
    "TORCHCTS_SERVER",
    "TORCHCTS_SERVER_TIMEOUT",
    "TORCHCTS_TOKEN",
    "TORCHCTS_TOKEN_FILE",
    "TORCHCTS_CA_FILE",
    "TORCHCTS_PYTHON",
    "TORCHCTS_NON_INTERACTIVE",
    "BACKEND_VALIDATOR_NON_INTERACTIVE",
    "TORCHCTS_SIM_FAULTS",
    "TORCHCTS_SIM_LEGAL",
    "NO_COLOR",
)


def forward(operator: str, dtype: str = "float32") -> str:
    """The id of an OpInfo's forward case."""
    return f"opinfo/{operator}/forward/{dtype}"


@dataclasses.dataclass
class Finished:
    code: int
    out: str
    err: str
    results_dir: Path

    @functools.cached_property
    def result(self) -> dict[str, Any]:
        """The latest result in `results_dir` when this is first read."""
        return load_latest(self.results_dir)

    @property
    def statuses(self) -> dict[str, str]:
        return {case: record["status"] for case, record in self.result["results"].items()}

    @property
    def json(self) -> Any:
        return json.loads(self.out)

    def expect(self, code: int) -> Finished:
        assert self.code == code, f"exit code {self.code}, not {code}\n{self.out}\n{self.err}"
        return self


class Project:
    """A folder with a manifest.json for cpu and float32."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results_dir = folder / "results"
        self.program = BIN_DIR / "torchcts"
        self.environment = {k: v for k, v in os.environ.items() if k not in _FOREIGN}
        self.environment["PYTHONPATH"] = os.pathsep.join(map(str, [BUILD_DIR / "sim", folder]))
        self.manifest: dict[str, Any] = dict(MANIFEST)
        self.claim()

    def claim(self, **keys: Any) -> None:
        """Replaces these keys of the manifest."""
        self.manifest.update(keys)
        (self.folder / "manifest.json").write_text(json.dumps(self.manifest))

    def use_sim(self, faults: str = "") -> None:
        """From here on the device is sim, with faults such as "wrong_value:sin,missing:cos"."""
        self.claim(device_name="sim", backend_import="torchcts_sim")
        self.environment["TORCHCTS_SIM_FAULTS"] = faults

    def start(self, *arguments: Any, **options: Any) -> subprocess.Popen[str]:
        """`torchcts ARGUMENTS`, left running. `options` are Popen's."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            text=True,
            **{**pipes, "env": self.environment, **options},
        )

    def finish(self, process: subprocess.Popen[str]) -> Finished:
        with process, contextlib.ExitStack() as cleanup:
            cleanup.callback(process.kill)
            out, err = process.communicate(timeout=TIMEOUT_SECONDS)
        return Finished(process.returncode, out or "", err or "", self.results_dir)

    def torchcts(self, *arguments: Any, **options: Any) -> Finished:
        return self.finish(self.start(*arguments, **options))

    def run(self, *arguments: Any, **options: Any) -> Finished:
        return self.torchcts("run", *arguments, **options)

    def artifact(self, pattern: str) -> Path:
        """The one file in the results directory that matches."""
        (path,) = self.results_dir.glob(pattern)
        return path
