"""`torchcts triage`: its reruns on sim, its classes, its files and its refusals."""

import json

import pytest

from tests.e2e.test_isolation import rule, write_rules
from tests.support.backends import DAMAGE, use_backend, use_native_sim
from tests.support.project import forward

ABS, COS, ERF, EXP, SIN, TAN = map(forward, ["abs", "cos", "erf", "exp", "sin", "tan"])


def triage(project, *arguments, code=1, device="sim"):
    """The cases of the JSON file, by id."""
    project.torchcts("triage", device, *arguments).expect(code)
    document = json.loads((project.results_dir / f"{device}_triage/triage.json").read_text())
    assert (document["format_version"], document["complete"]) == (1, True)
    return {case["id"]: case for case in document["cases"]}


def verdicts(cases):
    return {name: (case["behaviour"], case["class"]) for name, case in cases.items()}


def artifacts(project):
    files = [path for path in project.results_dir.rglob("*") if "sim_triage" not in path.parts]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files if path.is_file()}


def write_result(project, results, device="sim", **metadata):
    project.results_dir.mkdir(exist_ok=True)
    document = {"metadata": {"device_name": device, **metadata}, "results": results, "skips": {}}
    (project.results_dir / f"{device}_host_latest.json").write_text(json.dumps(document))


def failed(symptom, error_type="AssertionError", message="wrong", script=None, **fields):
    failure = {"trial": "s0", "symptom": symptom, "diagnosis": script and {"script": script}}
    record = {"status": "FAIL", "error_type": error_type, "error_message": message}
    return {**record, "failures": [failure], **fields}


def test_steady_failures_get_their_classes_and_vanished_ones_stay_failures(project):
    flags = use_native_sim(project, "wrong_value:sin,segfault:cos,missing:erf,raise:exp")
    project.run(*flags, ABS, f"{COS}#s0", ERF, EXP, SIN).expect(1)
    before = artifacts(project)
    project.environment["TORCHCTS_SIM_FAULTS"] = "wrong_value:sin,segfault:cos,missing:erf"
    cases = triage(project, *flags, "--repeats", 2)
    assert verdicts(cases) == {
        COS: ("steady", "confirmed_sim_crash"),
        ERF: ("steady", "confirmed_sim_missing_kernel"),
        EXP: ("flaky", "needs_more_evidence"),
        SIN: ("steady", "confirmed_sim_wrong_value"),
    }
    assert [(c["attempts"], c["failed_attempts"]) for c in (cases[SIN], cases[EXP])] == [
        (2, 2),
        (2, 0),
    ]
    assert all(case["failed"] for case in cases.values())
    assert cases[COS]["failure"]["signal"] == "SIGSEGV"
    assert artifacts(project) == before


def test_a_stale_cache_is_traced_to_the_trial_that_filled_it(project):
    faults = "stale_strides:exp2.default:self,stale_scalar:leaky_relu.default:negative_slope"
    flags = use_native_sim(project, faults)
    strides, scalar = (
        "strides/exp2/strided/float32",
        "operators/nn.functional.leaky_relu/options/float32",
    )
    project.run(*flags, strides, scalar).expect(1)
    cases = triage(project, *flags, "--repeats", 1)
    assert cases.keys() == {strides, scalar}
    for name, case in cases.items():
        assert (case["behaviour"], case["blamed_case"]) == ("order_dependent", name)
        assert case["class"] == "confirmed_sim_wrong_value"
        assert case["blamed_trial"] not in (None, case["trial"])
    # The plain sample, which the case runs without counting it.
    assert cases[strides]["blamed_trial"] == cases[strides]["trial"].partition("/")[0]


def test_a_crash_is_traced_to_a_trial_of_an_earlier_case_in_another_dtype(project):
    use_backend(project, DAMAGE, supported_dtypes={"float32": True, "float64": True}, max_samples=1)
    culprit = forward("cos", "float64")
    victim = failed("crash", "ProcessCrash")
    write_result(project, {culprit: {"status": "PASS"}, SIN: victim})
    (case,) = triage(project, "--repeats", 1).values()
    assert (case["behaviour"], case["class"]) == ("order_dependent", "confirmed_sim_crash")
    assert (case["blamed_case"], case["blamed_trial"]) == (culprit, "s0")
    assert f"{culprit}#s0" in (project.results_dir / "sim_triage/triage.md").read_text()


def test_a_nodes_file_and_crash_rules_need_no_result(project):
    flags = use_native_sim(project, "wrong_value:sin", skip_ops=["exp"])
    node = "torchcts/opinfo/test_opinfo_forward.py::test_op_forward[clean-sin-torch.float32]"
    lines = [node, "", "# mine", f"  {ABS}#s0", f"{ABS}#s0", EXP, ""]
    (project.folder / "nodes").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    write_rules(project, rule("tan", match="nodeid", nodeid=TAN))
    cases = triage(project, *flags, "--nodes-file", "nodes", "--include-crashers", "--repeats", 1)
    assert verdicts(cases) == {
        ABS: ("passed", None),
        EXP: ("not_rerun", "expected_unsupported"),
        SIN: ("steady", "confirmed_sim_wrong_value"),
        TAN: ("passed", None),
    }
    assert cases[TAN]["source"] == "crash_rule"

    (project.folder / "nodes").write_text(forward("sine"))
    done = project.torchcts("triage", "sim", *flags, "--nodes-file", "nodes").expect(2)
    assert "names no case; did you mean" in done.err


def test_in_a_lab_a_long_result_is_split_among_runs_and_no_failure_is_lost(project, lab):
    project.claim(semantic_level=1)
    # Their names alone are more than one run may bring.
    filler = [f"opinfo/{'x' * 250}{n}/forward/float32" for n in range(2200)]
    gone, foreign = forward("gone"), "operators/test_unary.py::test_it[1]"
    results = {}
    for start, name in [(0, SIN), (1100, gone)]:
        results |= {case: {"status": "PASS"} for case in filler[start : start + 1100]}
        results[name] = failed("wrong_value")
    write_result(
        project, results | {foreign: {"status": "FAIL", "error_type": "AssertionError"}}, "cpu"
    )
    lab.daemon()
    lab.worker("cpu", "")
    cases = triage(project, "--server", lab.address, "--repeats", 1, device="cpu")
    assert [case["behaviour"] for case in cases.values()] == ["flaky", "not_rerun", "not_rerun"]
    assert all(case["failed"] for case in cases.values())
    assert "no such case" in cases[gone]["note"]
    assert len(lab.ask("runs", "--json").expect(0).json["runs"]) == 2


def test_no_run_classifies_what_the_result_says(project):
    def raised(message, error_type="RuntimeError", **fields):
        return failed("raised", error_type, message, **fields)

    classes = [
        ("confirmed_mps_wrong_value", failed("wrong_shape", message="out of memory")),
        ("confirmed_mps_crash", failed("hang", "TimeoutError")),
        ("confirmed_mps_crash", raised("internal assert failed")),
        (
            "confirmed_mps_missing_kernel",
            raised("Could not run 'aten::a' on Sparse", "NotImplementedError"),
        ),
        ("confirmed_mps_unsupported_dtype_or_layout", raised("\"a\" not implemented for 'Half'")),
        ("manifest_overclaim", raised("float64 is not supported", dtype="torch.float64")),
        ("local_toolchain_or_environment", raised("No module named 'triton'", "ImportError")),
        ("cpu_oracle_failure", failed("harness", "ProcessCrash")),
        ("torchcts_bad_assertion", failed("harness", "HarnessError")),
        ("torchcts_bad_generated_strategy", failed("harness", "HarnessError", suite="generated")),
    ]
    results = {forward(f"op{n}"): record for n, (_, record) in enumerate(classes)}
    results |= {ABS: {"status": "PASS"}, SIN: failed("wrong_value", semantic_level=5)}
    write_result(project, results, "mps", harness_probe_failure_artifact="probes.jsonl")
    (project.results_dir / "probes.jsonl").write_text('{"name": "float64"}\n')
    write_result(project, {}, "newer")
    cases = triage(project, "--no-run", "--level", 4, device="mps")
    assert list(verdicts(cases).values()) == [("not_rerun", name) for name, _ in classes]
    assert triage(project, "--no-run", device="newer", code=0) == {}


def test_crashers_include_earlier_crashes_and_the_last_case_of_a_killed_run(project):
    write_result(project, {COS: failed("crash", "ProcessCrash")})
    history = project.results_dir / "sim_host_history"
    history.mkdir()
    project.artifact("*_latest.json").rename(history / "2026-01-02T03-04-05Z.json")
    write_result(project, {ABS: {"status": "PASS"}}, session_completed=False)
    (project.results_dir / "sim_host_runlog.txt").write_text(f"0.1s  {ABS}\n0.2s  {TAN}\n")
    assert triage(project, "--no-run", code=0) == {}
    cases = triage(project, "--no-run", "--include-crashers")
    assert {name: (case["source"], case["class"]) for name, case in cases.items()} == {
        COS: ("earlier_crash", "confirmed_sim_crash"),
        TAN: ("runlog", "needs_more_evidence"),
    }


def test_scripts_get_safe_names_and_other_peoples_text_stays_text(project):
    names = ["../../up", "a.b", "a_b", "-rf \x1b[2J|<b>" + "x" * 300]
    message = "\x1b[2J<script>|\n# heading"
    results = {
        name: failed("wrong_value", message=message, script=f"# {name!r}\n") for name in names
    }
    write_result(project, results | {SIN: failed("wrong_value")})
    done = project.torchcts("triage", "sim", "--repros-only", "--output-dir", "out").expect(0)
    assert "4 scripts for 5 failures" in done.out
    assert [path.name for path in (project.folder / "out").iterdir()] == ["repros"]
    scripts = {path.read_text() for path in (project.folder / "out/repros").glob("repro_*.py")}
    assert scripts == {f"# {name!r}\n" for name in names}

    done = project.torchcts("triage", "sim", "--no-run", "--output-dir", "out").expect(1)
    summary = (project.folder / "out/triage.md").read_text()
    assert "\x1b" not in done.out + summary
    assert {line.replace("\\|", "").count("|") for line in summary.splitlines()} == {0, 3, 6}
    for case in json.loads((project.folder / "out/triage.json").read_text())["cases"][:4]:
        assert (project.folder / "out" / case["script"]).read_text() == f"# {case['id']!r}\n"


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("npu", 2, "no result for npu in results; run `torchcts run --device npu`"),
        ("npu --include-crashers", 2, "no result for npu in results"),
        ("../sim", 2, "must name one device"),
        ("npu --from-file results/sim_host_latest.json", 2, 'for the device "sim", not for npu'),
        ("sim --from-file absent.json", 2, "absent.json"),
        ("sim --timeout 0", 2, "--timeout"),
        ("sim --level 9", 2, "--level"),
        ("sim --nodes-file bad", 2, 'bad:3: "opinfoo/sin": unknown suite'),
        ("sim --nodes-file empty", 2, "empty names no case"),
        ("sim --nodes-file other --no-run", 2, "names no case of results/sim_host_latest.json"),
        ("sim --output-dir bad/below", 2, "give another --output-dir"),
        ("sim --repros-only", 1, "has a script"),
        ("sim", 2, "backend_import"),  # The manifest loads none.
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(project, arguments, code, words):
    write_result(project, {SIN: failed("wrong_value")})
    for name, text in {"bad": f"{SIN}\n\nopinfoo/sin\n", "empty": "\n", "other": COS}.items():
        (project.folder / name).write_text(text)
    assert words in project.torchcts("triage", *arguments.split()).expect(code).err
    assert not list(project.folder.rglob("triage.*"))
