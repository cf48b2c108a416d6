"""Right backends raise no alarm, and every variation goes on reaching its operators."""

import json

import pytest

from tests.support.complete import REACH_FILE, complete_project, reach_of, run_for_reach

# Trials on the edge of what CPU accepts may differ with the processor.
SHARE_OF_TRIALS = 0.98


def test_cpu_is_clean_and_each_check_reaches_what_it_did(tmp_path):
    results = run_for_reach(tmp_path)
    assert all(r["trials"] and r["covers"] for r in results.values() if r["status"] == "PASS")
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


def test_a_varied_trial_reruns_alone_on_the_same_inputs(project):
    project.use_sim("tail_unread:sum")
    case = "operators/sum/tails/float32"
    whole = project.run(case).expect(1).result["results"][case]
    assert whole["trials"] > whole["failed_trials"] > 0

    # Under a cap, the design chooses other trials.
    project.claim(max_samples=1)
    failure = whole["failures"][-1]
    alone = project.run(f"{case}#{failure['trial']}").expect(1).result["results"][case]
    assert (alone["trials"], alone["failures"]) == (1, [failure])

    project.claim(ieee754_seed=1)
    reseeded = project.run(f"{case}#{failure['trial']}").result["results"][case]
    assert reseeded.get("failures") != [failure]


def test_the_report_names_what_a_variation_could_not_reach(project):
    missed = json.loads(REACH_FILE.read_text())["operators/tails"]["not_reached"][0]
    project.run("operators/sum/tails/float32", f"operators/{missed}/tails/float32").expect(0)
    row = f"| `operators/tails` | 1 | `{missed}` |"
    assert row in project.artifact("*_report.md").read_text()


def test_a_trial_that_does_not_exist_is_no_pass(project):
    run = project.run("opinfo/sin/forward/float32#s99999").expect(1)
    assert "has no trial s99999" in run.out + run.err


def test_cpus_own_bugs_are_neither_passes_nor_failures(project):
    cases = {
        "strides/take_along_dim/strided/float32": "view size",
        "operators/_chunk_cat/empty/float32": "SIGSEGV",
    }
    results = project.run(*cases).expect(0).result["results"]
    for case, words in cases.items():
        (bug,) = [left for left in results[case]["left_out"] if left["reason"] == "framework_bug"]
        assert words in bug["detail"]
