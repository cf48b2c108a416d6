"""The groups that the report makes of a run on sim with 20 faults on at once.

usage: ./dev bench causes [--seed N] [RUN FLAGS]
"""

from __future__ import annotations

import argparse
import random
import tempfile
import time
from pathlib import Path

from tests.bench import mutation
from tests.support.causes import causes_of, names
from tests.support.complete import BELOW_THE_LARGE_TIER, SIM_COMPILER, complete_project
from tests.support.faults import FAULTS

AT_ONCE = 20
MOST_GROUPS = 25
# A run in float32, below the large tier, cannot meet these; and each hang costs a time limit.
LEFT_OUT = {"index_overflow", "hang", "neg_bit", "wrong_promotion"}


def choose(seed: int) -> list[str]:
    """Of different kinds, and in different operators."""
    by_operator = {}
    for fault in random.Random(seed).sample(FAULTS, len(FAULTS)):
        kind, overload, *_ = fault.split(":")
        dtypes = mutation.sim().fault_kinds()[kind]
        if kind not in LEFT_OUT and (not dtypes or "float32" in dtypes):
            by_operator.setdefault(overload.partition(".")[0], fault)
    return list(by_operator.values())[:AT_ONCE]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench causes", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: new")
    options, flags = parser.parse_known_args(arguments)
    faults = choose(options.seed)
    print(f"seed {options.seed}: {','.join(faults)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        project = complete_project(Path(folder), "sim")
        project.environment["TORCHCTS_SIM_FAULTS"] = ",".join(faults)
        flags += ["--dtype", "float32", "--no-fallback", *BELOW_THE_LARGE_TIER, *SIM_COMPILER]
        started = time.monotonic()
        project.run("-q", "-n", "auto", *flags).expect(1)
        seconds = time.monotonic() - started
        causes = causes_of(project)
    for cause in causes:
        print(f"{cause.cases:6}  {cause.title}  ({cause.example})")
    unnamed = [fault for fault in faults if not any(names(cause, fault) for cause in causes)]
    for fault in unnamed:
        print(f"no group names {fault}")
    failed = sum(cause.cases for cause in causes)
    print(f"{failed} failed cases in {len(causes)} groups (at most {MOST_GROUPS}), {seconds:.0f} s")
    return 0 if len(causes) <= MOST_GROUPS and not unnamed else 1
