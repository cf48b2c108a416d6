"""A coordinator and workers that are started by hand."""

import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import Gate, is_alive, wait_until
from tests.support.project import BIN_DIR, TIMEOUT_SECONDS, forward

ABS, COS, SIN = map(forward, ["abs", "cos", "sin"])
ALL_PASS = {ABS: "PASS", COS: "PASS", SIN: "PASS"}


class Lab:
    def __init__(self, project, folder):
        self.project = project
        self.folder = folder
        self.socket = folder / "socket"
        self.address = f"unix:{self.socket}"
        self.processes = []

    def start(self, program, *arguments):
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [BIN_DIR / program, *map(str, arguments)],
                cwd=self.project.folder,
                env=self.project.environment,
                stderr=file,
            )
        process.log = log
        self.processes.append(process)
        return process

    def daemon(self, *flags, address=None, data="data"):
        """Returns once it listens, or has ended."""
        where = ["--listen", address or self.address, "--data-dir", self.folder / data]
        daemon = self.start("torchctsd", *where, *flags)
        wait_until(
            lambda: daemon.poll() is not None or "info: listening" in daemon.log.read_text(),
            "the daemon listens",
        )
        return daemon

    def worker(self, device="sim", module="gated"):
        backend = ["--backend-import", module] if device == "sim" else []
        return self.start("torchcts-worker", "--server", self.address, "--device", device, *backend)

    def submit(self, *arguments):
        client = self.project.start("run", "--server", self.address, *arguments)
        self.processes.append(client)
        return client

    def run(self, *arguments):
        return self.project.finish(self.submit(*arguments))


@pytest.fixture
def lab(project):
    # pytest's own folders can be too deep for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        lab = Lab(project, Path(folder))
        yield lab
        for process in reversed(lab.processes):
            process.kill()
            process.wait()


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
    assert "unix:PATH" in refusal(lab.daemon(address="rig:5000"), 2)
    assert "No such file" in refusal(lab.daemon(address=f"unix:{lab.folder}/missing/socket"), 1)
    assert "abacus" in refusal(lab.worker("abacus"), 2)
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
