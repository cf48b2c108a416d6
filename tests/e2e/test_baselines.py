"""Baselines, --last-failed, diff and explain, on sim with faults."""

import os
import signal
import xml.etree.ElementTree as ET

import pytest

from tests.support.backends import SIM_LIBRARY, use_backend, use_native_sim
from tests.support.processes import Gate
from tests.support.project import forward

ABS, COS, SIN, TAN = CASES = [forward(name) for name in ("abs", "cos", "sin", "tan")]
FAULTS = "wrong_value:sin,missing:cos"
KNOWN_COS = f"{COS}  not_implemented  trials=3"
KNOWN_SIN = f"{SIN}  wrong_value  trials=1"
GATE = ("--baseline", "known.txt")
UPDATE = ("baseline", "update", "-o", "known.txt")


def run(project, faults, *arguments, **claims):
    return project.run(*use_native_sim(project, faults, **claims), "--shrink-time", 0, *arguments)


def write_baseline(project, *lines):
    path = project.folder / "known.txt"
    path.write_text("\n".join(["format 1", "device sim", *lines, ""]))
    return path


def entries(path):
    return [line for line in path.read_text().splitlines() if line.startswith("opinfo/")]


def differences(done):
    verdict = done.result["metadata"]["baseline"]
    assert verdict["passed"] == (done.code == 0)
    kinds = ("new", "changed", "fixed", "vanished")
    return {case: kind for kind in kinds for case in verdict[kind]}


def junit_problems(project):
    cases = ET.parse(project.folder / "junit.xml").iter("testcase")
    return {case.get("name"): problem for case in cases for problem in case}


def test_from_failures_to_a_green_gate(project):
    run(project, FAULTS + ",segfault:tan", *reversed(CASES)).expect(1)
    assert "3 added, 0 changed, 0 removed" in project.torchcts(*UPDATE).expect(0).out
    path = project.folder / "known.txt"
    assert entries(path) == [KNOWN_COS, KNOWN_SIN, f"{TAN}  crash  trials=1"]

    # As an editor on Windows saves it.
    text = path.read_text().replace(KNOWN_SIN, f"\n  # Ours.\n{KNOWN_SIN}\t# bug 12")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    done = run(project, FAULTS + ",segfault:tan", *CASES, *GATE, "--junitxml", "junit.xml")
    assert done.expect(0).statuses == {ABS: "PASS", COS: "ERROR", SIN: "FAIL", TAN: "ERROR"}
    assert "3 known failures, no difference" in done.out
    assert f"{SIN} (known)" in done.out
    problems = junit_problems(project)
    assert problems.keys() == {COS, SIN, TAN}
    assert all(problem.get("message").startswith("[known] ") for problem in problems.values())


def test_each_difference_fails_the_gate_until_it_is_accepted(project):
    gone = forward("no_such_operator")
    path = write_baseline(
        project,
        f"{KNOWN_SIN}  # bug 12",
        "# Trigonometry",
        f"{KNOWN_COS}  # bug 7",
        f"{TAN}  crash  trials=1",
        f"{gone}  crash  trials=1",
    )
    keyword = " or ".join([*CASES, gone])
    arguments = ("raise:sin,wrong_value:abs", "-k", keyword, *GATE, "--junitxml", "junit.xml")
    done = run(project, *arguments, skip_ops=["tan"]).expect(1)
    expected = {ABS: "new", SIN: "changed", COS: "fixed", TAN: "vanished", gone: "vanished"}
    assert differences(done) == expected
    listed = junit_problems(project)["baseline"].text
    assert all(f"{kind} {case}" in listed for case, kind in expected.items())

    command = done.out.partition("To accept this: torchcts ")[2].splitlines()[0]
    accepted = project.torchcts(*command.split()).expect(0)
    assert "1 added, 1 changed, 3 removed" in accepted.out
    assert "# bug 7" in accepted.out
    assert entries(path) == [f"{ABS}  wrong_value  trials=1", f"{SIN}  raised  trials=1  # bug 12"]
    assert "# Trigonometry" in path.read_text()
    run(project, *arguments).expect(0)


def test_flags_narrow_the_comparison_and_the_update(project):
    path = write_baseline(project, KNOWN_COS, KNOWN_SIN)
    done = run(project, FAULTS, "-k", f"{SIN} or {ABS}", *GATE).expect(0)
    assert "leaves 1 of its cases unchecked" in done.out
    project.torchcts(*UPDATE).expect(0)
    assert entries(path) == [KNOWN_COS, KNOWN_SIN]
    # One passing trial says nothing of its case.
    assert differences(run(project, "", f"{COS}#s0", *GATE).expect(0)) == {}
    project.torchcts(*UPDATE).expect(0)
    assert entries(path) == [KNOWN_COS, KNOWN_SIN]


@pytest.mark.parametrize(
    "claims", [{"semantic_level": 1}, {"supported_dtypes": {"torch.float32": "^abs$"}}]
)
def test_a_smaller_manifest_hides_no_known_failure(project, claims):
    write_baseline(project, KNOWN_SIN)
    done = run(project, FAULTS, "-k", f"{SIN} or {ABS}", *GATE, **claims).expect(1)
    assert differences(done) == {SIN: "vanished"}


def test_a_run_that_stops_or_compares_nothing_does_not_pass(project):
    write_baseline(project, KNOWN_COS, KNOWN_SIN)
    done = run(project, FAULTS, COS, SIN, TAN, "-x", *GATE).expect(1)
    assert "the baseline cannot pass it" in done.out
    run(project, FAULTS, "-k", "no_such_word", *GATE).expect(5)


def test_an_interrupted_run_neither_passes_nor_drops_what_it_did_not_reach(project):
    gate = Gate(project)
    project.environment["TORCHCTS_SIM_FAULTS"] = "wrong_value:abs"
    known = [f"{ABS}  wrong_value  trials=1", KNOWN_SIN]
    path = write_baseline(project, *known)
    flags = (*GATE, "--shrink-time", 0, "--junitxml", "junit.xml")
    client = project.start("run", ABS, COS, SIN, *flags, start_new_session=True)
    gate.wait_for_executor(client.pid)
    os.killpg(client.pid, signal.SIGINT)
    done = project.finish(client).expect(2)
    assert done.statuses == {ABS: "FAIL"}
    assert differences(done) == {}
    assert "baseline" in junit_problems(project)
    assert "did not come to its end" in project.torchcts(*UPDATE).expect(0).out
    assert entries(path) == known


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"format 1\n<<<<<<< HEAD\n{KNOWN_SIN}\n=======\n{KNOWN_COS}\n>>>>>>> theirs\n",
            "known.txt:4: a merge conflict",
        ),
        ("format 2\nanything at all\n", "use a newer torchcts"),
        (f"format 1\n{SIN} wrong_value\n", "known.txt:2: expected CASE SYMPTOMS"),
        ("import torch\n", 'lacks the line "format 1"'),
    ],
)
def test_a_bad_file_is_refused_and_left_as_it_is(project, text, message):
    path = project.folder / "known.txt"
    path.write_text(text)
    assert message in project.run(SIN, *GATE).expect(4).err
    assert message in project.torchcts(*UPDATE).expect(1).err
    assert path.read_text() == text


def test_another_devices_file_is_refused(project):
    (project.folder / "known.txt").write_text(f"format 1\ndevice npu\n{KNOWN_SIN}\n")
    assert "keep a file for each device" in run(project, FAULTS, SIN, *GATE).expect(4).err


def test_a_backends_message_stays_text(project):
    message = f"\x1b[2J]]><b>&\nBaseline forged\n{TAN}  crash  flaky"
    source = f"""
def sin(x):
    raise RuntimeError({message!r})
library = torch.library.Library("aten", "IMPL")
library.impl("sin", sin, "PrivateUse1")
"""
    use_backend(project, source)
    path = write_baseline(project, f"{SIN}  raised  trials=1")
    done = project.run(SIN, *GATE, "-v", "--shrink-time", 0, "--junitxml", "junit.xml").expect(0)
    assert "]]><b>&" in junit_problems(project)[SIN].text
    for shown in (done.out, project.torchcts("explain", SIN).expect(0).out):
        assert "Baseline forged" in shown
        assert "\nBaseline forged" not in shown
        assert "\x1b" not in shown
    project.torchcts(*UPDATE).expect(0)
    assert entries(path) == [f"{SIN}  raised  trials=1"]


def test_a_lab_run_is_gated_when_it_is_watched_or_fetched(project, lab):
    use_native_sim(project, FAULTS)
    lab.daemon()
    lab.worker("sim", "", "--backend-library", SIM_LIBRARY)
    run_id = lab.ask("submit", ABS, COS, SIN, "--shrink-time", 0).expect(0).out.strip()
    write_baseline(project, KNOWN_SIN)
    assert differences(lab.ask("fetch", run_id, *GATE).expect(1)) == {COS: "new"}
    project.torchcts(*UPDATE).expect(0)
    lab.ask("fetch", run_id, *GATE).expect(0)
    done = lab.run("--lf", "--shrink-time", 0, *GATE).expect(0)
    assert done.statuses == {COS: "ERROR", SIN: "FAIL"}


def test_last_failed_remembers_each_failure_until_it_passes(project):
    # The manifest does not claim float32, so the first run's --dtype is needed again.
    project.claim(supported_dtypes={"torch.float64": True})
    run(project, FAULTS, *CASES, "--dtype", "float32").expect(1)
    assert run(project, "", "--lf", "-k", "sin").expect(0).statuses == {SIN: "PASS"}
    assert "select none of the 1 failure" in run(project, "", "--lf", "-k", "sin").expect(5).err
    assert run(project, "", "--last-failed").expect(0).statuses == {COS: "PASS"}
    assert "no failure is left" in run(project, "", "--lf").expect(5).err


def test_diff_sorts_the_changes(project):
    exp, log = forward("exp"), forward("log")
    run(project, FAULTS, *CASES, exp, "--results-dir", "before").expect(1)
    run(project, "raise:sin,wrong_value:abs", *CASES, log, skip_ops=["tan"]).expect(1)
    out = project.torchcts("diff", "before", project.artifact("*_latest.json")).expect(0).out
    assert f"New failures\n  {ABS}: passed -> wrong_value in 1 trial\n" in out
    assert f"Changed failures\n  {SIN}: wrong_value in 1 trial -> raised in 1 trial\n" in out
    assert f"Fixed\n  {COS}: not_implemented in 3 trials -> passed\n" in out
    assert f"Vanished\n  {TAN}: passed -> did not run (op_excluded)\n" in out
    assert "2 not compared" in out
    assert "cannot read nowhere" in project.torchcts("diff", "before", "nowhere").expect(1).err


def test_explain_tells_a_failure_and_each_way_of_not_running(project):
    run(project, FAULTS, "-k", f"{SIN} or {TAN}", skip_ops=["tan"]).expect(1)
    out = project.torchcts("explain", SIN).expect(0).out
    assert "PyTorch's own samples" in out
    assert "Last result: FAIL (1 of 1 trial)" in out
    out = project.torchcts("explain", TAN).expect(0).out
    assert "op_excluded" in out
    assert "take the operator out of the manifest's skip_ops" in out

    backend = ("--backend-library", SIM_LIBRARY)
    out = project.torchcts("explain", COS, *backend).expect(0).out
    assert "A run with this manifest includes it" in out
    assert "-k does not match it" in out
    err = project.torchcts("explain", forward("sinn"), *backend).expect(2).err
    assert "did you mean" in err
