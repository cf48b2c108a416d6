"""Bad input gets one clear message and its exit code, and harms no earlier result."""

import shutil
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.project import Project, forward

SIN = forward("sin")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def earlier_results(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("earlier")).run(SIN).expect(0).results_dir


@pytest.fixture
def refused(project, earlier_results):
    """Runs, expecting this exit code, and returns the one message."""
    shutil.copytree(earlier_results, project.results_dir)

    def run(code, *arguments):
        before = contents(project.results_dir)
        with tempfile.TemporaryDirectory() as scratch:
            project.environment["TMPDIR"] = scratch
            done = project.run(*arguments).expect(code)
            assert not list(Path(scratch).glob("torchcts-*"))
        assert contents(project.results_dir) == before
        assert done.err.startswith("torchcts: ") and done.err.count("torchcts: ") == 1
        assert "\x1b" not in done.err
        return done.err

    return run


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("manifest = {", "SyntaxError"),
        ("raise KeyError('HOME')", "KeyError"),
        ("settings = {}", "manifest"),
    ],
)
def test_a_manifest_that_does_not_load(project, refused, source, message):
    (project.folder / "manifest.json").unlink()
    (project.folder / "manifest.py").write_text(source)
    err = refused(4)
    assert "manifest.py" in err and message in err


def test_every_problem_of_a_manifest_is_named(project, refused):
    project.claim(semantic_levl=2, max_samples=-1)
    err = refused(4)
    assert '"semantic_level"' in err and "max_samples" in err


def test_a_missing_manifest(refused):
    assert "gone.py" in refused(4, "--manifest", "gone.py")


def test_a_manifest_that_claims_no_inference(project, refused):
    project.claim(capabilities={"inference": False})
    assert "inference" in refused(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dtype", "flaot32"], 'did you mean "float32"'),
        (["--suite", "opinof"], 'did you mean "opinfo"'),
        (["-k", "sin and"], "-k"),
        ([forward("sinn")], "sinn"),
        (["opinfo/\udcff"], "opinfo/"),
    ],
)
def test_a_selection_that_is_wrong(refused, arguments, message):
    assert message in refused(4, *arguments)


def test_a_selection_that_is_empty(refused):
    assert "no case is left to run" in refused(5, "-k", "no_such_operator")


@pytest.mark.parametrize(
    ("device", "message"), [("nosuch", "nosuch"), ("cuda", "cuda"), ("auto", "no accelerator")]
)
def test_a_device_that_is_not_there(project, refused, device, message):
    project.claim(device_name=device)
    assert message in refused(2, SIN, "-n", "2", "--junitxml", "junit.xml")
    assert ElementTree.parse(project.folder / "junit.xml").find("testsuite").get("errors") == "1"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "No module named 'backend'"),
        ("raise OSError('no driver \\x1b[2J')", "no driver"),
        ("import os; print('last words', flush=True); os.abort()", "last words"),
    ],
)
def test_a_backend_whose_import_fails(project, refused, source, message):
    if source:
        (project.folder / "backend.py").write_text(source)
    project.claim(device_name="npu", backend_import="backend")
    assert message in refused(2, SIN)


def test_an_interpreter_or_library_that_is_not_there(project, refused):
    assert "gone/python" in refused(2, SIN, "--python", "gone/python")
    project.environment["TORCHCTS_USE_PROJECT_VENV"] = "1"
    assert ".venv/bin/python" in refused(2, SIN)
    del project.environment["TORCHCTS_USE_PROJECT_VENV"]
    assert "gone.so" in refused(2, SIN, "--backend-library", "gone.so")


def test_a_coordinator_that_is_not_there(refused):
    with tempfile.TemporaryDirectory() as folder:
        assert "nothing listens there" in refused(3, "--server", f"unix:{folder}/socket")


@pytest.mark.parametrize("flag", ["--results-dir", "--junitxml"])
def test_an_output_that_cannot_be_written(refused, flag):
    err = refused(4, SIN, flag, "manifest.json/below")
    assert "cannot write" in err and flag in err


def test_a_history_that_cannot_be_written(project, refused):
    history = project.artifact("*_history")
    shutil.rmtree(history)
    history.touch()
    assert history.name in refused(4, SIN)


def test_a_cut_off_earlier_result_is_passed_over(project, earlier_results):
    shutil.copytree(earlier_results, project.results_dir)
    cut = project.artifact("*_history/*")
    cut.write_bytes(half := cut.read_bytes()[:500])
    assert "it is cut off" in project.torchcts("report").expect(1).err
    assert project.run(SIN).expect(0).statuses == {SIN: "PASS"}
    assert "it is cut off" in project.artifact("*_report.md").read_text()
    assert cut.read_bytes() == half


def test_a_temporary_folder_too_deep_for_a_socket(project):
    deep = project.folder / ("deep" * 30)
    deep.mkdir()
    project.environment["TMPDIR"] = str(deep)
    assert project.run(SIN).expect(0).statuses == {SIN: "PASS"}


def test_a_cut_off_cache_is_made_again(project):
    cache = project.folder / "cache"
    project.environment["TORCHCTS_CACHE_DIR"] = str(cache)
    assert "uint16" in project.torchcts("sync-opinfo", "--dtype", "uint16").expect(0).out
    files = contents(cache)
    assert any(files.values())
    for path, data in files.items():
        path.write_bytes(data[: len(data) // 2])
    done = project.run("--dtype", "uint16", "opinfo/full_like/forward").expect(0)
    assert done.statuses == {forward("full_like", "uint16"): "PASS"}
    assert done.out.count("damaged") == 1
