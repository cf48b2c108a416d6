"""Users' pytest files. Each test is a case, custom/FILE/TEST/any, with a session of its own."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .bridge import FailedTestError
from .scene import NotApplicableError, Scene

LEVEL = 4
# In place of a test's name, for a file that gave none since it is broken or skips itself.
WHOLE_FILE = "collect"
NO_PYTEST = f"custom tests need pytest; install it with {sys.executable} -m pip install pytest"


def escaped(name: str) -> str:
    """As a part of an id, in which / and # have a meaning."""
    return quote(name, safe="[]()=+,@")


def test_files(root: Path, folders: dict[str, str]) -> Iterator[tuple[str, Path]]:
    """Each with its name in ids."""
    for name, folder in folders.items():
        for path in sorted((root / folder).rglob("*.py")):
            inner = path.relative_to(root / folder)
            hidden = any(part.startswith(".") for part in inner.parts)
            if not hidden and (path.match("test_*.py") or path.match("*_test.py")):
                yield escaped(".".join(Path(name, inner.with_suffix("")).parts)), path


def name_of(item: Any) -> str:
    return escaped(item.nodeid.partition("::")[2].replace("::", "."))


def needs_of(item: Any) -> str:
    return " ".join(str(name) for mark in item.iter_markers("requires") for name in mark.args)


def level_of(item: Any) -> int | None:
    """None if its marker gives no level."""
    mark = item.get_closest_marker("semantic_level")
    level = LEVEL if mark is None else (*mark.args, mark.kwargs.get("level"))[0]
    return level if type(level) is int and 1 <= level <= 8 else None


class Session:
    """A pytest plugin for one file. It keeps the one test that is `wanted`, and how it went."""

    def __init__(self, wanted: str | None) -> None:
        self.wanted = wanted
        self.items: list[Any] = []
        self.reports: list[Any] = []
        self.errors: list[BaseException] = []

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if self.wanted in (None, name_of(item))]

    def pytest_collection_finish(self, session: Any) -> None:
        self.items = list(session.items)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.reports.append(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    def pytest_exception_interact(self, call: Any) -> None:
        self.errors.append(call.excinfo.value)


def play(scene: Scene, root: Path, path: Path, manifest: str, session: Session) -> tuple[int, str]:
    """Returns pytest's exit code, and its complaint if it could not start."""
    import pytest

    from .fixtures import Fixtures

    os.environ["TORCHCTS_DEVICE_NAME"] = scene.device.type
    os.environ["TORCHCTS_PYTORCH_VERSION"] = sys.modules["torch"].__version__
    # No ini file travels to a lab, so none is read here.
    flags = ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}", "--capture=no"]
    flags += ["-p", "no:cacheprovider", "-p", "no:faulthandler", "--tb=short", "--color=no"]
    flags += ["-qq", "--no-header", "--no-summary"]
    flags += ["--collect-only"] * (session.wanted is None)
    complaint = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(complaint):
        code = pytest.main([*flags, str(path)], [Fixtures(scene, manifest), session])
    return int(code), complaint.getvalue()


def files(scene: Scene, root: str, folders: dict[str, str], manifest: str) -> list[str]:
    return list(dict(test_files(Path(root), folders)))


def collect(scene: Scene, root: str, folders: dict[str, str], manifest: str) -> list[Any]:
    """The tests of the file `scene.op`, in their order."""
    path = dict(test_files(Path(root), folders))[scene.op]
    session = Session(None)
    # Exit code 5 is for a file with no test.
    broken = importlib.util.find_spec("pytest") is None or (
        play(scene, Path(root), path, manifest, session)[0] not in (0, 5)
    )
    tests = {WHOLE_FILE: {"level": LEVEL, "needs": ""}} if broken or session.reports else {}
    for item in session.items:
        tests[name_of(item)] = {"level": level_of(item) or LEVEL, "needs": needs_of(item)}
    return [{"name": name, **test} for name, test in tests.items()]


def run(scene: Scene, root: str, folders: dict[str, str], manifest: str) -> None:
    if importlib.util.find_spec("pytest") is None:
        raise ImportError(NO_PYTEST)
    path = dict(test_files(Path(root), folders)).get(scene.op)
    if path is None:
        raise LookupError(f"no file in custom_test_dirs is {scene.op}")
    where = os.path.relpath(path, root)
    session = Session(scene.check)
    _, complaint = play(scene, Path(root), path, manifest, session)
    for item in session.items:
        where = f"{where}::{item.nodeid.partition('::')[2]}"
        if level_of(item) is None:
            raise ValueError(f"{where}: its semantic_level must be a whole number from 1 to 8")

    if failed := [report for report in session.reports if report.failed]:
        text = failed[0].longreprtext
        lines = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
        kind = type(session.errors[0]).__name__ if session.errors else "Failed"
        # pytest.fail() and pytest.raises() raise Failed.
        kind = "AssertionError" if kind == "Failed" else kind
        raise FailedTestError(kind, "\n".join([f"{where}:", *(lines or [text])]), text)
    if skipped := [report for report in session.reports if report.skipped]:
        expected = getattr(skipped[0], "wasxfail", None)
        why = skipped[0].longrepr[-1] if expected is None else f"it failed, as marked: {expected}"
        raise NotApplicableError("runtime_skip", why)
    if not any(report.passed and report.when == "call" for report in session.reports):
        raise RuntimeError(f"{where}: pytest did not run {json.dumps(scene.check)}\n{complaint}")
    scene.require(True, "")
