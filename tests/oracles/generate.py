"""Writes the oracle cases: python -m tests.oracles.generate [--out DIR]."""

import argparse
import json
from pathlib import Path

from mpmath import workdps

from tests.oracles import (
    attention,
    cells,
    convolution,
    images,
    normalization,
    other,
    products,
    recurrent,
)
from tests.oracles.arrays import DIGITS

CASES = Path(__file__).parent / "cases"
FAMILIES = {
    "attention": attention.cases,
    "cells": cells.cases,
    "convolution": convolution.cases,
    "images": images.cases,
    "normalization": normalization.cases,
    "other": other.cases,
    "products": products.cases,
    "recurrent": recurrent.cases,
}


def generate(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for family, cases in FAMILIES.items():
        with workdps(DIGITS):
            lines = ",\n".join(json.dumps(case, allow_nan=False) for case in cases())
        text = f'{{"format_version": 1, "cases": [\n{lines}\n]}}\n'
        (folder / f"{family}.json").write_bytes(text.encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=CASES, metavar="DIR")
    generate(parser.parse_args().out)
