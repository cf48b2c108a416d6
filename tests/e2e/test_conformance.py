"""Right backends raise no alarm, and every variation goes on reaching its operators."""

import json

import pytest

from tests.support.complete import (
    REACH_FILE,
    SIM_COMPILER,
    complete_project,
    reach_of,
    run_for_reach,
    template_capabilities,
)

# Trials on the edge of what CPU accepts may differ with the processor.
SHARE_OF_TRIALS = 0.98
# The template has no decoder, and the rest need an accelerator.
NOT_ON_CPU = {"custom_quantized_decode", "multi_device", "pinned_memory", "streams", "events"}


def test_cpu_is_clean_and_each_check_reaches_what_it_did(tmp_path):
    results = run_for_reach(tmp_path)
    passed = [r for r in results.values() if r["status"] == "PASS"]
    assert all(r["trials"] for r in passed)
    assert all(r["covers"] for r in passed if r["test_kind"] != "handwritten")
    assert len({r["suite"] for r in passed} | {"custom", "multi_device"}) == 19
    claims = {name for r in passed for name in (r["capability"] or "inference").split(",")}
    assert template_capabilities() - claims == NOT_ON_CPU
    reach = reach_of(results)
    assert reach["opinfo/forward"]["trials"] >= 17_500

    expected = json.loads(REACH_FILE.read_text())
    assert reach.keys() == expected.keys(), "run ./dev bench reach"
    dropped = [
        check
        for check, entry in expected.items()
        if reach[check]["operators"] < entry["operators"]
        or reach[check]["trials"] < entry["trials"] * SHARE_OF_TRIALS
    ]
    assert not dropped


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "int64"])
def test_legal_differences_raise_no_alarm(tmp_path, dtype):
    project = complete_project(tmp_path, "legal")
    statuses = project.run("--dtype", dtype, "--suite", "opinfo", "-n", "2").expect(0).statuses
    assert list(statuses.values()).count("PASS") > 300


def test_legal_differences_raise_no_alarm_in_scenarios(tmp_path):
    project = complete_project(tmp_path, "legal")
    suites = ["training", "compiler", "device_api", "memory", "serialization", "multi_device"]
    words = [*(f"{suite}/" for suite in suites), "adversarial", "/inference/", "/second/"]
    dtypes = ["--dtype", "float32", "--dtype", "bfloat16"]
    run = project.run(*dtypes, "-k", " or ".join(words), *SIM_COMPILER, "-n", "2").expect(0)
    results = run.result["results"]
    assert [c for c, r in results.items() if r["status"] != "PASS" and "/second/" not in c] == []


def test_a_varied_trial_reruns_alone_on_the_same_inputs(project):
    project.use_sim("tail_unread:sum")
    case = "operators/sum/tails/float32"
    whole = project.run(case).expect(1).result["results"][case]
    assert whole["trials"] > whole["failed_trials"] > 0

    # Under a cap, the design chooses other trials.
    project.claim(max_samples=1)
    failure = whole["failures"][-1]
    alone = project.run(f"{case}#{failure['trial']}").expect(1).result["results"][case]
    # Only a case's first failure is taken apart.
    assert (alone["trials"], [{**f, "diagnosis": None} for f in alone["failures"]]) == (
        1,
        [failure],
    )

    project.claim(ieee754_seed=1)
    reseeded = project.run(f"{case}#{failure['trial']}").result["results"][case]
    assert failure["message"] not in [f["message"] for f in reseeded.get("failures", [])]


def test_the_report_names_what_a_variation_could_not_reach(project):
    missed = json.loads(REACH_FILE.read_text())["operators/tails"]["not_reached"][0]
    project.run("operators/sum/tails/float32", f"operators/{missed}/tails/float32").expect(0)
    row = f"| `operators/tails` | 1 | `{missed}` |"
    assert row in project.artifact("*_report.md").read_text()


def test_a_trial_that_does_not_exist_is_no_pass(project):
    run = project.run("opinfo/sin/forward/float32#s99999").expect(1)
    assert "has no trial s99999" in run.out + run.err


def test_a_call_that_would_corrupt_the_heap_on_cpu_is_never_made(project):
    cases = [f"strides/upsample_{kind}2d.out/layouts/uint8" for kind in ("bilinear", "bicubic")]
    results = project.run("--dtype", "uint8", *cases).expect(0).result["results"]
    for record in results.values():
        assert record["trials"] > 0
        assert "framework_bug" not in [left["reason"] for left in record.get("left_out", [])]


def test_cpus_own_bugs_are_neither_passes_nor_failures(project):
    cases = {
        "strides/take_along_dim/strided/float32": "view size",
        "operators/_chunk_cat/empty/float32": "SIGSEGV",
    }
    results = project.run(*cases).expect(0).result["results"]
    for case, words in cases.items():
        (bug,) = [left for left in results[case]["left_out"] if left["reason"] == "framework_bug"]
        assert words in bug["detail"]
