"""The committed oracle cases are what their generators give, and say where they come from."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/oracles/cases"


def committed_cases() -> list[dict[str, Any]]:
    files = sorted(CASES.glob("*.json"))
    assert files
    return [case for path in files for case in json.loads(path.read_text())["cases"]]


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True)


def test_regenerating_gives_the_committed_bytes(tmp_path: Path) -> None:
    python("-m", "tests.oracles.generate", "--out", str(tmp_path))
    fresh = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    committed = {path.name: path.read_bytes() for path in CASES.iterdir()}
    assert fresh.keys() == committed.keys()
    assert [name for name in fresh if fresh[name] != committed[name]] == []


def test_cases_and_sources_name_each_other() -> None:
    sources = json.loads((ROOT / "evidence/oracles/sources.json").read_text())["sources"]
    assert {case["source"] for case in committed_cases()} == sources.keys()
    for source in sources.values():
        assert source["route"] in {"mpmath", "exact arithmetic"}
        assert (ROOT / source["generator"]).is_file()
        assert source["definition"]
        assert source["semantics_from"]


def test_each_overload_exists_and_is_called() -> None:
    for case in committed_cases():
        name, _, overload = case["overload"].partition(".")
        assert torch._C._get_schema(name, overload).name == name
        assert case["overload"].removeprefix("aten::") + "(" in case["script"]


def test_no_expected_tensor_is_all_zero() -> None:
    # One would mean that the inputs switch off the path that the case is there to check.
    for case in committed_cases():
        assert case["expected"]
        assert all(any(tensor["values"]) for tensor in case["expected"]), case["overload"]


def test_generators_do_not_import_torch() -> None:
    # With None in sys.modules, an import of torch fails however indirect it is.
    python("-c", "import sys; sys.modules['torch'] = None; import tests.oracles.generate")
    for path in CASES.parent.glob("*.py"):
        if not path.name.startswith("test_"):
            assert not re.search(r"^\s*(import|from) torch\b", path.read_text(), re.M), path
