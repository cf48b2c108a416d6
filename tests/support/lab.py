"""A coordinator and workers that a test starts by hand."""

from __future__ import annotations

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from tests.support.processes import wait_until
from tests.support.project import BIN_DIR, Finished, Project


class Lab:
    """On a Unix socket with no tokens, until `secure()`."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.project = project
        self.folder = folder
        self.data = folder / "data"
        self.socket = folder / "socket"
        self.address = f"unix:{self.socket}"
        self.processes: list[subprocess.Popen[Any]] = []
        # By role.
        self.tokens: dict[str, str] = {}

    def environment(self, role: str, **more: str) -> dict[str, str]:
        token = {"TORCHCTS_TOKEN": self.tokens[role]} if self.tokens else {}
        return {**self.project.environment, "TORCHCTS_SERVER": self.address, **token, **more}

    def start(self, program: str, *arguments: Any, env: dict[str, str] | None = None) -> Any:
        """The process has its output in the file `log`."""
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as file:
            process: Any = subprocess.Popen(
                [BIN_DIR / program, *map(str, arguments)],
                cwd=self.project.folder,
                env=env or self.project.environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.log = log
        self.processes.append(process)
        return process

    def daemon(self, *flags: Any, address: str | None = None, data: str = "data") -> Any:
        """Returns once it listens, or has ended."""
        where = ["--listen", address or self.address, "--data-dir", self.folder / data]
        daemon = self.start("torchctsd", *where, *flags)
        wait_until(
            lambda: daemon.poll() is not None or "info: listening" in daemon.log.read_text(),
            "the daemon listens",
        )
        return daemon

    def secure(self, *flags: Any) -> Any:
        """A coordinator on a loopback port with TLS, and a token for each role."""
        assert self.start("torchctsd", "init", "--data-dir", self.data).wait() == 0
        self.project.environment["TORCHCTS_CA_FILE"] = str(self.data / "tls/ca.pem")
        daemon = self.daemon(*flags, address="127.0.0.1:0")
        self.address = re.search(r"listening on (\S+)", daemon.log.read_text())[1]
        self.tokens["admin"] = (self.data / "admin.token").read_text().strip()
        for role in ("viewer", "submitter", "worker"):
            made = self.ask("tokens", "create", role, "--role", role, role="admin")
            self.tokens[role] = made.expect(0).out.strip()
        return daemon

    @staticmethod
    def site_of(daemon: Any) -> SplitResult:
        """Where one that was given --web-listen has its pages."""
        return urlsplit(re.search(r"web pages at (\S+)", daemon.log.read_text())[1])

    def worker(self, device: str = "sim", module: str = "gated", *flags: Any, **more: str) -> Any:
        backend = ["--backend-import", module] if module and device != "cpu" else []
        arguments = ["--device", device, *backend, *flags]
        return self.start("torchcts-worker", *arguments, env=self.environment("worker", **more))

    def launch(self, *arguments: Any, role: str = "submitter") -> subprocess.Popen[str]:
        """`torchcts ARGUMENTS`, left running."""
        client = self.project.start(*arguments, env=self.environment(role))
        self.processes.append(client)
        return client

    def ask(self, *arguments: Any, role: str = "submitter") -> Finished:
        return self.project.finish(self.launch(*arguments, role=role))

    def submit(self, *arguments: Any) -> subprocess.Popen[str]:
        return self.launch("run", *arguments)

    def run(self, *arguments: Any) -> Finished:
        return self.ask("run", *arguments)

    def status(self, run: str) -> dict[str, Any]:
        return self.ask("status", run, "--json").expect(0).json

    def wait_for_workers(self, *states: str) -> list[dict[str, Any]]:
        """Until the workers, by name, have these states."""
        workers: list[dict[str, Any]] = []

        def have_them() -> bool:
            workers[:] = self.ask("workers", "--json").expect(0).json["workers"]
            return [worker["state"] for worker in workers] == [f"STATE_{s}" for s in states]

        wait_until(have_them, f"the workers are {states}")
        return workers


@contextlib.contextmanager
def new_lab(project: Project) -> Iterator[Lab]:
    # pytest's own folders can be too deep for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        lab = Lab(project, Path(folder))
        try:
            yield lab
        finally:
            for process in reversed(lab.processes):
                process.kill()
                process.wait()
