"""The edit-and-rerun loop: --failed-first, --watch and --budget."""

import re
import signal
import time
import xml.etree.ElementTree as ET

import pytest

from tests.support.backends import use_backend, use_native_sim
from tests.support.processes import Gate, wait_until
from tests.support.project import forward

ABS, COS, SIN, TAN = map(forward, ["abs", "cos", "sin", "tan"])


class Watch:
    """`run --watch -v`, left running."""

    def __init__(self, project, *arguments):
        self.log = project.folder / ".log"
        with self.log.open("w") as file:
            self.process = project.start(
                "run", "--watch", "-v", *arguments, stdout=file, stderr=file
            )
        self.rounds = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def wait_for(self, text, count=1):
        def is_there():
            assert self.process.poll() is None, self.log.read_text()
            return self.log.read_text().count(text) >= count

        wait_until(is_there, f"it says {text}")

    def next_round(self):
        """What it printed until it was idle again."""
        self.rounds += 1
        self.wait_for("Ctrl-C ends it", self.rounds)
        return self.log.read_text().split("Ctrl-C ends it")[self.rounds - 1]


def verdicts(text):
    return re.findall(r"^(PASS|FAIL|ERROR) +(\S+)", text, re.MULTILINE)


def test_watch_tests_each_new_build_and_its_failures_first(project):
    use_backend(project, "torchcts_sim.set_faults('wrong_value:tan')")
    with Watch(project, ABS, TAN, "--watch-path", ".") as watch:
        assert verdicts(watch.next_round()) == [("PASS", ABS), ("FAIL", TAN)]
        (project.folder / "backend.py").write_text("a build that is broken")
        assert "SyntaxError" in watch.next_round()
        use_backend(project, "")
        assert verdicts(watch.next_round()) == [("PASS", TAN), ("PASS", ABS)]
        (project.folder / "kernel.cl").write_text("// only --watch-path sees this")
        assert verdicts(watch.next_round()) == [("PASS", ABS), ("PASS", TAN)]
        watch.process.send_signal(signal.SIGINT)
        assert watch.process.wait() == 2
    assert watch.log.read_text().count("A file changed") == 3, "its own results started a run"


def test_watch_drops_a_run_whose_build_is_gone(project):
    gate = Gate(project)
    with Watch(project, COS) as watch:
        gate.wait_for_executor(watch.process.pid)
        (project.folder / "gated.py").write_text(
            "import torchcts_sim\ntorchcts_sim.set_faults('wrong_value:cos')"
        )
        text = watch.next_round()
    assert "a watched file changed" in text
    assert verdicts(text) == [("FAIL", COS)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--watch"], "finds no file of the backend"),
        (["--watch-path", "nowhere"], "there is no file or folder"),
        (["--watch", "--collect-only"], "leave it out"),
        (["--budget", "5"], "with its unit"),
        (["--budget", "0s"], "a time above 0"),
    ],
)
def test_bad_flags_are_refused(project, arguments, words):
    assert words in project.run(*arguments).expect(4).err


def test_failed_first_runs_the_rest_too(project):
    flags = use_native_sim(project, "wrong_value:tan")
    assert verdicts(project.run(ABS, TAN, "--ff", "-v", *flags).expect(1).out)[0] == ("PASS", ABS)
    again = project.run(ABS, TAN, "--ff", "-v", *flags).expect(1)
    assert verdicts(again.out) == [("FAIL", TAN), ("PASS", ABS)]


def test_a_budget_that_is_enough_changes_nothing(project):
    done = project.run(ABS, SIN, "--budget", "1H").expect(0)
    assert done.statuses == {ABS: "PASS", SIN: "PASS"}
    assert done.result["metadata"]["outcome"] == "completed"


def test_a_budget_in_which_nothing_ran_is_no_pass(project):
    assert "after 0 of 2 cases" in project.run(ABS, SIN, "--budget", "1ns").expect(5).err


def test_a_spent_budget_finishes_what_was_begun_and_records_the_rest(project):
    use_backend(project, "torchcts_sim.set_faults('wrong_value:cos')")
    svd = forward("linalg.svd")
    project.run(COS).expect(1)
    gate = Gate(project)
    client = project.start("run", "--suite", "opinfo", "--budget", "2s", "--junitxml", "j.xml")
    gate.wait_for_executor(client.pid)
    time.sleep(3)
    gate.open()
    done = project.finish(client).expect(0)
    assert done.statuses[COS] == "PASS"
    assert "Not all was tested: the budget of 2s ran out" in done.out
    assert "Not all was tested" in project.artifact("*_report.md").read_text()
    result = done.result
    assert result["skips"][svd]["skip_reason"] == "over_budget"
    assert result["metadata"]["totals"]["unfinished"] == 0
    assert ET.parse(project.folder / "j.xml").find("testsuite").get("errors") == "0"


def test_a_failure_that_a_budget_left_out_is_not_forgotten(project):
    flags = use_native_sim(project, "wrong_value:cos")
    project.run(ABS, COS, *flags).expect(1)
    project.torchcts("baseline", "update", "-o", "known.txt").expect(0)
    cut = project.run(ABS, COS, "--budget", "1ns", "--baseline", "known.txt", *flags).expect(5)
    assert cut.result["metadata"]["baseline"]["unchecked"] == 1
    assert project.run("--lf", *flags).expect(1).statuses == {COS: "FAIL"}
