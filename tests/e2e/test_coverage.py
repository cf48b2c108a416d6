import collections
import json
import shutil

import pytest
import torch

from tests.support.complete import complete_project
from tests.support.project import BUILD_DIR, ROOT, forward

BUILT_IN = json.loads((ROOT / "contracts/coverage_exclusions.json").read_text())["exclusions"]


def entries(project, name):
    listed = json.loads((project.results_dir / "coverage" / name).read_text())["entries"]
    return {entry["name"]: entry for entry in listed}


def exclude(project, *changes):
    listed = [{**BUILT_IN[0], **change} for change in changes]
    text = json.dumps({"version": 1, "exclusions": listed}, indent=1).replace("\n", "\r\n")
    (project.folder / "coverage_exclusions.json").write_text("\ufeff" + text)


def test_the_inventory_is_the_live_dispatchers(project):
    project.torchcts("coverage", "inventory").expect(0)
    inventory = entries(project, "inventory.json")
    live = {name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")}
    assert inventory.keys() == live
    kinds = {
        "add.Tensor": "functional_data",
        "add.out": "out_variant",
        "add_.Tensor": "mutating_or_inplace",
        "view": "view_or_alias",
        "zeros": "factory",
        "randn": "rng",
        "_to_sparse": "layout_storage",
        "is_pinned": "metadata_device",
        "gelu_backward": "autograd_backward",
        "_print": "not_backend_relevant",
    }
    assert {name: inventory[f"aten::{name}"]["surface_kind"] for name in kinds} == kinds
    assert inventory["aten::add.Tensor"]["core"] and not inventory["aten::add.out"]["core"]


def test_every_overload_has_a_case_or_a_reason_of_its_own(project):
    assert "0 unknown" in project.torchcts("coverage", "check", "--fail-on-unknown").expect(0).out
    assert not project.results_dir.exists()
    assert "warning" not in project.torchcts("coverage", "audit").expect(0).out
    audit = entries(project, "audit.json")
    counts = collections.Counter(entry["status"].split("_")[0] for entry in audit.values())
    assert counts["covered"] >= 2970 and counts["covered"] + counts["pending"] >= 3150
    assert audit["aten::_scaled_dot_product_flash_attention"]["status"] == "pending_backend_pack"

    excluded = {name: entry for name, entry in audit.items() if entry["exclusion"]}
    assert {(e["name"], e["match"], e["surface"]) for e in BUILT_IN} == {
        (name, "exact", entry["surface_kind"]) for name, entry in excluded.items()
    }
    assert len({entry["reason"] for entry in BUILT_IN}) == len(BUILT_IN)
    assert not any(entry["core"] for entry in excluded.values())

    folder = project.results_dir / "coverage"
    written = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert written.keys() == {
        *(f"{name}.json" for name in ("audit", "inventory", "generated_cases", "pending_review")),
        *(f"{name}.md" for name in ("summary", "unknowns", "unmapped_tests", "pending_review")),
        "semantic_levels.md",
    }
    (folder / "generated_cases.json").unlink()
    project.torchcts("coverage", "materialize").expect(0)
    assert (folder / "generated_cases.json").read_bytes() == written["generated_cases.json"]
    case = entries(project, "generated_cases.json")["aten::sin.out"]["case"] + "/float32"
    assert project.run(case).expect(0).result["results"][case]["covers"] == ["aten::sin.out"]


def test_removing_an_operators_only_call_fails_the_check(project):
    home = project.folder / "installation"
    shutil.copytree(BUILD_DIR / "bin", home / "bin")
    shutil.copytree(BUILD_DIR / "share", home / "share", symlinks=True)
    tables = home / "share/torchcts/contracts"
    tables.unlink()
    shutil.copytree(ROOT / "contracts", tables)
    for name, call in [
        ("overloads", "aten::_logcumsumexp"),
        ("scripts/composites", "chain_matmul"),
    ]:
        table = tables / f"{name}.jsonc"
        kept = [line for line in table.read_text().splitlines() if f'"{call}' not in line]
        table.write_text("\n".join(kept))
    project.program = home / "bin/torchcts"

    gone = ["_logcumsumexp", "_logcumsumexp.out", "chain_matmul", "chain_matmul.out", "vander"]
    done = project.torchcts("coverage", "check", "--strict-unknowns").expect(1)
    unknown = [line for line in done.out.splitlines() if line.startswith("unknown: ")]
    assert unknown == [f"unknown: aten::{name}" for name in gone]
    project.torchcts("coverage", "check").expect(0)
    exclude(project, *({"name": name} for name in gone))
    project.torchcts("coverage", "check", "--fail-on-unknown").expect(0)


@pytest.mark.parametrize("command", ["audit", "report", "materialize", "check"])
def test_wrong_exclusions_are_refused_by_entry_and_nothing_is_written(project, command):
    exclude(project, {}, {"name": "aten::sinn"}, {"name": "aten::cos", "category": "whim"})
    problems = project.torchcts("coverage", command).expect(1).err
    assert "exclusions[1]: it matches no overload" in problems
    assert "exclusions[2].category" in problems and "exclusions[0]" not in problems
    assert not project.results_dir.exists()


def test_the_report_shows_how_each_overload_stands_on_a_backend(project):
    assert "## On" not in project.torchcts("coverage", "report").expect(0).out
    project.use_sim("wrong_value:sin,missing:cos,fallback:tan,segfault:lgamma")
    project.run(*map(forward, ["sin", "cos", "tan", "lgamma", "exp"])).expect(1)
    summary = project.torchcts("coverage", "report").expect(0).out
    assert "| wrong | 2 | 1 |" in summary and "called 2 overloads" in summary
    standings = {
        name: entry["standing"] for name, entry in entries(project, "backend.json").items()
    }
    assert {name: standing for name, standing in standings.items() if standing != "not_run"} == {
        "aten::sin": "wrong",
        "aten::lgamma": "wrong",
        "aten::cos": "missing",
        "aten::tan": "fallback",
        "aten::exp": "native",
    }
    core, others = (project.results_dir / "coverage/backend.md").read_text().split("## The other")
    assert "`aten::sin` | wrong | `float32`" in core and "`aten::lgamma` | wrong" in others
    assert "absent.json" in project.torchcts("coverage", "report", "--from-file", "absent.json").err


def test_a_vendors_case_waits_behind_its_gate_until_it_is_asked_for(tmp_path):
    project = complete_project(tmp_path, "sim")
    convolution, cudnn, unregistered = (
        f"generated/{name}.default/reference/float32"
        for name in ("convolution_overrideable", "cudnn_convolution", "batch_norm_stats")
    )
    skips = project.run(convolution, cudnn, forward("sin")).expect(0).result["skips"]
    assert skips[convolution]["skip_reason"] == "pending_backend_pack"
    assert skips[cudnn]["skip_reason"] == "backend_gate_mismatch"

    everything = ["-k", "/reference/", "--run-pending-candidates"]
    project.environment["TORCHCTS_SIM_LEGAL"] = "all"
    results = project.run(*everything).expect(0).result["results"]
    assert results[unregistered]["skip_reason"] == "backend_not_available"
    passed = {record["op"] for record in results.values() if record["status"] == "PASS"}

    faulty = [
        "convolution_overrideable",
        "convolution_backward_overrideable",
        "_scaled_dot_product_fused_attention_overrideable",
        "_thnn_fused_lstm_cell_backward_impl",
        "_thnn_fused_gru_cell",
    ]
    project.environment["TORCHCTS_SIM_FAULTS"] = ",".join(f"wrong_value:{op}" for op in faulty)
    results = project.run(*everything, "--dtype", "float32").expect(1).result["results"]
    for op in faulty:
        record = results[f"generated/{op}.default/reference/float32"]
        assert record["op"] in passed and record["status"] == "FAIL"
        assert op in record["failures"][0]["call"]
        assert "--run-pending-candidates" in record["failures"][0]["rerun"]


def test_a_script_fails_for_a_crash_and_for_an_unclaimed_dtype(project):
    project.use_sim("segfault:sum,wrong_dtype:nonzero")
    crash, dtype = (
        f"generated/{op}/scripted/float32" for op in ("nuclear_norm.dim", "where.default")
    )
    results = project.run(crash, dtype).expect(1).result["results"]
    assert results[crash]["failures"][0]["overload"] == "aten::nuclear_norm.dim"
    assert results[dtype]["failures"][0]["symptom"] == "wrong_dtype"


def test_undefined_results_are_listed(project):
    arguments = ["sync-opinfo", "--discover-ieee754-undefined", "--dtype", "float16"]
    done = project.torchcts(*arguments).expect(0)
    listed = json.loads((project.results_dir / "coverage/ieee754_undefined.json").read_text())
    operators = {entry["op"] for entry in listed["entries"]}
    assert "nn.functional.binary_cross_entropy" in operators and "sin" not in operators
    assert all(operator in done.out for operator in operators)
