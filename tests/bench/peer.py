"""Runs TorchCTS 0.4.1 and ours on sim with 100 seeded faults on. We must catch all that it does.

TorchCTS is credited with a fault if a test that names its operator fails, and passes with no fault.
Ours must do the same, and must also catch the fault when it is the only one.
"""

from __future__ import annotations

import argparse
import random
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench import mutation
from tests.support.complete import BELOW_THE_LARGE_TIER, SIM_COMPILER, complete_project
from tests.support.meter import Meter
from tests.support.packages import PEER, install_peer
from tests.support.project import BIN_DIR
from tests.support.results import load_latest

# The first three would end TorchCTS's run; float32 below the large tier cannot meet the others.
KINDS_LEFT_OUT = {"segfault", "abort", "hang", "index_overflow", "neg_bit", "wrong_promotion"}
# Every test makes and reads its tensors with these, so a fault in one would fail them all.
PLUMBING = re.compile(
    "copy.*|to_copy|clone|empty.*|view|as_strided|reshape_alias|resize|set|fill|zero|detach|alias"
    "|local_scalar_dense|expand|permute|select|slice"
)


def operator_of(fault: str) -> str:
    family = mutation.family(fault.split(":")[1])
    return mutation.CPU_COUNTERPARTS.get(family, [family])[0].lower()


def choose(seed: int, count: int) -> list[str]:
    """Each in another operator."""
    by_operator: dict[str, str] = {}
    for fault in mutation.draw(seed, 5 * count):
        kind = fault.split(":")[0]
        dtypes = mutation.sim().fault_kinds()[kind] or ["float32"]
        fits = kind not in KINDS_LEFT_OUT and "float32" in dtypes
        if fits and not PLUMBING.fullmatch(operator_of(fault)):
            by_operator.setdefault(operator_of(fault), fault)
    return list(by_operator.values())[:count]


def failures(command: list[object], faults: list[str]) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        project = complete_project(Path(folder), "sim")
        project.environment.update(TORCHCTS_SIM_FAULTS=",".join(faults), OMP_NUM_THREADS="1")
        seconds = Meter(project, command, codes=(0, 1)).run()
        results = load_latest(project.results_dir)["results"]
    failed = {case for case, record in results.items() if record["status"] in ("FAIL", "ERROR")}
    name = "ours" if command[0] == BIN_DIR / "torchcts" else PEER
    print(f"{name}, {len(faults)} faults: {len(failed)} of {len(results)} failed, {seconds:.0f} s")
    return failed


def named(faults: list[str], failed: set[str]) -> set[str]:
    ids = "\n".join(failed).lower()
    return {f for f in faults if re.search(rf"(?<![a-z0-9]){operator_of(f)}(?![a-z0-9])", ids)}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench peer", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: new")
    parser.add_argument("--faults", type=int, default=100)
    options = parser.parse_args(arguments)
    faults = choose(options.seed, options.faults)
    print(f"seed {options.seed}: {','.join(faults)}", flush=True)
    flags = ["run", "--device", "sim", "--level", "8", "--dtype", "float32", "-q"]
    flags += ["-k", " or ".join(map(operator_of, faults))]
    theirs = [install_peer(), *flags]
    ours = [BIN_DIR / "torchcts", *flags, "--no-fallback", "--shrink-time", 0]
    ours += [*BELOW_THE_LARGE_TIER, *SIM_COMPILER]
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(failures, [theirs, theirs, ours, ours], [faults, [], faults, []]))
    by_them, together = named(faults, runs[0] - runs[1]), named(faults, runs[2] - runs[3])
    alone, _ = mutation.hunt(faults, mutation.MAX_SECONDS)
    by_us = {fault for fault in together if alone[fault].fate is mutation.Fate.CAUGHT}
    for fault in sorted(set(faults) - by_us):
        catcher = "only TorchCTS" if fault in by_them else "neither"
        print(f"{catcher} is credited with {fault}; alone, in ours: {alone[fault].fate.value}")
    print(f"of {len(faults)} faults, ours caught {len(by_us)} and TorchCTS {len(by_them)}")
    return 0 if by_them <= by_us else 1
