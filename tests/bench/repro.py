"""The share of sim's faults whose script fails with the fault on, and passes with it off.

usage: ./dev bench repro [--seed N [--pairs 200]] [--show] [FAULT...]
"""

from __future__ import annotations

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench import mutation
from tests.e2e import test_claims
from tests.support.faults import FAULTS
from tests.support.reproducers import find_flaws, reproduce

TARGET = 0.95
RUNTIME_CASES = {
    fault: case for case, fault in test_claims.FAULTS.items() if fault.startswith("runtime:")
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench repro", description=__doc__)
    parser.add_argument("--seed", type=int, help="draw the faults; default: one of each kind")
    parser.add_argument("--pairs", type=int, default=200, help="how many to draw")
    parser.add_argument("--show", action="store_true", help="print every script")
    parser.add_argument("faults", nargs="*", help="these, in place of the others")
    options = parser.parse_args(arguments)
    faults = options.faults or [*FAULTS, *RUNTIME_CASES]
    if options.seed is not None:
        faults = mutation.draw(options.seed, options.pairs)

    verdicts, _ = mutation.hunt([f for f in faults if f not in RUNTIME_CASES], mutation.MAX_SECONDS)
    cases = {f: RUNTIME_CASES.get(f) or verdicts[f].case for f in faults}
    caught = [fault for fault in faults if cases[fault]]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as pool:
        folders = [Path(name, str(i)) for i in range(len(caught))]
        reproducers = list(pool.map(reproduce, folders, caught, map(cases.get, caught)))
        printed = find_flaws(Path(name), reproducers)
    print(printed, end="")
    for one in reproducers:
        if one.flaw or options.show:
            print(f"-- {one.fault}, {one.case}: {one.flaw or 'right'}\n{one.script}")
    right = sum(not one.flaw for one in reproducers)
    longest = max(len(one.script.splitlines()) for one in reproducers)
    print(f"{len(faults) - len(caught)} of the faults failed no case, and are not counted")
    print(f"{right} of {len(caught)} scripts are right, {right / len(caught):.1%} ", end="")
    print(f"(target {TARGET:.0%}); the longest has {longest} lines")
    return 0 if right >= TARGET * len(caught) else 1
