"""Result files that no run wrote, for the tests and the benchmark of the HTML report."""

from __future__ import annotations

import itertools
import json
import random
from pathlib import Path
from typing import Any

from tests.support.project import ROOT

METADATA = {
    "device_name": "npu",
    "hardware_key": "npu_rig_8gb",
    "pytorch_version": "2.12.1",
    "timestamp": "2026-01-02T03:04:05.000000Z",
    "elapsed_sec": 754.0,
    "session_completed": True,
}

CHECKS = ["forward", "backward", "offset", "strided", "tails", "empty", "has_nan", "has_inf"]
CHECKS += [f"{check}_{form}" for form in ("out", "inplace") for check in CHECKS]

SCRIPT = """\
# {op} gives wrong values in {dtype}, only when `self` has a storage offset.
import sys
import torch
import my_backend

base = torch.tensor({values}, dtype=torch.{dtype})
expected = torch.{op}(base[{offset}:])
actual = torch.{op}(base.to("npu")[{offset}:]).cpu()
print("expected", expected)
print("actual  ", actual)
sys.exit(0 if torch.allclose(actual, expected, rtol=1e-3, equal_nan=True) else 1)
"""


def record(case: str, status: str = "PASS", **fields: Any) -> tuple[str, dict[str, Any]]:
    suite, op, check, dtype = case.split("/")
    common = {"suite": suite, "op": op, "check": check, "dtype": f"torch.{dtype}"}
    return case, {**common, "status": status, "trials": 3, **fields}


def failed(
    case: str, message: str, symptom: str = "wrong_value", **more: Any
) -> tuple[str, dict[str, Any]]:
    """`more` has fields of the failure, and max_ulps."""
    wrong = symptom == "wrong_value"
    ulps = more.pop("max_ulps", None)
    failure = {"symptom": symptom, "trial": "s0", "rerun": f"torchcts run '{case}#s0'", **more}
    return record(
        case,
        "FAIL" if wrong else "ERROR",
        error_type="AssertionError" if wrong else "RuntimeError",
        error_message=message,
        max_ulps=ulps,
        failures=[failure],
    )


def not_run(case: str, reason: str, detail: str) -> tuple[str, dict[str, Any]]:
    return record(case, skip_reason=reason, detail=detail)


def write_result(path: Path, results: Any, skips: Any = (), **metadata: Any) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    parts = {"metadata": METADATA | metadata, "results": dict(results), "skips": dict(skips)}
    path.write_text(json.dumps(parts))
    return path


def _wrong(case: str, op: str, dtype: str, draw: random.Random) -> tuple[str, dict[str, Any]]:
    size, place = draw.randrange(8, 5000), draw.randrange(8)
    expected, actual = f"{draw.gauss(0, 3):.9g}", f"{draw.gauss(0, 3):.9g}"
    values = [round(draw.gauss(0, 3), 4) for _ in range(6)]
    return failed(
        case,
        f"result: 1 of {size} elements are wrong; at [{place}] expected {expected}, got {actual}",
        max_ulps=10 ** draw.uniform(2.5, 8) if "float" in dtype else None,
        call=f"aten::{op}(self={dtype}[{size}])",
        worst={"index": f"[{place}]", "expected": expected, "actual": actual, "elements": size}
        | {"mismatched": 1, "rtol": 5e-5, "atol": 5e-5, "category": "elementwise"},
        diagnosis={
            "overload": f"aten::{op}",
            "call": f"aten::{op}(self={dtype}[5])",
            "complete": True,
            "needs": [{"kind": "size", "text": f"when `self` has over {len(op) * 64} elements"}],
            "script": SCRIPT.format(op=op, dtype=dtype, values=values, offset=1 + place % 3),
        },
    )


def write_large_result(path: Path, cases: int, failing: float = 0.4) -> Path:
    """Real operators' names. That share of them gives wrong values in every case, each with a
    message and a script of its own, full of random digits. A tenth of the rest does not run."""
    contract = json.loads((ROOT / "contracts/pytorch/2.12.1.json").read_text())
    draw = random.Random(1)
    broken = {op: draw.random() < failing for op in contract["operators"]}
    results, skips = [], []
    everything = itertools.product(CHECKS, broken, contract["dtypes"])
    for check, op, dtype in itertools.islice(everything, cases):
        case = f"opinfo/{op}/{check}/{dtype}"
        if broken[op]:
            results.append(_wrong(case, op, dtype, draw))
        elif draw.random() < 0.1:
            skips.append(not_run(case, "cpu_contract_unsupported", f"CPU has no {op} in {dtype}"))
        else:
            ulps = draw.lognormvariate(0, 1.5) if "float" in dtype else None
            execution = "fallback" if len(op) % 7 == 0 else "native"
            results.append(record(case, max_ulps=ulps, execution=execution))
    assert len(results) + len(skips) == cases, "there are not that many names"
    return write_result(path, results, skips)
