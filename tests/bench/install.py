"""Installs into new environments with PyPI's PyTorch, and runs the minimal template there.

It downloads about 3 GB for each version, so it is no part of CI.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.project import ROOT
from tests.support.results import load_latest

FIRST_RESULT_SECONDS = 300


def hidden(command: list[str | Path]) -> list[str | Path]:
    """The command, in a mount namespace where the clone and conda's environment are empty."""
    mounts = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounts, "sh"]
    return [*unshare, ROOT, os.environ["CONDA_PREFIX"], *command]


def run_minimal(venv: Path, folder: Path, device: str, environment: dict[str, str]) -> bool:
    project = folder / device
    project.mkdir()
    inside = {"cwd": project, "env": environment}
    torchcts = venv / "bin/torchcts"
    subprocess.check_output(hidden([torchcts, "init", "--template", "minimal"]), **inside)
    with (project / "manifest.py").open("a") as manifest:
        module = "torchcts_sim" if device == "sim" else None
        manifest.write(f"manifest.update(device_name={device!r}, backend_import={module!r})\n")
    started, first = time.monotonic(), float("inf")
    command = hidden([torchcts, "run", "-v"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **inside) as process:
        for line in process.stdout:
            if line.startswith(("PASS", "FAIL", "ERROR")):
                first = min(first, time.monotonic() - started)
            if line.startswith(("FAIL", "ERROR")):
                print(line, end="")
    if process.returncode > 1:
        return False
    metadata = load_latest(project / "results")["metadata"]
    totals = metadata["totals"]
    print(
        f"  {device}, PyTorch {metadata['pytorch_version']}: first result after {first:.0f} s; "
        f"{totals['passed']} passed, {totals['failed'] + totals['errors']} failed",
        flush=True,
    )
    return process.returncode == 0 and first < FIRST_RESULT_SECONDS


def try_install(package: str | Path, torch: str, folder: Path, options: argparse.Namespace) -> bool:
    ours = (str(ROOT), os.environ["CONDA_PREFIX"])
    path = ":".join(part for part in os.environ["PATH"].split(":") if not part.startswith(ours))
    environment = {k: v for k, v in os.environ.items() if not any(part in v for part in ours)}
    environment.update(PATH=path, TORCHCTS_CACHE_DIR=str(folder / "cache"))
    venv = (options.keep or folder).resolve() / (torch or "newest")
    subprocess.check_call([shutil.which("python3", path=path), "-m", "venv", venv])
    pip = [venv / "bin/python", "-m", "pip", "install", "-q"]
    subprocess.check_call([*pip, f"torch=={torch}" if torch else "torch", "setuptools", "wheel"])
    subprocess.check_call([*pip[:3], "uninstall", "-qqy", "torchctsd"])
    subprocess.check_call([*pip, package], env=environment)
    if not run_minimal(venv, folder, "cpu", environment):
        return False
    sim = shutil.copytree(ROOT / "tests/sim", folder / "sim-source")
    subprocess.check_call([*pip, "--no-build-isolation", "--no-deps", sim], env=environment)
    return run_minimal(venv, folder, "sim", environment)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench install", description=__doc__)
    parser.add_argument("--torch", action="append", help="a version. Default: 2.7.0 and the newest")
    parser.add_argument("--git", action="store_true", help="install from the clone's git URL")
    parser.add_argument("--keep", type=Path, help="keep the environments here, for next time")
    options = parser.parse_args(arguments)
    worked = True
    with tempfile.TemporaryDirectory() as dist:
        package = f"git+{ROOT.as_uri()}"
        if not options.git:
            make = [sys.executable, ROOT / "deploy/package.py", "--only-wheel", "--out", dist]
            package = subprocess.check_output(make, text=True).strip()
        for torch in options.torch or ["2.7.0", ""]:
            with tempfile.TemporaryDirectory() as folder:
                worked &= try_install(package, torch, Path(folder), options)
    return 0 if worked else 1
