"""Collects the packaged contracts again, a PyTorch at a time. Run it as `./dev contracts`.

Each version but the built-in one is downloaded from PyPI, about 3 GB, and deleted afterwards.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CONTRACTS = ROOT / "contracts/pytorch"
EVIDENCE = ROOT / "evidence/pytorch/dtype-contracts"
FACTS = """import json, platform, numpy, torch
print(json.dumps({
    "torch": torch.__version__,
    "git": torch.version.git_version,
    "python": platform.python_version(),
    "numpy": numpy.__version__,
    "machine": platform.machine(),
    "cpu_capability": torch.backends.cpu.get_cpu_capability(),
    "library": torch.__path__[0] + "/lib/libtorch_cpu.so",
}))"""


def digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def patch_between(base: Any, other: Any) -> Any:
    """As a JSON merge patch."""
    if not isinstance(other, dict):
        return other
    changed = (key for key in base.keys() | other.keys() if base.get(key) != other.get(key))
    return {key: patch_between(base.get(key, {}), other.get(key)) for key in changed}


def patched(base: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = {**base, **{key: patched(base.get(key, {}), patch[key]) for key in patch}}
    return {key: value for key, value in merged.items() if value is not None}


def text_of(contract: dict[str, Any]) -> str:
    return json.dumps(contract, indent=1, sort_keys=True) + "\n"


def read_whole(path: Path) -> str:
    """The text that `torchcts contracts collect` wrote."""
    contract = json.loads(path.read_text())
    if base := contract.pop("base", None):
        contract = patched(json.loads(path.with_name(f"{base}.json").read_text()), contract)
    return text_of(contract)


def package(version: str, text: str, base: str) -> None:
    """Each contract but `base` is kept as its differences from that one."""
    texts = {path.stem: read_whole(path) for path in CONTRACTS.glob("*.json")} | {version: text}
    for name in texts:
        contract = json.loads(texts[name])
        if name != base:
            contract = patch_between(json.loads(texts[base]), contract)
            contract |= {"base": base, "format_version": 1}
        (CONTRACTS / f"{name}.json").write_text(text_of(contract))


def processor() -> str:
    """Its maker, and those of its features by which PyTorch or MKL choose kernels."""
    words = re.findall(r"\b(?:\w+Intel|\w+AMD|amx\w*|avx\w*)\b", Path("/proc/cpuinfo").read_text())
    return " ".join(sorted(set(words)))


def facts_of(python: str | Path) -> dict[str, str]:
    facts: dict[str, str] = json.loads(subprocess.check_output([python, "-c", FACTS]))
    facts["processor"] = processor()
    facts["libtorch_cpu_sha256"] = digest(facts.pop("library"))
    return facts


def install(version: str, folder: Path) -> Path:
    python = folder / "bin/python"
    if not python.exists():
        subprocess.check_call([sys.executable, "-m", "venv", folder])
        wanted = [f"torch=={version}", "numpy"]
        subprocess.check_call([python, "-m", "pip", "install", "-q", "--no-cache-dir", *wanted])
    return python


def collect(version: str, python: str | Path, source: str, environment: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        contract = Path(folder, "contract.json")
        command = ["torchcts", "contracts", "collect", "--python", str(python), "-o", str(contract)]
        subprocess.check_call(command, env=environment)
        package(version, contract.read_text(), base=metadata.version("torch"))
        facts = {"source": source, **facts_of(python), "contract_sha256": digest(contract)}
    (EVIDENCE / f"{version}.json").write_text(json.dumps(facts, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev contracts", description=__doc__)
    parser.add_argument("versions", nargs="*", help="default: all that are packaged")
    parser.add_argument("--keep", type=Path, help="keep downloads and caches here, for next time")
    options = parser.parse_args()
    built_in = facts_of(sys.executable)["torch"]
    for version in options.versions or sorted(path.stem for path in CONTRACTS.glob("*.json")):
        if version == built_in:
            collect(version, sys.executable, "conda-forge", dict(os.environ))
            continue
        folder = options.keep.resolve() if options.keep else Path(tempfile.mkdtemp())
        try:
            # A wheel's process may have the system's libstdc++, which is older than conda's.
            environment = {**os.environ, "CXX": "c++", "TORCHCTS_CACHE_DIR": str(folder / "cache")}
            collect(version, install(version, folder / version), "PyPI", environment)
        finally:
            if not options.keep:
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()
