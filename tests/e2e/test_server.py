"""A coordinator and workers that are started by hand."""

import signal
import stat

import pytest

from tests.support.processes import Gate, is_alive, wait_until
from tests.support.project import TIMEOUT_SECONDS, forward

ABS, COS, SIN = map(forward, ["abs", "cos", "sin"])
ALL_PASS = {ABS: "PASS", COS: "PASS", SIN: "PASS"}


def refusal(process, code):
    assert process.wait(TIMEOUT_SECONDS) == code
    return process.log.read_text()


def test_one_worker_serves_run_after_run_and_all_stop_cleanly(lab):
    worker = lab.worker("cpu")  # It waits for its coordinator.
    daemon = lab.daemon()
    assert stat.S_IMODE(lab.socket.stat().st_mode) & 0o077 == 0
    assert lab.run(ABS, COS).expect(0).statuses == {ABS: "PASS", COS: "PASS"}
    assert lab.run(SIN).expect(0).statuses == {SIN: "PASS"}
    for process in (worker, daemon):
        process.terminate()
        assert process.wait(TIMEOUT_SECONDS) == 0


def test_each_run_tests_the_backend_as_it_is_now(lab, project):
    project.use_sim()
    project.claim(backend_import="backend")
    source = project.folder / "backend.py"
    source.write_text("import torchcts_sim\n")
    lab.daemon()
    lab.worker(module="backend")
    lab.run(SIN).expect(0)
    source.write_text("import torchcts_sim\ntorchcts_sim.set_faults('wrong_value:sin', '')\n")
    assert lab.run(SIN).expect(1).statuses == {SIN: "FAIL"}


def test_a_second_daemon_is_refused_and_the_first_goes_on(lab):
    lab.daemon()
    assert "another torchctsd" in refusal(lab.daemon(address=f"unix:{lab.folder}/other"), 1)
    assert "another program is listening" in refusal(lab.daemon(data="other-data"), 1)
    lab.worker("cpu")
    lab.run(SIN).expect(0)


def test_bad_starts_are_explained(lab):
    assert "unix:PATH" in refusal(lab.daemon(address="rig"), 2)
    assert "torchctsd init" in refusal(lab.daemon(address="127.0.0.1:0"), 1)
    assert "needs tokens" in refusal(lab.daemon(address="tcp://127.0.0.1:0"), 1)
    assert "in the clear" in refusal(lab.daemon(address="tcp://0.0.0.0:0"), 2)
    assert "No such file" in refusal(lab.daemon(address=f"unix:{lab.folder}/missing/socket"), 1)
    assert "abacus" in refusal(lab.worker("abacus", ""), 2)
    assert "must be a new folder" in refusal(lab.daemon("--private"), 1)
    assert (lab.folder / "data/store.sqlite").exists()


def test_a_job_cannot_choose_what_a_worker_imports(lab, project):
    (project.folder / "theirs.py").write_text("open('imported', 'w')")
    project.claim(backend_import="theirs")
    lab.daemon("--worker-wait", 2)
    worker = lab.worker("cpu")
    wait_until(lambda: "is ready" in worker.log.read_text(), "the worker is ready")
    done = lab.run(SIN).expect(2)
    assert "waiting for a worker with device cpu and backend_import theirs" in done.out + done.err
    assert "has no backend_import" in done.err
    assert not (project.folder / "imported").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_another_worker_finishes_for_one_that_is_lost(lab, project, how):
    gate = Gate(project)
    lab.daemon("--lease-timeout", 2)
    worker = lab.worker()
    client = lab.submit(ABS, COS, SIN)
    executor = gate.wait_for_executor(client.pid)
    worker.send_signal(how)
    if how != signal.SIGSTOP:
        wait_until(lambda: not is_alive(executor), "the executor has followed its worker")
    gate.open()
    lab.worker()
    assert project.finish(client).expect(0).statuses == ALL_PASS


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_run_survives_a_restart_of_its_coordinator(lab, project, how):
    gate = Gate(project)
    daemon = lab.daemon()
    lab.worker()
    client = lab.submit(ABS, COS, SIN)
    gate.wait_for_executor(client.pid)
    daemon.send_signal(how)
    daemon.wait()
    assert "resumed" in lab.daemon().log.read_text()
    gate.open()
    done = project.finish(client).expect(0)
    assert done.statuses == ALL_PASS
    assert "3 passed" in done.out


def test_a_killed_clients_run_is_cancelled_and_frees_its_worker(lab, project):
    gate = Gate(project)
    lab.daemon("--unwatched-grace", 3)
    lab.worker()
    client = lab.submit(COS)
    executor = gate.wait_for_executor(client.pid)
    client.kill()
    project.finish(client)
    assert lab.run(SIN).expect(0).statuses == {SIN: "PASS"}
    assert not is_alive(executor)
