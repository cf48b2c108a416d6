"""The mutation score: the share of seeded (kind of fault, operator) pairs in sim that fail a case.

usage: ./dev bench mutation [--seed N] [--pairs 1000] [FAULT...]
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import enum
import functools
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TORCHCTS_BUILD_DIR", ROOT / "build"))
TARGET = 0.98

# For kinds that any dtype can trigger, in the order that they are tried.
USUAL_DTYPES = ["float32", "float16", "int64", "complex64", "bool", "uint8", "int8"]
# An operator such as copy_ lies beneath thousands of cases. Both limits can only lower the score.
MAX_CASES = 400
MAX_SECONDS = 60

# The catalog is made on CPU, which reaches other operators than a device does.
CPU_COUNTERPARTS = {
    "convolution_overrideable": ["convolution"],
    "scaled_dot_product_fused_attention_overrideable": ["scaled_dot_product_attention"],
    "thnn_fused_lstm_cell": ["lstm_cell", "lstm"],
    "thnn_fused_gru_cell": ["gru_cell", "gru"],
    "native_dropout": ["native_dropout", "dropout"],
}
# Only these kinds are run against the large tier, which is slow.
LARGE_KINDS = {"index_overflow"}


class Fate(enum.Enum):
    CAUGHT = "caught"
    UNNOTICED = "triggered, but every case passed"
    UNTRIGGERED = "never triggered"
    NO_CASE = "no case calls the operator"
    OUT_OF_TIME = f"not caught in {MAX_SECONDS} s"


@dataclasses.dataclass(frozen=True)
class Verdict:
    fate: Fate
    # The case that caught the fault.
    case: str = ""


@functools.cache
def sim() -> Any:
    sys.path.insert(0, str(BUILD / "sim"))
    import torchcts_sim

    return torchcts_sim


def draw(seed: int, count: int) -> list[str]:
    """Distinct faults, from each kind in turn. A kind that fits few operators runs out early."""
    seeds = random.Random(seed)
    faults: dict[str, str] = {}
    for kind in itertools.islice(itertools.cycle(sim().fault_kinds()), 20 * count):
        (fault,) = sim().resolve(f"{kind}:{seeds.getrandbits(63)}")
        faults.setdefault(":".join(fault.split(":")[:2]), fault)
        if len(faults) == count:
            break
    return list(faults.values())


def executor_command(*arguments: str) -> list[str]:
    library = BUILD / "sim/torchcts_sim/libtorchcts_sim.so"
    program = BUILD / "bin/torchcts-executor"
    return [str(program), "--device", "sim", "--backend-library", str(library), *arguments]


def environment(fault: str = "") -> dict[str, str]:
    settings = {"TORCHCTS_SIM_FAULTS": fault, "TORCHCTS_SIM_LEGAL": "", "TORCHCTS_SIM_TRACE": "1"}
    return {**os.environ, **settings, "OMP_NUM_THREADS": "1"}


def family(overload: str) -> str:
    """`max_pool2d` for `aten::max_pool2d_backward.grad_input`."""
    base = overload.removeprefix("aten::").partition(".")[0]
    return re.sub(r"_backward.*|_forward", "", base).strip("_")


@dataclasses.dataclass(frozen=True)
class Case:
    id: str
    check: str
    cost: int
    large_tensor_mb: int
    overloads: frozenset[str]


_listing = threading.Lock()


@functools.cache
def _catalog(dtype: str) -> dict[str, list[Case]]:
    command = executor_command("--list", dtype)
    try:
        listed = subprocess.check_output(command, env=environment(), stderr=subprocess.DEVNULL)
    except subprocess.CalledProcessError:
        # On its own, the executor does not record the samples that it lacks.
        subprocess.check_call([BUILD / "bin/torchcts", "sync-opinfo", "--dtype", dtype])
        listed = subprocess.check_output(command, env=environment())
    by_family = collections.defaultdict(list)
    for info in map(json.loads, listed.splitlines()):
        if not info.get("notRunReason"):
            overloads = frozenset(info["overloads"])
            case = Case(
                info["id"], info["check"], info["cost"], info.get("largeTensorMb", 0), overloads
            )
            for name in set(map(family, case.overloads)):
                by_family[name].append(case)
    return by_family


def catalog(dtype: str) -> dict[str, list[Case]]:
    """The cases of a dtype, under the family of each overload that they call."""
    with _listing:
        return _catalog(dtype)


def cases_for(fault: str, good_checks: Container[str]) -> list[str]:
    """The cases that may meet a fault, the likeliest and cheapest first."""
    kind, overload, *_ = fault.split(":")
    name = "aten::" + overload.removesuffix(".default")
    ranks = {}
    for position, dtype in enumerate(sim().fault_kinds()[kind] or USUAL_DTYPES):
        for own in CPU_COUNTERPARTS.get(family(name), [family(name)]):
            for case in catalog(dtype).get(own, []):
                if case.large_tensor_mb and kind not in LARGE_KINDS:
                    continue
                ranks[case.id] = (
                    name not in case.overloads,
                    own not in case.id,
                    case.check not in good_checks,
                    (not case.large_tensor_mb, case.large_tensor_mb),
                    position,
                    case.cost,
                )
    return sorted(ranks, key=ranks.__getitem__)


def run_cases(fault: str, cases: list[str], seconds: float | None) -> Verdict:
    """Runs until a case fails, crashes, hangs or falls back to the CPU."""
    if not cases:
        return Verdict(Fate.NO_CASE)
    with tempfile.NamedTemporaryFile("w") as listing:
        listing.write("".join(f"{case}\n" for case in cases))
        listing.flush()
        command = executor_command("--stop-at-failure", "--cases-from", listing.name)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, env=environment(fault), errors="replace", **pipes) as child:
            late = threading.Event()
            timer = threading.Timer(seconds, lambda: (late.set(), child.kill()))
            timer.start()
            try:
                verdict = read_verdict(child, fault, cases)
            finally:
                timer.cancel()
                child.kill()
    return Verdict(Fate.OUT_OF_TIME) if late.is_set() else verdict


def read_verdict(child: subprocess.Popen[str], fault: str, cases: list[str]) -> Verdict:
    waiting = dict.fromkeys(cases)
    fate = Fate.UNTRIGGERED
    printed = collections.deque(maxlen=20)
    for line in child.stdout:
        if line.startswith("{"):
            result = json.loads(line)
            if result.get("status") in ("STATUS_FAIL", "STATUS_ERROR") or (
                fault.startswith("fallback:") and result.get("execution") == "EXECUTION_FALLBACK"
            ):
                return Verdict(Fate.CAUGHT, result["id"])
            del waiting[result["id"]]
        elif line.startswith("sim: hang"):
            # The worker's time limit would end it.
            return Verdict(Fate.CAUGHT, next(iter(waiting)))
        elif line.startswith("sim: triggered"):
            fate = Fate.UNNOTICED
        else:
            printed.append(line)
    if not waiting:
        return Verdict(fate)
    # A fault in allocation or copying can stop the executor itself; with no fault, nothing should.
    if child.wait() >= 0 and not fault:
        raise RuntimeError(f"the executor stopped early:\n{''.join(printed)}")
    return Verdict(Fate.CAUGHT, next(iter(waiting)))


def false_alarms(cases: list[str]) -> set[str]:
    """Those of the cases that fail with no fault, and so prove nothing."""
    found = set()
    while (verdict := run_cases("", cases, seconds=None)).fate is Fate.CAUGHT:
        found.add(verdict.case)
        cases = cases[cases.index(verdict.case) + 1 :]
    return found


def hunt(
    faults: Iterable[str], seconds: float | None = None
) -> tuple[dict[str, Verdict], set[str]]:
    """Each fault's verdict, and the cases that were set aside for failing without one."""
    verdicts: dict[str, Verdict] = {}
    unsound: set[str] = set()
    # The checks that have caught each kind. Trying those first saves most of the time.
    good_checks: dict[str, set[str]] = collections.defaultdict(set)

    def judge(fault: str) -> Verdict:
        checks = good_checks[fault.split(":")[0]]
        sound = [case for case in cases_for(fault, checks) if case not in unsound]
        verdict = run_cases(fault, sound[:MAX_CASES], seconds)
        if verdict.case:
            checks.add(verdict.case.split("/")[2])
        return verdict

    sim()  # Not from several threads at once.
    jobs = int(os.environ.get("TORCHCTS_JOBS", os.cpu_count() or 1))
    pending = list(faults)
    with ThreadPoolExecutor(jobs) as pool:
        while pending:
            verdicts.update(zip(pending, pool.map(judge, pending), strict=True))
            catchers = sorted({verdicts[fault].case for fault in pending} - {""})
            unsound.update(*pool.map(false_alarms, [catchers[i::jobs] for i in range(jobs)]))
            pending = [fault for fault in pending if verdicts[fault].case in unsound]
    return verdicts, unsound


def harmless(faults: list[str]) -> dict[str, str]:
    """Those of the faults that the witness shows can change no result, each with its evidence."""
    if not faults:
        return {}
    command = [sys.executable, "-m", "tests.bench.mutation_witness", *faults]
    settings = {**environment(), "PYTHONPATH": str(BUILD / "sim")}
    del settings["TORCHCTS_SIM_TRACE"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=settings))


def report(verdicts: dict[str, Verdict], excused: dict[str, str], unsound: set[str]) -> float:
    """Prints the survivors by kind and what left the count, and returns the score."""
    counted = {fault: verdict for fault, verdict in verdicts.items() if fault not in excused}
    for kind, group in itertools.groupby(sorted(counted), lambda fault: fault.split(":")[0]):
        faults = list(group)
        survivors = [fault for fault in faults if counted[fault].fate is not Fate.CAUGHT]
        print(f"{kind}: {len(faults) - len(survivors)} of {len(faults)} caught")
        for fault in survivors:
            print(f"  {fault}: {counted[fault].fate.value}")
    for fault, evidence in sorted(excused.items()):
        print(f"not counted, {fault}: {evidence}")
    for case in sorted(unsound):
        print(f"not used, {case}: it fails with no fault")
    caught = sum(verdict.fate is Fate.CAUGHT for verdict in counted.values())
    score = caught / max(len(counted), 1)
    print(f"mutation score: {score:.1%}, {caught} of {len(counted)} pairs (target {TARGET:.0%})")
    return score


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench mutation", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: new")
    parser.add_argument("--pairs", type=int, default=1000, help="how many to score")
    parser.add_argument("faults", nargs="*", help="score these, in place of drawn ones")
    options = parser.parse_args(arguments)
    started = time.monotonic()
    if options.faults:
        faults = [one for fault in options.faults for one in sim().resolve(fault)]
    else:
        print(f"seed {options.seed}", flush=True)
        # Some spares, for the pairs that leave the count.
        faults = draw(options.seed, options.pairs * 21 // 20)
    verdicts, unsound = hunt(faults, MAX_SECONDS)
    excused = harmless([fault for fault in faults if verdicts[fault].fate is not Fate.CAUGHT])
    score = report(verdicts, excused, unsound)
    print(f"{time.monotonic() - started:.0f} s")
    return 0 if score >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
