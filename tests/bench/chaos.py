"""Kills, freezes and restarts a lab's processes at random, and compares each run's verdicts."""

from __future__ import annotations

import argparse
import collections
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.chaos import chaos_in
from tests.support.lab import new_lab
from tests.support.project import Project


def play(seeds: list[str]) -> tuple[int, collections.Counter[str]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        new_lab(Project(Path(folder))) as lab,
        chaos_in(lab) as chaos,
    ):
        for seed in seeds:
            chaos.check(seed)
            print(f"round {seed} is right", flush=True)
        return len(chaos.expected), chaos.struck


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--labs", type=int, default=4, help="side by side, since each mostly waits")
    options = parser.parse_args(arguments)
    seeds = [f"{options.seed}-{number}" for number in range(options.rounds)]
    with ThreadPoolExecutor(options.labs) as pool:
        played = list(pool.map(play, [seeds[i :: options.labs] for i in range(options.labs)]))
    struck = sum((counts for _, counts in played), collections.Counter())
    print(f"{options.rounds} rounds of {played[0][0]} cases ended as an undisturbed run does.")
    print(f"{struck.total()} mishaps came during a run:", dict(sorted(struck.items())))
    return 0
