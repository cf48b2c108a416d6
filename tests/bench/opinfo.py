"""Times the float32 opinfo run in TorchCTS 0.4.1 and in ours, on one manifest and one PyTorch."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.project import BIN_DIR, ROOT
from tests.support.results import load_latest

PEER = "torchcts==0.4.1"
RUN = ["run", "--device", "cpu", "--level", "4", "--dtype", "float32", "--suite", "opinfo"]
OUR_REPEATS = 3
LEAST_SPEEDUP = 20
LEAST_FORWARD_TRIALS = 17_500
MOST_MEGABYTES = 1000


def install(name: str, package: str) -> Path:
    """The programs of a venv that sees this interpreter's packages, and so the same PyTorch."""
    venv = Path(os.environ["TORCHCTS_DEV_CACHE"], f"{name}-{Path(sys.prefix).name}")
    done = venv / package
    if not done.exists():
        print(f"installing {package} in {venv}", flush=True)
        make = [sys.executable, "-m", "venv", "--clear", "--system-site-packages", venv]
        subprocess.run(make, check=True)
        subprocess.run([venv / "bin/python", "-m", "pip", "install", "-q", package], check=True)
        done.touch()
    return venv / "bin"


def install_peer() -> Path:
    return install("peer", PEER) / "torchcts"


def descendants(pid: int) -> list[int]:
    family = [pid]
    for member in family:
        with contextlib.suppress(OSError):
            for thread in Path(f"/proc/{member}/task").iterdir():
                family.extend(map(int, (thread / "children").read_text().split()))
    return family


def note_peaks(pid: int, peaks: dict[str, float]) -> None:
    """The kernel keeps each process's peak, so only growth in its last moment can be missed."""
    for member in descendants(pid):
        with contextlib.suppress(OSError):
            name = Path(os.readlink(f"/proc/{member}/exe")).name
            status = Path(f"/proc/{member}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+) kB", status):
                peaks[name] = max(peaks.get(name, 0), int(peak[1]) * 1024 / 1e6)


def run(command: list[str], folder: Path, peaks: dict[str, float] | None = None) -> float:
    """Seconds. A run that does not reach its end stops the benchmark."""
    folder.mkdir(exist_ok=True)
    shutil.copy(ROOT / "contracts/templates/complete.py", folder / "manifest.py")
    environment = {k: v for k, v in os.environ.items() if k != "TORCHCTS_SERVER"}
    log = folder / "log.txt"
    started = time.perf_counter()
    with (
        log.open("w") as output,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        while peaks is not None and process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(0.005)
    seconds = time.perf_counter() - started
    if process.returncode not in (0, 1) or not list(folder.glob("results/*_history/*.json")):
        sys.exit(f"{command[0]} exited with {process.returncode}:\n{log.read_text()[-3000:]}")
    return seconds


def describe(name: str, seconds: float, records: dict[str, dict]) -> None:
    statuses = [record["status"] for record in records.values()]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    print(f"{name:16} {seconds:8.2f} s   {counts}", flush=True)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench opinfo", description=__doc__)
    parser.add_argument("-k", metavar="EXPR", help="a slice, for a quick look; it sets no record")
    options = parser.parse_args(arguments)
    selection = [*RUN, *(["-k", options.k] if options.k else [])]
    peer = install_peer()
    print(f"torchcts {' '.join(selection)}, on {len(os.sched_getaffinity(0))} cores", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        ours, folder = [str(BIN_DIR / "torchcts"), *selection], Path(scratch, "ours")
        run(ours, folder)  # Records the samples, if they are not yet cached.
        # Watching the memory takes CPU time, so it has a run of its own.
        peaks: dict[str, float] = {}
        run(ours, folder, peaks)
        our_seconds = statistics.median(run(ours, folder) for _ in range(OUR_REPEATS))
        records = load_latest(folder / "results")["results"]
        describe("ours", our_seconds, records)
        peer_seconds = run([str(peer), *selection], Path(scratch, "peer"))
        describe(PEER, peer_seconds, load_latest(Path(scratch, "peer/results"))["results"])

    speedup = peer_seconds / our_seconds
    trials = sum(record["trials"] for record in records.values() if record["check"] == "forward")
    failed = sum(record["status"] not in ("PASS", "SKIP") for record in records.values())
    least_trials = 1 if options.k else LEAST_FORWARD_TRIALS
    checks = [
        (f"{speedup:.1f} times as fast (at least {LEAST_SPEEDUP})", speedup >= LEAST_SPEEDUP),
        (f"{trials} forward trials (at least {least_trials})", trials >= least_trials),
        (f"{failed} failed cases (none)", failed == 0),
        (f"{len(peaks)} programs' memory measured (at least 4)", len(peaks) >= 4),
        *(
            (f"{name}: {peak:.0f} MB at peak (under {MOST_MEGABYTES})", peak < MOST_MEGABYTES)
            for name, peak in sorted(peaks.items())
        ),
    ]
    for text, met in checks:
        print(f"{'ok' if met else 'MISSED':6} {text}")
    return 0 if all(met for _, met in checks) else 1
