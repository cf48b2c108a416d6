"""Loads a coordinator over TLS on loopback, with simulated workers; see lab_load.cc."""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.lab import Lab, new_lab
from tests.support.project import BUILD_DIR, Project

LOAD = BUILD_DIR / "test-bin/lab-load"
SECONDS = 20
STORED_RESULTS = 10_000_000


@contextlib.contextmanager
def empty_lab() -> Iterator[Lab]:
    with tempfile.TemporaryDirectory() as folder, new_lab(Project(Path(folder))) as lab:
        yield lab


def load(lab: Lab, *arguments: Any) -> subprocess.Popen[str]:
    environment = lab.environment("submitter", WORKER_TOKEN=lab.tokens["worker"])
    command = [LOAD, *map(str, arguments)]
    lab.processes.append(subprocess.Popen(command, env=environment, stdout=-1, text=True))
    return lab.processes[-1]


def read_screen(tail: subprocess.Popen[str], seen: list[tuple[float, float]]) -> None:
    for line in tail.stdout:
        if made := re.search(r"made at ([\d.]+)", line):
            seen.append((float(made[1]), time.monotonic()))


def stream(flags: list[str]) -> list[tuple[str, bool]]:
    with empty_lab() as lab:
        daemon = lab.secure("--log-level", "info")
        generator = load(lab, "stream", "--seconds", SECONDS, *flags)
        seen: list[tuple[float, float]] = []
        for run in json.loads(generator.stdout.readline())["runs"]:
            tail = lab.launch("tail", run, role="viewer")
            threading.Thread(target=read_screen, args=(tail, seen), daemon=True).start()
        figures = json.loads(generator.stdout.readline())
        status = Path(f"/proc/{daemon.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6
    delays = [1000 * (now - made) for made, now in seen if 0 <= now - figures["begin"] < SECONDS]
    screen = statistics.quantiles(delays, n=100)[-1]
    rate, median, p99 = (figures[key] for key in ("results_a_second", "median_ms", "p99_ms"))
    return [
        (f"{rate} durable results a second (at least 20000)", rate >= 20_000),
        (f"to a watcher in {median:.0f} ms, and {p99:.0f} ms at p99 (at most 250)", p99 <= 250),
        (f"{len(delays)} failures out of `torchcts tail` in {screen:.0f} ms at p99", screen <= 250),
        (f"the coordinator peaked at {peak:.0f} MB (under 500)", peak < 500),
    ]


def full_store() -> list[tuple[str, bool]]:
    with empty_lab() as empty, empty_lab() as full:
        full.data.mkdir()
        store = full.data / "store.sqlite"
        subprocess.check_call([LOAD, "fill", "--store", store, "--results", str(STORED_RESULTS)])
        subprocess.check_call(["sync", store])
        print(f"{STORED_RESULTS} results take {store.stat().st_size / 1e6:.0f} MB", flush=True)
        times: dict[Lab, list[dict[str, float]]] = {empty: [], full: []}
        for lab in times:
            lab.secure()
        for lab in [*times] * 3:
            times[lab].append(json.loads(load(lab, "calls").communicate()[0]))
    checks = []
    for call in times[empty][0]:
        none, many = (statistics.median(one[call] for one in times[lab]) for lab in times)
        text = f"{call}: {many:.2f} ms with them, {none:.2f} ms without: {many / none:.2f} times"
        checks.append((f"{text} (at most 2)", many <= 2 * none))
    return checks


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench lab", description=__doc__)
    parser.add_argument("--only", choices=["stream", "store"])
    parser.epilog = "--workers, --watchers, --runs and --rate change the load."
    options, flags = parser.parse_known_args(arguments)
    checks = stream(flags) if options.only != "store" else []
    checks += full_store() if options.only != "stream" else []
    for text, met in checks:
        print(f"{'ok' if met else 'MISSED':6} {text}")
    return 0 if all(met for _, met in checks) else 1
