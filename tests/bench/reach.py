"""Measures each check's reach on cpu, and writes it to evidence/reach.json."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from tests.support.complete import REACH_FILE, reach_of, run_for_reach


def main(arguments: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev bench reach", description=__doc__).parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        reach = reach_of(run_for_reach(Path(folder)))
    for check, entry in reach.items():
        counts = f"{entry['operators']:5} operators {entry['trials']:7} trials"
        print(f"{check:28} {counts} {len(entry['not_reached']):4} not reached")
    lines = ",\n".join(
        f" {json.dumps(check)}: {json.dumps(entry)}" for check, entry in reach.items()
    )
    REACH_FILE.write_text(f"{{\n{lines}\n}}\n")
    return 0
