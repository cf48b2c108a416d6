"""The authored scripts of scenarios name real cases, and fail just while their fault is on."""

import json
import re
import subprocess
import sys

from tests.e2e.test_claims import FAULTS
from tests.support.project import ROOT

MAX_LINES = 20
CLAIMS = ["inference", "streams", "events", "pinned_memory", "dataloader", "rng"]
# What each runtime fault fails, beside the cases that test_claims.py has for it.
ALSO_FAILED = {
    "device_api/stream/race/any#query": "runtime:stream_sync_early",
    "device_api/event/race/any#query": "runtime:event_sync_early",
    "device_api/module/set_device/any": "runtime:set_device_ignored",
    "training/dataloader/pinned/any#worker": "runtime:never_pinned",
    "memory/counters/training_leaks/any": "runtime:leak",
}
# A fork for each script spares it the import of torch, and keeps it from the others' damage.
PLAYER = """
import json, multiprocessing, sys, torch, torchcts_sim
def play(fault, body):
    torchcts_sim.set_faults(fault)
    exec(body, {"torch": torch})
codes = []
for job in json.load(sys.stdin):
    child = multiprocessing.get_context("fork").Process(target=play, args=job)
    child.start()
    child.join()
    codes.append(child.exitcode)
print(json.dumps(codes))
"""


def sections():
    """Pairs of keys and their body."""
    text = (ROOT / "contracts/reproducers/scenarios.txt").read_text()
    _, *parts = re.split(r"^== (.*)\n", text, flags=re.MULTILINE)
    return [(keys.split(), b.strip()) for keys, b in zip(parts[::2], parts[1::2], strict=True)]


BODIES = {key: body for keys, body in sections() for key in keys}


def failing(project, jobs):
    """The names of those `jobs`, each a fault and a key, that exit non-zero; and what they said."""
    project.use_sim()
    plays = []
    for fault, key in jobs.values():
        dtype = "torch.bfloat16" if "autocast" in key else "torch.float32"
        plays.append((fault, BODIES[key].replace("$DEVICE", '"sim"').replace("$DTYPE", dtype)))
    done = subprocess.run(
        [sys.executable, "-c", PLAYER],
        input=json.dumps(plays),
        env=project.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    codes = json.loads(done.stdout)
    return [name for name, code in zip(jobs, codes, strict=True) if code], done.stderr


def test_each_key_names_a_scenario(project):
    assert len(BODIES) == sum(len(keys) for keys, _ in sections()), "a key is there twice"
    project.use_sim()
    project.claim(capabilities=dict.fromkeys(CLAIMS, True), semantic_level=8, device_count=2)
    # A target that names no case exits 4, and a trial that its case lacks is an error.
    checks = {key.partition("#")[0] for key in BODIES}
    project.run("--collect-only", "--dtype", "float32", "--dtype", "bfloat16", *checks).expect(0)
    trials = [key.replace("#", "/any#") for key in BODIES if "#" in key]
    statuses = project.run(*trials).expect(0).statuses
    assert statuses == {trial.partition("#")[0]: "PASS" for trial in trials}


def test_each_script_is_short_and_passes_on_a_right_device(project):
    assert [key for key, body in BODIES.items() if len(body.splitlines()) > MAX_LINES] == []
    failed, errors = failing(project, {keys[0]: ("", keys[0]) for keys, _ in sections()})
    assert failed == [], errors


def test_each_runtime_fault_fails_the_scripts_of_its_cases(project):
    cases = {case: fault for case, fault in FAULTS.items() if fault.startswith("runtime:")}
    cases["multi_device/tensor/placement/any#set_device"] = cases.pop(
        "multi_device/tensor/placement/any"
    )
    jobs = {}
    for case, fault in (cases | ALSO_FAILED).items():
        check = case.rpartition("/")[0]
        exact = f"{check}#{case.partition('#')[2]}"
        jobs[case] = (fault, exact if exact in BODIES else check)
    assert failing(project, jobs)[0] == list(jobs)
