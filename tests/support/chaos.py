"""Runs in a lab whose processes are killed, frozen and cut off at random."""

from __future__ import annotations

import collections
import contextlib
import random
import re
import resource
import select
import shutil
import signal
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

from tests.support.lab import Lab
from tests.support.processes import wait_until
from tests.support.project import BUILD_DIR, TIMEOUT_SECONDS
from tests.support.results import load_latest

SELECTION = ["--level", "4", "--suite", "opinfo", "-k", "sin or cos or tan or exp or log or cum"]
FAULTS = "wrong_value:sin,missing:cosh,raise:log2"
LEASE_SECONDS = 1.5
DAEMON_FLAGS = ["--lease-timeout", LEASE_SECONDS, "--shard-length", 0.1]
# Fewer than the five lost workers that make a case an ERROR.
MOST_MISHAPS = 4


class Relay:
    """Passes a loopback port's connections on to the coordinator, until they are cut."""

    def __init__(self, address: str) -> None:
        host, port = address.split(":")
        self.target = (host, int(port))
        self.listener = socket.create_server((host, 0))
        self.address = f"{host}:{self.listener.getsockname()[1]}"
        self.ends: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                threading.Thread(target=self._pump, args=(near,), daemon=True).start()

    def _pump(self, near: socket.socket) -> None:
        with contextlib.suppress(OSError), near, socket.create_connection(self.target) as far:
            self.ends.append(near)
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if source is near else near).sendall(data)

    def cut(self) -> None:
        while self.ends:
            with contextlib.suppress(OSError):
                self.ends.pop().shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Chaos:
    MISHAPS = (
        "kill coordinator",
        "stop coordinator",
        "freeze coordinator",
        "fill disk",
        "kill worker",
        "stop worker",
        "freeze worker",
        "kill client",
        "freeze client",
        "cut connections",
    )

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        lab.project.claim(device_name="sim")
        lab.project.environment.update(TORCHCTS_SIM_FAULTS=FAULTS, TORCHCTS_SERVER_TIMEOUT="600")
        self.coordinator = lab.secure(*DAEMON_FLAGS)
        self.port = lab.address
        self.relay = Relay(lab.address)
        lab.address = self.relay.address
        self.workers = [self._worker(index) for index in range(2)]
        # The mishaps that came while a client still waited for its run.
        self.struck: collections.Counter[str] = collections.Counter()
        self.rounds = 0
        self.play([], random.Random())  # It may have to record the samples.
        started = time.monotonic()
        self.expected = self.play([], random.Random())
        self.seconds = time.monotonic() - started
        assert {"PASS", "FAIL", "ERROR"} <= {verdict[0] for verdict in self.expected.values()}

    def _worker(self, index: int) -> Any:
        library = BUILD_DIR / "sim/torchcts_sim/libtorchcts_sim.so"
        return self.lab.worker(f"sim:{index}", "", "--backend-library", library)

    def _client(self) -> Any:
        arguments = ["run", "-v", "--tb", "line", "--request-id", self.rounds, *SELECTION]
        return self.lab.start("torchcts", *arguments, env=self.lab.environment("submitter"))

    def _strike(self, mishap: str, clients: list[Any], draw: random.Random) -> None:
        how, whom = mishap.split()
        index = draw.randrange(len(self.workers))
        victim = {"worker": self.workers[index], "client": clients[-1]}.get(whom, self.coordinator)
        # Some are shorter than a lease, and some longer.
        pause = draw.uniform(0, 1.5 * LEASE_SECONDS)
        if how == "cut":
            self.relay.cut()
        elif how == "freeze":
            victim.send_signal(signal.SIGSTOP)
            time.sleep(pause)
            victim.send_signal(signal.SIGCONT)
        elif how == "fill":
            # No write gets through, as on a full disk.
            usual = resource.prlimit(victim.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(victim.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
            time.sleep(pause)
            resource.prlimit(victim.pid, resource.RLIMIT_FSIZE, usual)
        else:
            victim.send_signal(signal.SIGKILL if how == "kill" else signal.SIGTERM)
            victim.wait(TIMEOUT_SECONDS)
            time.sleep(pause / 4)
            if whom == "worker":
                self.workers[index] = self._worker(index)
            elif whom == "client":
                clients.append(self._client())
            else:
                self.coordinator = self.lab.daemon(*DAEMON_FLAGS, address=self.port)
                assert self.coordinator.poll() is None, self.coordinator.log.read_text()

    def play(self, mishaps: list[str], draw: random.Random) -> dict[str, tuple[Any, ...]]:
        """One run. Returns each case's verdict."""
        self.rounds += 1
        results = self.lab.project.results_dir
        shutil.rmtree(results, ignore_errors=True)
        clients = [self._client()]
        if mishaps and draw.random() < 0.7:
            wait_until(lambda: "cases to run" in clients[0].log.read_text(), "the plan is made")
        for mishap in mishaps:
            time.sleep(draw.uniform(0, self.seconds / 2 / len(mishaps)))
            self.struck[mishap] += clients[-1].poll() is None
            self._strike(mishap, clients, draw)
        assert clients[-1].wait(TIMEOUT_SECONDS) == 1, clients[-1].log.read_text()[-3000:]

        heard = load_latest(results)
        records = heard["results"]
        shutil.rmtree(results)
        stored = self.lab.ask("fetch", heard["metadata"]["run_id"], "--json").expect(1)
        assert stored.json["run"]["finished"] == stored.json["run"]["cases"] == len(records)
        # What any client was told is in the store, and as the same attempt: its time tells which.
        for client in clients:
            told = re.findall(r"PASS +(\S+) on .* ([\d.]+) ms\)\n", client.log.read_text())
            assert len(dict(told)) == len(told), "a result came twice"
            assert told or client is not clients[-1]
            for case, milliseconds in told:
                assert f"{stored.result['results'][case]['duration_ms']:.1f}" == milliseconds, case
        runs = self.lab.ask("runs", "--limit", 1000, "--json").expect(0).json["runs"]
        assert len(runs) == self.rounds, "a repeated submission made a second run"
        return {
            case: (record["status"], record["trials"], record["failed_trials"])
            for case, record in records.items()
        }

    def check(self, seed: str, mishaps: list[str] | None = None) -> None:
        """A run with these mishaps, or random ones, ends as an undisturbed one does."""
        draw = random.Random(seed)
        mishaps = mishaps or draw.choices(self.MISHAPS, k=draw.randint(1, MOST_MISHAPS))
        assert self.play(mishaps, draw) == self.expected, f"seed {seed}: {mishaps}"


@contextlib.contextmanager
def chaos_in(lab: Lab) -> Iterator[Chaos]:
    chaos = Chaos(lab)
    with contextlib.closing(chaos.relay):
        yield chaos
