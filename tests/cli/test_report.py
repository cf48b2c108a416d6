"""`torchcts report` on files in TorchCTS's shape, which lack our own fields."""

import json
import os

import pytest

ADD = "torchcts/opinfo/test_opinfo_forward.py::test_op_forward[clean-add-torch.float32]"
COMMON = {"suite": "opinfo", "dtype": "torch.float32", "semantic_level": 2}
RESULT = {
    "metadata": {"device_name": "npu", "hardware_key": "npu_a_8gb", "session_completed": True},
    "results": {
        ADD: {**COMMON, "op": "add", "status": "PASS", "maxerr": 0.0},
        "mul": {**COMMON, "status": "FAIL", "maxerr": float("inf"), "error_message": "far off"},
    },
    "skips": {"svd": {**COMMON, "skip_reason": "capability_not_declared", "detail": "training"}},
}
COMPACT = {
    "format": "torchcts_compact_results",
    "format_version": 1,
    "key_table": ["status", "results"],
    "payload": {
        **{key: RESULT[key] for key in ("metadata", "skips")},
        "1": {ADD: {"0": {"$": 0}}, "mul": {"0": "FAIL", "error_message": {"$": 1}}},
    },
    "string_table": ["PASS", "far off"],
}


@pytest.mark.parametrize("document", [RESULT, COMPACT], ids=["plain", "compact"])
def test_report_is_printed_and_saved(project, document):
    (project.folder / "theirs.json").write_text(json.dumps(document))
    out = project.torchcts("report", "--from-file", "theirs.json").expect(0).out
    assert out.startswith("# Validator Scorecard for npu\n")
    assert "| 1 | 1 | 0 | 0 | 0 | 1 |" in out
    assert "far off" in out
    assert "Not-Run Audit" not in out
    assert (project.folder / "npu_a_8gb_report.md").read_text() == out


def test_without_a_file_the_newest_latest_is_followed(project):
    history = project.results_dir / "npu_a_8gb_history"
    history.mkdir(parents=True)
    (history / "2026-01-01T00-00-00Z.json").write_text(json.dumps(RESULT))
    reference = {"format": "torchcts_result_reference", "format_version": 1}
    reference["artifact"] = "npu_a_8gb_history/2026-01-01T00-00-00Z.json"
    (project.results_dir / "npu_a_8gb_latest.json").write_text(json.dumps(reference))
    older = project.results_dir / "zzz_latest.json"
    older.write_text("{")
    os.utime(older, (0, 0))

    out = project.torchcts("report", "--report-skips").expect(0).out
    assert "| `svd` | `capability_not_declared` | `training` |" in out
    assert project.artifact("*_report.md").read_text() == out


def test_no_result_at_all(project):
    assert "no *_latest.json in results" in project.torchcts("report").expect(1).err
    assert "gone.json" in project.torchcts("report", "--from-file", "gone.json").expect(1).err
    assert "directory" in project.torchcts("report", "--from-file", ".").expect(1).err


def test_a_cut_off_file_leaves_the_earlier_report(project):
    (project.folder / "cut.json").write_text(json.dumps(RESULT)[:-20])
    report = project.folder / "npu_a_8gb_report.md"
    report.write_text("earlier")
    done = project.torchcts("report", "--from-file", "cut.json").expect(1)
    assert done.err.startswith("torchcts: cannot read cut.json: it is cut off")
    assert (done.out, done.err.count("\n"), report.read_text()) == ("", 1, "earlier")
