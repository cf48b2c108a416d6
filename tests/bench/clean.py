"""Runs the complete template on right backends. Any failure is a false alarm of ours."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.complete import BACKENDS, BELOW_THE_LARGE_TIER, SIM_COMPILER, complete_project
from tests.support.meter import note_peaks
from tests.support.results import load_latest


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench clean", description=__doc__)
    parser.add_argument("--backend", action="append", choices=BACKENDS, help="default: all")
    parser.add_argument("--large", action="store_true", help="the large tier too")
    options, selection = parser.parse_known_args(arguments)
    selection += [] if options.large else BELOW_THE_LARGE_TIER
    alarms = 0
    for backend in options.backend or BACKENDS:
        with tempfile.TemporaryDirectory() as folder:
            project = complete_project(Path(folder), backend)
            peaks: dict[str, float] = {}
            started = time.perf_counter()
            command = ["run", "-q", "-n", "auto", *selection, *SIM_COMPILER * (backend != "cpu")]
            with project.start(*command, stdout=subprocess.DEVNULL, stderr=None) as process:
                while process.poll() is None:
                    note_peaks(process.pid, peaks)
                    time.sleep(0.2)
            seconds = time.perf_counter() - started
            if process.returncode not in (0, 1):
                return process.returncode
            results = load_latest(project.results_dir)["results"]
        failed = {c: r for c, r in results.items() if r["status"] in ("FAIL", "ERROR")}
        for case, record in failed.items():
            first = record["failures"][0]
            print(f"{case}#{first['trial']} {first['call']}\n    {record['error_message'][:300]}")
        trials = sum(record["trials"] for record in results.values())
        print(
            f"{backend}: {len(results)} cases, {trials} trials, {len(failed)} failed, "
            f"{seconds:.0f} s, {max(peaks.values()):.0f} MB in the largest process",
            flush=True,
        )
        alarms += len(failed)
    return 1 if alarms else 0
