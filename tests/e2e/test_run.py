"""`torchcts run` and its kin, through all four processes."""

import json
import re
import shlex
import sys
from xml.etree import ElementTree

import pytest

from tests.support.project import BUILD_DIR, Project, forward
from tests.support.results import load_result

SIN, COS, TAN, EXP = map(forward, ["sin", "cos", "tan", "exp"])

COMMON_FIELDS = """suite test_kind capability is_plumbing is_conformance op dtype covers
coverage_kind surface_kind variant_kind coverage_id coverage_status input_condition semantic_level
requested_level semantic_level_selection level_reason level_source semantic_skip_reason"""
RESULT_FIELDS = """status phase failure_stage dispatcher_name schema strategy strategy_family
sample_descriptor maxerr cosim golden_pass usable_pass quality_warning error_message error_type
shapes duration_ms last_tested trials failed_trials failures left_out max_ulps execution"""
SKIP_FIELDS = """skip_reason detail covers_categories cpu_contract_surfaces
cpu_contract_exempt_reason cpu_contract_dtype_gates"""
METADATA_FIELDS = """device_name hardware_key pytorch_version timestamp elapsed_sec collect_only
semantic_level semantic_level_selection dtype_filter skip_count session_completed
harness_probe_failure_count harness_probe_pass_count harness_probe_total_count
harness_probe_failure_artifact backend_manifest_assertion result_format_version"""


def collected(project, *arguments):
    *cases, _totals = project.run("--collect-only", *arguments).expect(0).out.splitlines()
    return cases


class TestCleanRun:
    """Two passes, a filtered case and a skip-marked one."""

    @pytest.fixture(scope="class")
    @classmethod
    def project(cls, tmp_path_factory):
        return Project(tmp_path_factory.mktemp("clean"))

    @pytest.fixture(scope="class")
    @classmethod
    def done(cls, project):
        project.claim(skip_ops=["tan"])
        cases = [SIN, forward("div.floor_rounding"), TAN, "opinfo/sin/has_nan/float32"]
        return project.run(*cases, "--report-skips", "--junitxml", "ci/junit.xml").expect(0)

    def test_the_summary_counts_each_kind_apart(self, done):
        last = done.out.splitlines()[-1]
        assert last.startswith("2 passed, 0 failed, 0 errors, 0 skipped; 1 filtered, 1 skip-marked")
        assert re.search(r"kind +probe +status +note\n(.*\n)* +dtype +float32 +ok", done.out)
        trials = sum(record["trials"] for record in done.result["results"].values())
        assert f"Compared {trials} trials. Passed cases: 2 native, 0 fallback" in done.out
        assert done.err == ""

    def test_the_result_has_every_field(self, done):
        result = done.result
        assert result.keys() == {"metadata", "results", "skips", "harness_probe_failures"}
        assert result["metadata"].keys() >= set(METADATA_FIELDS.split())
        assert result["metadata"]["session_completed"] is True
        assert result["skips"][TAN].keys() >= set(f"{COMMON_FIELDS} {SKIP_FIELDS}".split())
        assert result["skips"][TAN]["skip_reason"] == "op_excluded"
        record = result["results"][forward("div.floor_rounding")]
        assert record.keys() >= set(f"{COMMON_FIELDS} {RESULT_FIELDS}".split())
        assert (record["op"], record["dtype"], record["status"]) == ("div", "torch.float32", "PASS")
        assert "aten::div.Tensor_mode" in record["covers"]
        assert record["trials"] > 1

    def test_the_files_have_their_names(self, project, done):
        key = done.result["metadata"]["hardware_key"]
        assert re.fullmatch(r"cpu_\w+_\d+gb", key)
        names = {path.name.removeprefix(key) for path in project.results_dir.iterdir()}
        assert names == {
            "_latest.json",
            "_history",
            "_report.md",
            "_runlog.txt",
            "_adaptive_isolation.json",
        }
        history = project.artifact("*_history/*")
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\dZ\.json", history.name)
        assert load_result(history) == done.result
        assert "# tests started: 2; retained: 2\n" in project.artifact("*_runlog.txt").read_text()

    def test_report_makes_the_same_report_again(self, project, done):
        report = project.artifact("*_report.md").read_text()
        assert f"| `{TAN}` | `op_excluded` |" in report
        assert project.torchcts("report").expect(0).out == report

    def test_junit(self, project, done):
        suite = ElementTree.parse(project.folder / "ci/junit.xml").find("testsuite")
        assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "0", "1"]
        assert SIN in [case.get("name") for case in suite]


class TestFaults:
    """Three operators with a fault each, beside a sound one."""

    @pytest.fixture(scope="class")
    @classmethod
    def project(cls, tmp_path_factory):
        return Project(tmp_path_factory.mktemp("faults"))

    @pytest.fixture(scope="class")
    @classmethod
    def done(cls, project):
        project.use_sim()
        project.run(SIN, EXP).expect(0)
        project.use_sim("wrong_value:sin,wrong_dtype:cos,missing:tan")
        return project.run(SIN, COS, TAN, EXP, "--junitxml=junit.xml").expect(1)

    def test_each_fault_is_charged_to_its_operator(self, done):
        assert done.statuses == {SIN: "FAIL", COS: "FAIL", TAN: "ERROR", EXP: "PASS"}
        records = done.result["results"]
        symptoms = [records[case]["failures"][0]["symptom"] for case in (SIN, COS, TAN)]
        assert symptoms == ["wrong_value", "wrong_dtype", "not_implemented"]
        assert records[TAN]["error_type"] == "NotImplementedError"
        assert "aten::tan" in records[TAN]["error_message"]
        assert "1 passed, 2 failed, 1 error" in done.out

    def test_a_wrong_value_is_shown_in_full(self, done):
        worst = done.result["results"][SIN]["failures"][0]["worst"]
        block = done.out.split(f"FAIL  {SIN}")[1].split("\n\n")[0]
        assert re.search(r"call: +aten::sin\(self=float32\[", block)
        assert f"element {worst['index']}" in block
        assert f"expected:  {worst['expected']}\n" in block
        assert f"actual:    {worst['actual']}\n" in block
        assert re.search(r"tolerance: rtol \S+, atol \S+ \(elementwise\)", block)

    def test_the_rerun_command_runs_just_that_trial(self, project, done):
        failure = done.result["results"][SIN]["failures"][0]
        assert f"rerun:     {failure['rerun']}\n" in done.out
        program, *arguments = shlex.split(failure["rerun"])
        assert program == "torchcts"
        project.torchcts(*arguments, "--results-dir", "again").expect(1)
        (latest,) = project.folder.glob("again/*_latest.json")
        (record,) = load_result(latest)["results"].values()
        assert (record["trials"], record["failures"][0]["worst"]) == (1, failure["worst"])

    def test_the_report_and_junit_name_them(self, project, done):
        report = project.artifact("*_report.md").read_text()
        assert f"| `{SIN}` | new failure |" in report
        assert f"### ERROR `{TAN}`" in report
        suite = ElementTree.parse(project.folder / "junit.xml").find("testsuite")
        cases = suite.findall("testcase")
        verdicts = {case.get("name"): [child.tag for child in case] for case in cases}
        assert verdicts == {SIN: ["failure"], COS: ["failure"], TAN: ["error"], EXP: []}


@pytest.mark.parametrize(("flag", "failures"), [("-x", 1), ("--maxfail=2", 2)])
def test_a_run_stops_at_its_failure_limit(project, flag, failures):
    project.use_sim("wrong_value:sin,wrong_value:cos,wrong_value:tan")
    done = project.run(SIN, COS, TAN, flag, "--tb=line").expect(1)
    assert list(done.statuses.values()) == ["FAIL"] * failures
    assert done.result["metadata"]["session_completed"] is False
    assert f"{3 - failures} unfinished" in done.out
    assert "rerun:" not in done.out


def test_a_fallback_is_counted_apart_or_fails(project):
    project.use_sim("fallback:sin")
    done = project.run(SIN, COS).expect(0)
    assert done.result["results"][SIN]["execution"] == "fallback"
    assert "1 native, 1 fallback, 0 unknown" in done.out

    project.use_sim("fallback:sin,fallback:mm")
    errors = "errors/mm/preconditions/float32"
    project.run(errors).expect(0)
    assert "--no-fallback is set" in project.run(errors, "--no-fallback").expect(1).out

    (project.folder / "manifest.json").rename(project.folder / "my manifest.json")
    flags = ["--python", sys.executable, "--manifest", "my manifest.json", "--dtype", "float32"]
    done = project.run(SIN, COS, "--no-fallback", *flags).expect(1)
    assert done.statuses == {SIN: "FAIL", COS: "PASS"}
    rerun = done.result["results"][SIN]["failures"][0]["rerun"]
    assert shlex.split(rerun)[:-1] == [
        "torchcts",
        "run",
        "--device",
        "sim",
        *flags,
        "--no-fallback",
    ]


def test_a_backward_kernel_may_not_write_to_its_upstream_gradient(project):
    project.use_sim("input_changed:tanh_backward:grad_output")
    project.claim(capabilities={"inference": True, "training": True})
    assert "grad_output changed" in project.run("opinfo/tanh/backward/float32").expect(1).out


def test_a_backend_library_and_a_traceback(project):
    project.environment["TORCHCTS_SIM_FAULTS"] = "raise:sin"
    library = BUILD_DIR / "sim/torchcts_sim/libtorchcts_sim.so"
    arguments = [SIN, "--device", "sim", "--backend-library", library]
    assert "traceback:" not in project.run(*arguments).expect(1).out
    assert "traceback:" in project.run(*arguments, "--show-traceback").expect(1).out


def test_auto_finds_the_imported_backend(project):
    project.use_sim()
    project.claim(device_name="auto")
    done = project.run(SIN, "--device", "auto").expect(0)
    assert done.result["metadata"]["device_name"] == "sim"


def test_validation_runs_on_cpu_and_says_so(project):
    project.use_sim("wrong_value:sin")
    done = project.run(SIN, "--validation", "--device", "sim").expect(0)
    metadata = done.result["metadata"]
    assert (metadata["device_name"], metadata["validation"]) == ("cpu", True)
    assert "probe" not in done.out
    assert "nothing about an accelerator" in project.artifact("*_report.md").read_text()


def test_a_failed_probe_is_recorded_and_changes_no_result(project):
    project.use_sim()
    project.claim(capabilities={"inference": True, "sparse": True})
    done = project.run(SIN).expect(0)
    assert re.search(r"capability +sparse +failed", done.out)
    lines = project.artifact("*_harness_probe_failures_*.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == done.result["harness_probe_failures"]
    assert [json.loads(line)["name"] for line in lines] == ["sparse"]


def test_with_no_manifest_the_minimal_template_is_used(project):
    (project.folder / "manifest.json").unlink()
    done = project.run(SIN, "--device", "cpu").expect(0)
    assert "minimal template" in done.out


def test_quiet_and_verbose(project):
    assert len(project.run(SIN, "-q").expect(0).out.splitlines()) == 2
    assert re.search(rf"^PASS  {SIN} \(\d+ trials?, ", project.run(SIN, "-v").out, re.MULTILINE)


@pytest.mark.parametrize("workers", ["0", "3", "auto"])
def test_any_number_of_workers_gives_the_same_results(project, workers):
    done = project.run(SIN, COS, TAN, EXP, "-n", workers).expect(0)
    assert done.statuses == dict.fromkeys([SIN, COS, TAN, EXP], "PASS")


def test_max_tensor_size_leaves_trials_out(project):
    whole = project.run(forward("add")).expect(0).result["results"][forward("add")]
    done = project.run(forward("add"), "--max-tensor-size", "0.00005").expect(0)
    record = done.result["results"][forward("add")]
    (left_out,) = record["left_out"]
    assert left_out["reason"] == "resource_limit"
    assert record["trials"] + left_out["count"] == whole["trials"]
    assert f"Trials left out: {left_out['count']} resource_limit" in done.out


def test_collect_only_writes_nothing(project):
    assert collected(project, "-k", "cumsum and not (log or masked)", "--suite=opinfo") == [
        forward("cumsum"),
    ]
    assert not project.results_dir.exists()


def test_targets_in_every_form(project):
    node = "torchcts/opinfo/test_opinfo_forward.py::test_op_forward[clean-sin-torch.float32]"
    assert sorted(collected(project, node, "opinfo/cos", "opinfo/tan", "--deselect", TAN)) == [
        COS,
        SIN,
    ]
    assert {case.split("/")[0] for case in collected(project, "torchcts/opinfo")} == {"opinfo"}


def test_dtypes_replace_the_manifests(project):
    cases = collected(project, "--dtype", "torch.int64", "--dtype", "bool", "opinfo/add/forward")
    assert sorted(cases) == [forward("add", "bool"), forward("add", "int64")]


def test_level_flags(project):
    first = collected(project, "--level", "1")
    second = collected(project, "--level-exact", "2")
    assert first and SIN in second and not set(first) & set(second)
    assert sorted(collected(project, "--level-range", "1-2")) == sorted(first + second)
    assert sorted(collected(project)) == sorted(first + second)


@pytest.mark.parametrize("command", [["show-skips"], ["run", "--show-skips"]])
def test_show_skips_gives_each_case_its_reason(project, command):
    project.claim(skip_ops=["tan"])
    out = project.torchcts(*command, SIN, TAN, "opinfo/sin/has_nan/float32").expect(0).out
    assert f"{TAN}  filtered  op_excluded" in out
    assert "opinfo/sin/has_nan/float32  skip_marked  capability_not_declared" in out
    assert f"{COS}  deselected" in out
    assert SIN not in out
    assert not project.results_dir.exists()


def test_a_run_with_every_case_filtered_keeps_its_accounting(project):
    project.claim(skip_ops=["sin"])
    done = project.run(SIN).expect(5)
    assert (done.statuses, list(done.result["skips"])) == ({}, [SIN])
