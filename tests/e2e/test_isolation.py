"""Crash rules and adaptive isolation: where a case runs, and never its verdict."""

import json

import pytest

from tests.support.backends import DAMAGE, use_backend, use_native_sim
from tests.support.processes import Gate
from tests.support.project import forward

ABS, COS, EXP, SIN, TAN = map(forward, ["abs", "cos", "exp", "sin", "tan"])
CRASH = {"status": "ERROR", "error_type": "ProcessCrash"}

# Each of these operators notes the process that it runs in.
WITNESS = """
def witness(name):
    def kernel(x):
        with open("pids", "a") as file:
            print(name, os.getpid(), file=file)
        return getattr(x.cpu(), name)().to(x.device)
    return kernel
witnesses = torch.library.Library("aten", "IMPL")
for name in ("exp", "sin", "tan"):
    witnesses.impl(name, witness(name), "PrivateUse1")
"""


def processes(project):
    """How many ran those operators since this was last asked."""
    path = project.folder / "pids"
    pids = {line.split()[1] for line in path.read_text().splitlines()}
    path.unlink()
    return len(pids)


def rule(operator, **keys):
    return {
        "id": f"sim-{operator}",
        "backend": "sim",
        "match": "dispatcher",
        "dispatcher": f"aten::{operator}",
        "evidence_scope": "dispatcher_surface",
        "classification": "confirmed_backend_crash",
        "expected_signal": "SIGSEGV",
        "repro": {"script": "repro.py", "case": operator},
        "reason": "it reads past its input",
        "owner": "kernels",
        "pytorch_min": "2.7.0",
        "pytorch_max": None,
        "hardware": "any",
        "review_after": "2999-01-01",
        **keys,
    }


def write_rules(project, *rules):
    text = json.dumps({"version": 1, "known_segfaults": rules}, indent=2)
    (project.folder / "known_segfaults.json").write_text(text, "utf-8-sig", newline="\r\n")


def sources(done):
    results = done.result["results"].items()
    return {case: r["isolation_source"] for case, r in results if "isolation_source" in r}


def adaptive_record(project):
    return json.loads(project.artifact("*_adaptive_isolation.json").read_text())


def test_a_rule_gives_its_case_a_process_of_its_own(project):
    use_backend(project, WITNESS)
    write_rules(project, rule("sin"))
    done = project.run(EXP, SIN, TAN).expect(0)
    assert processes(project) == 3
    assert "Isolating 1 case: 1 by crash rules" in done.out
    assert sources(done) == {SIN: "known_segfault"}
    record = done.result["results"][SIN]
    assert record["known_segfault_id"] == "sim-sin"
    assert record["known_segfault_reason"] == "it reads past its input"

    assert not sources(project.run(EXP, SIN, TAN, "--known-segfault-policy", "off").expect(0))
    assert processes(project) == 1


def test_rules_change_no_verdict(project):
    flags = use_native_sim(project, "segfault:cos,wrong_value:exp")
    write_rules(project, rule("cos"), rule("exp"), rule("sin", review_after="2020-01-01"))
    done = project.run(ABS, COS, EXP, SIN, *flags).expect(1)
    assert done.statuses == {ABS: "PASS", COS: "ERROR", EXP: "FAIL", SIN: "PASS"}
    assert sources(done).keys() == {COS, EXP, SIN}
    assert done.result["results"][COS]["subprocess"]["signal"] == "SIGSEGV"
    assert 'warning: the crash rule "sim-sin" was due for review' in done.out


def test_the_audit_lists_matches_and_runs_nothing(project):
    flags = use_native_sim(project, "abort:cos")
    node = "torchcts/opinfo/test_opinfo_forward.py::test_op_forward[clean-cos-torch.float32]"
    write_rules(
        project, rule("cos", match="nodeid", nodeid=node), rule("sin", backend="mps"), rule("tan")
    )
    out = project.run(COS, SIN, "--known-segfault-audit", *flags).expect(0).out
    assert out.splitlines() == [
        "sim-sin: no case; it is for the backend mps",
        "sim-tan: no case; none that is to run fits it, or another rule comes first",
        "sim-cos: 1 case",
        f"  {COS}",
        "3 crash rules checked; 1 case would be isolated",
    ]
    assert not project.results_dir.exists()


@pytest.mark.parametrize("flags", [[], ["--known-segfault-audit"]])
def test_a_malformed_rule_is_named_with_its_file(project, flags):
    write_rules(project, rule("cos"), rule("sin", expected_signal="SEGV"))
    err = project.run(SIN, *flags).expect(4).err
    assert 'known_segfaults.json: rule "sim-sin": known_segfaults[1].expected_signal' in err


def test_an_earlier_death_isolates_a_case_until_it_has_a_newer_result(project):
    flags = use_native_sim(project, "segfault:cos,hang:sin")
    first = project.run(ABS, COS, SIN, "--subprocess-timeout", 1, *flags).expect(1)
    assert not sources(first)
    origin = json.loads(project.artifact("*_latest.json").read_text())["artifact"]

    # Neither another case's result nor one trial's clears it.
    project.environment["TORCHCTS_SIM_FAULTS"] = "segfault:cos"
    assert sources(project.run(ABS, f"{SIN}#s0", *flags).expect(0)).keys() == {SIN}
    (rejected,) = adaptive_record(project)["rejected"]
    assert (rejected["nodeid"], rejected["rejection"]) == (
        COS,
        "the case is not among those to run",
    )

    done = project.run(ABS, COS, SIN, *flags).expect(1)
    assert done.statuses == {ABS: "PASS", COS: "ERROR", SIN: "PASS"}
    assert sources(done) == {COS: "adaptive_previous_crash", SIN: "adaptive_previous_timeout"}
    assert done.result["results"][COS]["adaptive_isolation_artifact"] == origin
    record = adaptive_record(project)
    assert (record["version"], record["mode"], record["warnings"]) == (1, "auto", [])
    assert [entry["nodeid"] for entry in record["accepted"]] == [COS, SIN]
    assert origin in record["artifacts_considered"]

    project.environment["TORCHCTS_SIM_FAULTS"] = ""
    assert not sources(project.run(COS, "--adaptive-isolation", "off", *flags).expect(0))
    assert adaptive_record(project)["mode"] == "off"
    assert not sources(project.run(COS, SIN, *flags).expect(0))


def test_the_victim_of_another_case_is_not_isolated_into_a_pass(project):
    use_backend(project, DAMAGE)
    for _ in range(2):
        assert project.run(COS, SIN).expect(1).statuses == {COS: "PASS", SIN: "ERROR"}
    assert "isolation would hide" in adaptive_record(project)["rejected"][0]["rejection"]


class TestFilesOfTorchCts:
    NODE = "torchcts/opinfo/test_opinfo_forward.py::test_op_forward[clean-{}-torch.float32]"

    @pytest.fixture
    def write(self, project):
        """Writes a result for this machine, in a results directory that has no other."""
        metadata = project.run(ABS).expect(0).result["metadata"]
        own = {key: metadata[key] for key in ("device_name", "hardware_key", "pytorch_version")}
        project.artifact("*_history/*").unlink()
        project.artifact("*_latest.json").unlink()

        def write(name, results, **more):
            path = project.results_dir / f"{own['hardware_key']}_{name}"
            nodes = {self.NODE.format(operator): record for operator, record in results.items()}
            path.write_text(json.dumps({"metadata": {**own, **more}, "results": nodes}))
            return path

        return write

    def test_the_five_newest_with_the_same_pytorch_count(self, project, write):
        write("history/2020-01-01T00-00-00Z.json", {"abs": CRASH})
        write("history/2020-01-02T00-00-00Z.json", {"cos": CRASH, "exp": CRASH})
        write("history/2020-01-03T00-00-00Z.json", {"sin": CRASH}, pytorch_version="2.7.0")
        write("history/2020-01-04T00-00-00Z.json", {"exp": {"status": "FAIL"}})
        write("history/2020-01-05T00-00-00Z.json", {"tan": {"status": "ERROR"}})
        damaged = write("history/2020-01-06T00-00-00Z.json", {"tan": CRASH})
        damaged.write_text(damaged.read_text()[:-5])
        done = project.run(ABS, COS, EXP, SIN, TAN).expect(0)
        assert sources(done) == {COS: "adaptive_previous_crash"}
        assert f"warning: cannot read results/{damaged.parent.name}/{damaged.name}" in done.out
        assert "cut off" in adaptive_record(project)["warnings"][0]

    def test_the_last_start_of_an_unfinished_run_is_suspected(self, project, write):
        write("latest.json", {"abs": {"status": "PASS"}}, session_completed=False)
        lines = [f"{0.5:8.1f}s  {self.NODE.format(operator)}" for operator in ("abs", "cos")]
        log = "\r\n".join(["# TorchCTS rolling run log", *lines, "", ""])
        project.artifact("*_runlog.txt").write_text(log)
        assert sources(project.run(ABS, COS).expect(0)) == {COS: "adaptive_suspected_hang"}
        assert not sources(project.run(ABS, COS).expect(0))

    def test_a_large_file_with_a_crash_at_its_end_is_read(self, project, write):
        passes = {f"op{i}": {"status": "PASS"} for i in range(30_000)}
        write("history/2020-01-01T00-00-00Z.json", {**passes, "cos": CRASH, "sin": CRASH})
        write("history/2020-01-02T00-00-00Z.json", {**passes, "sin": {"status": "PASS"}})
        assert sources(project.run(COS, SIN).expect(0)).keys() == {COS}

    def test_of_a_large_result_of_ours_only_the_metadata_is_read(self, project, write):
        path = write("history/2020-01-01T00-00-00Z.json", {}, isolation_evidence={COS: "crashed"})
        path.write_text(path.read_text()[:-2] + "not JSON " * 200_000)
        assert sources(project.run(COS, SIN).expect(0)).keys() == {COS}
        assert not adaptive_record(project)["warnings"]


def test_isolation_survives_a_restart_of_the_coordinator(project, lab):
    gate = Gate(project, WITNESS)
    write_rules(project, rule("sin", match="nodeid", nodeid=SIN))
    daemon = lab.daemon("--lease-timeout", 2)
    worker = lab.worker()
    client = lab.submit(COS, EXP, SIN, TAN)
    gate.wait_for_executor(client.pid)
    # The worker too, so that its successor's shards come from the store.
    for process in (daemon, worker):
        process.kill()
        process.wait()
    gate.open()
    assert "resumed" in lab.daemon("--lease-timeout", 2).log.read_text()
    lab.worker()
    assert sources(project.finish(client).expect(0)) == {SIN: "known_segfault"}
    pids = dict(line.split() for line in (project.folder / "pids").read_text().splitlines())
    assert pids["sin"] not in (pids["exp"], pids["tan"])


def test_a_request_id_outlasts_the_crash_that_its_run_found(project, lab):
    flags = use_native_sim(project, "segfault:cos")
    lab.daemon()
    lab.worker("sim", "", *flags)
    runs = [lab.run(COS, "--request-id", "job").expect(1).result["metadata"] for _ in range(2)]
    assert runs[0]["run_id"] == runs[1]["run_id"]
    assert sources(lab.run(COS).expect(1)) == {COS: "adaptive_previous_crash"}
