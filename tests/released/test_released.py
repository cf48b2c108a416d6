"""What was stored by a release, or written against it, still works. Its files never change."""

import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support.complete import complete_project
from tests.support.processes import wait_until
from tests.support.project import forward

FAULTS = "wrong_value:sin.default,segfault:tan.default,missing:erf"
COS, SIN, TAN, ERF = map(forward, ("cos", "sin", "tan", "erf"))


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def release(request, project):
    """A copy of the release's files, in the folder of `project`."""
    shutil.copytree(request.param, project.folder, dirs_exist_ok=True)
    return project.folder


def test_its_commands_have_their_flags(release, project):
    for line in (release / "commands.txt").read_text().splitlines():
        command, words = line.split(": ")
        shown = project.torchcts(*command.split()[1:], "--help").expect(0).out
        assert set(words.split()) - set(re.findall(r"[\w-]+", shown)) == set(), command


def test_its_case_ids_name_cases(release, tmp_path_factory):
    cases = (release / "cases.txt").read_text().split()
    project = complete_project(tmp_path_factory.mktemp("complete"), "cpu")
    listed = project.run("--dtype", "float32", "--collect-only", "-q", *cases).expect(0).out
    assert set(cases) - set(listed.split()) == set()


def test_its_result_is_read_whole(release, project):
    report = project.torchcts("report").expect(0).out
    assert "| 1 | 1 | 2 | 0 | 0 | 1 | 35796 | 0 | 6 |" in report
    for cause in ("sin gives wrong values", "tan crashes", "erf is not implemented"):
        assert cause in report
    assert "torch.ops.aten.sin.default" in project.torchcts("repro", SIN).expect(0).out


def test_its_manifest_result_and_baseline_serve_a_new_run(release, project):
    shutil.copytree(project.results_dir, release / "earlier")
    project.environment["TORCHCTS_SIM_FAULTS"] = FAULTS
    project.run(COS, SIN, TAN, ERF, "--baseline", "known-failures.txt").expect(0)
    assert "4 alike (3 failing)" in project.torchcts("diff", "earlier", "results").expect(0).out
    kept = (release / "known-failures.txt").read_text()
    project.torchcts("baseline", "update", "-o", "known-failures.txt").expect(0)
    assert (release / "known-failures.txt").read_text() == kept


def test_its_recording_is_replayed_whole(release, project):
    shutil.rmtree(project.results_dir)
    project.environment["TORCHCTS_SIM_FAULTS"] = "wrong_value:tanh.default"
    run = project.run("--recording", "model", "--level", 1).expect(1)
    (model,) = run.result["metadata"]["models"]
    states = {entry["operator"]: entry["state"] for entry in model["operators"]}
    assert (model["calls"], model["verdict"], len(states)) == (31, "will_not_run", 17)
    assert {name: state for name, state in states.items() if state != "native"} == {
        "aten::tanh": "wrong",
        "aten::sum": "untested",
        "aten::_to_sparse": "untested",
    }


def test_its_store_opens_whole_and_old_runs_are_pruned(release, lab):
    lab.data.mkdir()
    with sqlite3.connect(lab.data / "store.sqlite") as store:
        store.executescript((release / "store.sql").read_text())
    store.close()
    lab.tokens = {"submitter": "tcts_fixture"}
    daemon = lab.daemon("--keep-days", 0)
    queued, ended = lab.ask("runs", "--json").expect(0).json["runs"]
    assert (queued["state"], queued["priority"]) == ("STATE_QUEUED", 3)
    assert lab.ask("fetch", ended["id"]).expect(1).statuses == {COS: "PASS", SIN: "FAIL"}
    assert lab.ask("manifests", "show", "gate@1").expect(0).json["device_name"] == "sim"
    assert lab.wait_for_workers("DRAINED")[0]["reason"] == "new driver"
    daemon.terminate()
    daemon.wait()

    lab.daemon("--keep-days", 1e-9)
    wait_until(lambda: lab.ask("status", ended["id"]).code == 1, "the run is pruned")
    assert lab.status(queued["id"])["state"] == "STATE_QUEUED"
