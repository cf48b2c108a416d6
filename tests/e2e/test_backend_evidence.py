import json
import shutil
import socket

import pytest

from tests.support.project import ROOT

COMMITTED = ROOT / "evidence/backends"
CELL = ["--surface", "_thnn_fused_gru_cell"]


def collect(project, *flags, device="sim"):
    command = ["coverage", "collect-backend-evidence", "--store", "store", "--device", device]
    return project.torchcts(*command, *flags)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_evidence_is_appended_and_a_repeat_adds_nothing(project):
    project.use_sim()
    store = project.folder / "store"
    assert "--run-pending" in collect(project, *CELL, "--require-oracle-results").expect(1).err
    strict = [*CELL, "--run-pending-candidates", "--fail-on-oracle-failure"]
    collect(project, *strict, "--require-oracle-results").expect(0)
    before = contents(store)
    assert (
        "already" in collect(project, *strict, "--backend-gate", "cuda+PrivateUse1").expect(0).out
    )
    assert contents(store) == before

    project.use_sim("wrong_value:_thnn_fused_gru_cell")
    collect(project, *strict, "--runtime-modification", "a fault").expect(1)
    after = contents(store)
    assert all(after[name].startswith(before[name]) for name in after if name.endswith(".jsonl"))
    records = lines(store / "privateuse1.jsonl")
    assert [record["contract"]["oracle_result"]["ok"] for record in records] == [None, True, False]
    assert [r.get("promotion_sources") for r in records] == [None, ["source-0000000002"], None]
    assert lines(store / "sources.jsonl")[2]["runtime_modifications"] == ["a fault"]
    assert json.loads(after["manifest.json"])["backends"] == [
        {
            "backend": "privateuse1",
            "path": "privateuse1.jsonl",
            "record_count": 3,
            "source_count": 3,
            "surface_count": 1,
        }
    ]
    # A verdict that comes back is news again.
    for fault, code in [("wrong_value:_thnn_fused_gru_cell", 1), ("", 0)]:
        project.use_sim(fault)
        assert "Added" in collect(project, *strict).expect(code).out
    text = b"".join(after.values()).decode()
    assert str(project.folder) not in text and '"/' not in text
    assert f'"{socket.gethostname()}' not in text


def test_each_proven_gate_has_its_evidence_and_cpu_still_agrees(project):
    shutil.copytree(COMMITTED, project.folder / "store")
    collect(project, "--fail-on-oracle-failure", device="cpu").expect(0)
    project.torchcts("coverage", "audit").expect(0)
    audit = json.loads((project.results_dir / "coverage/audit.json").read_text())["entries"]
    proven = {(gate, entry["name"]) for entry in audit for gate in entry["proven_gates"]}
    assert proven == {
        (path.stem.replace("-", "_"), record["surface"])
        for path in COMMITTED.glob("*.jsonl")
        for record in lines(path)
        if record.get("promotion_sources")
    }


def test_schemas_alone_can_be_recorded(project):
    collect(project, "--no-run-oracles", "--backend-gate", "fbgemm", device="cpu").expect(0)
    contracts = [record["contract"] for record in lines(project.folder / "store/fbgemm.jsonl")]
    assert {contract["oracle_result"]["ok"] for contract in contracts} == {None}
    assert all(contract["schema"].startswith("aten::") for contract in contracts)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--runtime-modification", "/opt/patched"], "plain label"),
        (["--backend-gate", "cuda+rocm"], "which has cpu_build"),
        (["--backend-gate", "cpu_build+fbgem"], 'did you mean "fbgemm"'),
        (["--surface", "mkldnn_lineer"], 'did you mean "aten::mkldnn_linear"'),
    ],
)
def test_a_wrong_flag_writes_nothing(project, flags, words):
    assert words in collect(project, *flags, device="cpu").expect(2).err
    assert not (project.folder / "store").exists()


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("fbgemm.jsonl", lambda text: text[:-9], "fbgemm.jsonl, line "),
        ("fbgemm.jsonl", lambda text: text.partition("\n")[2], "does not fit the file"),
        ("fbgemm.jsonl", lambda text: text.replace("true", "false", 1), "line 1: it has a promo"),
        ("sources.jsonl", lambda text: text.replace("source-0", "source-9"), "lacks its source"),
        ("sources.jsonl", lambda text: text.replace("Linux", "/home/me"), "an absolute path"),
        ("manifest.json", lambda text: text.replace('version": 1', 'version": 2'), "version 1"),
        ("notes.txt", lambda text: "mine", "does not list it"),
    ],
)
def test_a_damaged_store_is_refused_and_left_as_it_is(project, name, damage, words):
    store = shutil.copytree(COMMITTED, project.folder / "store")
    (store / name).touch()
    (store / name).write_text(damage((store / name).read_text()))
    before = contents(store)
    assert words in collect(project, device="cpu").expect(1).err
    assert contents(store) == before
