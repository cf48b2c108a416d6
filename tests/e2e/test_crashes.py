"""Backends that crash and hang, and clients that are interrupted or killed."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from tests.support.backends import DAMAGE, use_backend, use_native_sim
from tests.support.processes import Gate, descendants, is_alive, parent_of, wait_until
from tests.support.project import Project, forward

ABS, COS, EXP, SIN, TAN = map(forward, ["abs", "cos", "exp", "sin", "tan"])


class TestDeaths:
    @pytest.fixture(scope="class")
    @classmethod
    def done(cls, tmp_path_factory):
        project = Project(tmp_path_factory.mktemp("deaths"))
        flags = use_native_sim(project, "segfault:cos,abort:exp,hang:sin")
        return project.run(ABS, COS, EXP, SIN, TAN, "--subprocess-timeout", 2, *flags).expect(1)

    def test_the_other_cases_pass(self, done):
        assert done.statuses == {ABS: "PASS", COS: "ERROR", EXP: "ERROR", SIN: "ERROR", TAN: "PASS"}
        assert done.result["metadata"]["session_completed"]

    @pytest.mark.parametrize(
        ("case", "error_type", "cause", "last_words"),
        [
            (COS, "ProcessCrash", "SIGSEGV", "sim: segfault in aten::cos"),
            (EXP, "ProcessCrash", "SIGABRT", "sim: abort in aten::exp"),
            (SIN, "TimeoutError", "no progress", "sim: hang in aten::sin"),
        ],
    )
    def test_each_has_its_cause_trial_and_last_output(
        self, done, case, error_type, cause, last_words
    ):
        record = done.result["results"][case]
        assert record["error_type"] == error_type
        assert cause in record["error_message"]
        assert last_words in record["subprocess"]["stderr_tail"]
        assert f"{case}#{record['failures'][0]['trial']}" in done.out


def test_a_crash_in_the_python_host_reruns_by_its_trial(project):
    project.use_sim("segfault:cos")
    done = project.run(COS, SIN).expect(1)
    assert done.statuses == {COS: "ERROR", SIN: "PASS"}
    trial = done.result["results"][COS]["failures"][0]["trial"]
    assert project.run(f"{COS}#{trial}").expect(1).result["results"][COS]["trials"] == 1


def test_x_stops_at_the_first_crash(project):
    flags = use_native_sim(project, "segfault:cos,segfault:exp")
    assert project.run(COS, EXP, SIN, "-x", *flags).expect(1).statuses == {COS: "ERROR"}


def test_an_earlier_case_that_did_the_damage_is_named(project):
    use_backend(project, DAMAGE)
    record = project.run(COS, EXP, SIN).expect(1).result["results"][SIN]
    assert record["status"] == "ERROR"
    assert f"ran {COS} before" in record["error_message"]


def test_subprocess_per_test_gives_each_case_a_new_process(project):
    use_backend(project, DAMAGE)
    done = project.run(COS, SIN, "--subprocess-per-test").expect(0)
    assert done.statuses == {COS: "PASS", SIN: "PASS"}


def test_a_device_that_a_crash_takes_down_ends_the_run(project):
    use_backend(
        project,
        """
assert not os.path.exists("wedged"), "the card fell off the bus"
def cos(x):
    open("wedged", "w").close()
    os.abort()
library = torch.library.Library("aten", "IMPL")
library.impl("cos", cos, "PrivateUse1")
""",
    )
    done = project.run(ABS, COS, SIN).expect(2)
    assert "the card fell off the bus" in done.err
    assert COS in done.err
    assert done.statuses == {ABS: "PASS"}


@pytest.mark.parametrize(
    ("source", "cause", "limit"),
    [("os.abort()", "SIGABRT", 300), ("import time; time.sleep(1e6)", "no progress", 15)],
)
def test_an_import_that_dies_gets_one_message(project, source, cause, limit):
    use_backend(project, f"os.write(2, b'opening the card \\xff\\x1b[2J\\n')\n{source}")
    project.environment["TORCHCTS_STARTUP_TIMEOUT"] = str(limit)
    done = project.run(SIN, "-n", 2).expect(2)
    assert done.err.count(cause) == 1
    assert "\x1b" not in done.err
    if cause == "SIGABRT":  # A busy machine may use up the limit before the import.
        assert "opening the card" in done.err


def test_ctrl_c_keeps_the_results_so_far(project):
    gate = Gate(project)
    client = project.start("run", ABS, COS, SIN, start_new_session=True)
    gate.wait_for_executor(client.pid)
    family = descendants(client.pid)
    os.killpg(client.pid, signal.SIGINT)  # As a terminal does.
    done = project.finish(client).expect(2)
    assert done.statuses == {ABS: "PASS"}
    assert not done.result["metadata"]["session_completed"]
    assert not any(map(is_alive, family))


def test_nothing_outlives_a_killed_client(project):
    # One helper stays in the executor's group, and one leaves it.
    helpers = """
import subprocess
helpers = [subprocess.Popen(["sleep", "1000"], start_new_session=new) for new in (False, True)]
"""
    gate = Gate(project, helpers)
    with tempfile.TemporaryDirectory() as temporary:
        project.environment["TMPDIR"] = temporary
        client = project.start("run", COS)
        gate.wait_for_executor(client.pid)
        family = descendants(client.pid)
        assert len(family) >= 5
        assert list(Path(temporary).glob("torchcts-*"))
        client.kill()
        project.finish(client)
        wait_until(lambda: not any(map(is_alive, family)), "every descendant has ended")
        assert not list(Path(temporary).glob("torchcts-*"))


def test_an_executor_killed_from_outside_is_an_error_and_the_run_goes_on(project):
    gate = Gate(project)
    client = project.start("run", COS, SIN)
    executor = gate.wait_for_executor(client.pid)
    assert parent_of(parent_of(executor)) == client.pid
    os.kill(executor, signal.SIGKILL)
    gate.open()
    done = project.finish(client).expect(1)
    assert done.statuses == {COS: "ERROR", SIN: "PASS"}
    assert "did not happen again" in done.result["results"][COS]["error_message"]


# Notes each process that loads it, and whether that is a fork of another.
NOTES_ITS_LOADS = """
with open("loads", "a") as file:
    print(os.getpid(), open("/proc/self/cmdline").read().endswith("--fork\\0"), file=file)
"""
STARTS_A_THREAD = """import threading, time
threading.Thread(target=time.sleep, args=[900], daemon=True).start()
"""


@pytest.mark.parametrize("why_not", ["", "variable", "thread"])
def test_each_executor_loads_the_backend_itself_forked_or_not(project, why_not):
    use_backend(project, NOTES_ITS_LOADS)
    project.environment["TORCHCTS_NO_FORK"] = str(int(why_not == "variable"))
    if why_not == "thread":
        (project.folder / "sitecustomize.py").write_text(STARTS_A_THREAD)
    project.run(ABS, COS, "--subprocess-per-test").expect(0)
    loads = dict(map(str.split, (project.folder / "loads").read_text().splitlines()))
    assert len(loads) >= 2
    assert set(loads.values()) == {str(not why_not)}


def test_a_backend_that_pytorch_loads_by_itself_is_loaded_after_the_fork(project):
    use_backend(project, NOTES_ITS_LOADS + "def load(): pass")
    project.claim(backend_import="os")
    info = project.folder / "backend-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: backend\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[torch.backends]\nbackend = backend:load\n")
    project.run(ABS, COS, "--subprocess-per-test").expect(0)
    assert (project.folder / "loads").read_text().count("True") >= 2
