"""The goals for speed, each against TorchCTS 0.4.1 or a floor that is measured beside it."""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support.backends import SIM_LIBRARY
from tests.support.complete import BELOW_THE_LARGE_TIER, complete_project
from tests.support.meter import Meter, ratio, time_in_turn
from tests.support.packages import PEER, install_peer
from tests.support.project import BIN_DIR, Project, forward
from tests.support.results import load_latest

OURS = BIN_DIR / "torchcts"
FOCUSED = ["--level", "2", "--dtype", "float32", "-k", "matmul"]
OPINFO = ["--level", "4", "--dtype", "float32", "--suite", "opinfo"]
FLOORS = {
    "cpu": [BIN_DIR / "torchcts-executor", "--help"],
    "sim": [sys.executable, "-c", "import os, torch, torchcts_sim; os._exit(0)"],
}
CRASHING = "abs acos asin atan ceil cos cosh erf exp floor log sin sinh sqrt tan tanh"

# What was found, and whether it meets its goal.
Goals = Iterator[tuple[str, bool]]


class Bench:
    def __init__(self, folder: Path, repeats: int, peer_repeats: int) -> None:
        self.folder = folder
        self.repeats = repeats
        self.peer_repeats = peer_repeats

    def project(self, device: str = "cpu") -> Project:
        return complete_project(Path(tempfile.mkdtemp(dir=self.folder)), device)

    def ours(self, device: str, *flags: object) -> Meter:
        return Meter(self.project(device), [OURS, "run", "--device", device, *flags])

    def peer(self, device: str, flags: list[str]) -> Meter:
        command = [install_peer(), "run", "--device", device, *flags] if self.peer_repeats else []
        return Meter(self.project(device), command, codes=(0, 1))

    def race(self, device: str, flags: list[str], ours: Meter, least: int) -> Goals:
        """Times it in turn with TorchCTS, which is too slow for a watch on memory to matter."""
        peer = self.peer(device, flags)
        for turn in range(max(self.repeats, self.peer_repeats)):
            ours.time()
            if turn < self.peer_repeats:
                shutil.rmtree(peer.project.results_dir, ignore_errors=True)
                peer.time(watch_every=0.2)
        describe("ours", ours)
        if peer.times:
            describe(PEER, peer)
            yield from faster(ours, peer, least)


def faster(ours: Meter, peer: Meter, least: int) -> Goals:
    value, text = ratio(peer, ours)
    yield f"{text} as fast (at least {least})", value >= least


def results_of(meter: Meter) -> dict[str, dict]:
    return load_latest(meter.project.results_dir)["results"]


def describe(name: str, meter: Meter) -> None:
    records = results_of(meter).values()
    statuses = [record["status"] for record in records]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    print(f"       {name}: {meter}; {counts}; {max(meter.peaks.values()):.0f} MB at peak")
    if name == "ours":
        trials, inside, cases = (
            sum(record[key] for record in records)
            for key in ("trials", "operator_ms", "duration_ms")
        )
        print(
            f"       {trials} trials; {cases / 1e3:.3f} s in cases, "
            f"{inside / 1e3:.3f} s of it in operators"
        )


def warmed(meter: Meter) -> Meter:
    meter.run()  # Records the samples, if they are not yet cached.
    meter.run(watch_every=0.005)
    return meter


def focused(device: str, margin: float, bench: Bench) -> Goals:
    ours = warmed(bench.ours(device, *FOCUSED))
    floor = Meter(ours.project, FLOORS[device])
    time_in_turn(4 * bench.repeats, floor, ours)
    over = ours.median - floor.median
    yield f"{over:.3f} s over the load floor of {floor} (at most {margin})", over <= margin
    # Only cpu has a goal for the ratio.
    yield from bench.race(device, FOCUSED, ours, 60 if device == "cpu" else 1)


def opinfo(device: str, bench: Bench) -> Goals:
    yield from bench.race(device, OPINFO, warmed(bench.ours(device, *OPINFO)), 60)


def time_past_crashes(peer: Meter) -> int:
    """Gives its comparisons. It is charged for one start, and not for those after a crash."""
    folder = peer.project.folder
    begun = folder / "begun"
    begun.touch()
    peer.project.environment.update(
        PYTHONPATH=str(Path(__file__).with_name("peer_plugin")),
        PYTEST_PLUGINS="count_comparisons",
        COMPARISONS_DIR=str(folder),
    )
    peer.codes = (0, 1, -signal.SIGSEGV, -signal.SIGABRT, -signal.SIGFPE, -signal.SIGBUS)
    seconds, tests = peer.run(watch_every=0.2), begun.read_text().splitlines()
    while peer.code < 0:
        print(f"       {PEER} died after {seconds:.0f} s, in {tests[-1]}", flush=True)
        peer.run(watch_every=0.2)
        seconds += time.time() - (folder / "collected").stat().st_mtime
        earlier, tests = tests, begun.read_text().splitlines()
        if tests == earlier:
            break
    peer.times.append(seconds)
    print(f"       {PEER}: {peer}; {len(tests)} tests; {max(peer.peaks.values()):.0f} MB at peak")
    return sum(map(int, (folder / "counts").read_text().split()))


def complete(dtypes: list[str], bench: Bench) -> Goals:
    """One run of each, with an empty compile cache."""
    flags = ["--level", "8", *dtypes]
    ours = bench.ours("cpu", *flags, *BELOW_THE_LARGE_TIER)
    ours.project.environment["TORCHINDUCTOR_CACHE_DIR"] = str(ours.project.folder / "compiled")
    Meter(ours.project, [OURS, "prepare", *dtypes]).run()
    ours.time(watch_every=0.2)
    describe("ours", ours)
    records = results_of(ours)
    plain = [record for case, record in records.items() if not case.startswith("compiler/")]
    compiling = sum(r["duration_ms"] for r in records.values()) - sum(
        r["duration_ms"] for r in plain
    )
    print(f"       the compiler's cases take {compiling / 1e3:.0f} s")
    available = ours.median * 1e3 * min(len(os.sched_getaffinity(0)), 8) - compiling
    outside = 1 - sum(record["operator_ms"] for record in plain) / available
    yield f"{outside:.0%} of the workers' time is outside operators (at most 50%)", outside <= 0.5
    if not bench.peer_repeats:
        return
    peer = bench.peer("cpu", flags)
    peer.project.environment["TORCHINDUCTOR_CACHE_DIR"] = str(peer.project.folder / "compiled")
    theirs = time_past_crashes(peer)
    yield from faster(ours, peer, 10)
    more = sum(record["trials"] for record in records.values()) / theirs
    yield f"{more:.3g} trials for each of its {theirs} comparisons (at least 10)", more >= 10


def recovery(bench: Bench) -> Goals:
    """Each case has one trial, so that it crashes once. The time includes finding whom to blame."""
    names = CRASHING.split()
    flags = [*(f"{forward(name)}#s0" for name in names), "--adaptive-isolation", "off"]
    for host in ("native", "Python"):
        calm, crashing = (bench.ours("sim", *flags, "--shrink-time", 0) for _ in range(2))
        for meter in (calm, crashing) * (host == "native"):
            with (meter.project.folder / "manifest.py").open("a") as manifest:
                manifest.write("manifest['backend_import'] = None\n")
            meter.command += ["--backend-library", SIM_LIBRARY]
        faults = ",".join(f"segfault:{name}" for name in names)
        crashing.project.environment["TORCHCTS_SIM_FAULTS"] = faults
        crashing.codes = (1,)
        time_in_turn(bench.repeats, warmed(calm), crashing)
        crashes = [r["error_type"] for r in results_of(crashing).values()].count("ProcessCrash")
        each = (crashing.median - calm.median) / crashes
        print(f"       {host} host: {crashing} with {crashes} crashes, {calm} with none")
        yield f"a crash costs {each:.3f} s on the {host} host (under 0.5)", each < 0.5


def workers(bench: Bench) -> Goals:
    """On a run that is long beside its start. Cores that are shared may not give twice the work."""
    flags = ["--level", "5", "--dtype", "float32", "--suite", "operators"]
    one, two = (bench.ours("cpu", *flags, "-n", count) for count in (1, 2))
    both = Meter(
        one.project, ["sh", "-c", '"$@" --results-dir other & "$@"; wait', "sh", *one.command]
    )
    two.run()
    time_in_turn(bench.repeats, one, two, both)
    print(f"       two runs at once, of one worker each, take {ratio(both, one)[1]} as long as one")
    value, text = ratio(one, two)
    yield f"two workers are {text} as fast as one, which takes {one} (at least 1.8)", value >= 1.8


def commands(bench: Bench) -> Goals:
    project = bench.project()
    floor = Meter(project, [sys.executable, "-c", "import os, torch; os._exit(0)"])
    meters = {word: Meter(project, [OURS, word]) for word in ("--help", "check-manifest")}
    time_in_turn(4 * bench.repeats, floor, *meters.values())
    for word, meter in meters.items():
        value, text = ratio(meter, floor)
        yield f"{word} takes {text} the {floor} of import torch (at most 0.1)", value <= 0.1


def scale(bench: Bench) -> Goals:
    listing = bench.project().run("--device", "cpu", *OPINFO, "--collect-only", "-q").expect(0)
    cases = [word for word in listing.out.split() if word.count("/") == 3]
    every = bench.ours("cpu", *OPINFO, "-n", 1, *cases)
    tenths = [bench.ours("cpu", *OPINFO, "-n", 1, *cases[start::10]) for start in range(10)]
    time_in_turn(1, *tenths, every)
    growth = every.median / (sum(tenth.median for tenth in tenths) / 10)
    yield f"{len(cases)} cases take {growth:.1f} times the mean tenth (at most 11)", growth <= 11
    # The same cases over again, since a peak is that of the largest case.
    once, tenfold = (
        Meter(every.project, [BIN_DIR / "torchcts-executor", *cases[::10] * times])
        for times in (1, 10)
    )
    for meter in (once, tenfold):
        meter.run(watch_every=0.005)
    small, large = (max(meter.peaks.values()) for meter in (once, tenfold))
    text = f"an executor has {large:.0f} MB after ten rounds, and {small:.0f} MB after one"
    yield f"{text} (at most a tenth more)", large <= 1.1 * small


PARTS: dict[str, Callable[[Bench], Goals]] = {
    "focused-cpu": functools.partial(focused, "cpu", 0.4),
    "focused-sim": functools.partial(focused, "sim", 0.6),
    "opinfo-cpu": functools.partial(opinfo, "cpu"),
    "opinfo-sim": functools.partial(opinfo, "sim"),
    "recovery": recovery,
    "workers": workers,
    "commands": commands,
    "scale": scale,
    "complete-float32": functools.partial(complete, ["--dtype", "float32"]),
    "complete": functools.partial(complete, []),
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench speed", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="default: all but complete*")
    parser.add_argument("--repeats", type=int, default=3, help="of ours; short runs get 4 times")
    parser.add_argument("--peer-repeats", type=int, default=1, help="0 leaves TorchCTS out")
    options = parser.parse_args(arguments)
    missed = 0
    for name in options.only or [part for part in PARTS if "complete" not in part]:
        print(f"{name}, on {len(os.sched_getaffinity(0))} cores", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for text, met in PARTS[name](
                Bench(Path(folder), options.repeats, options.peer_repeats)
            ):
                print(f"{'ok' if met else 'MISSED':6} {text}", flush=True)
                missed += not met
    return 1 if missed else 0
