"""A run is followed to its end over a connection that drops."""

import contextlib
import select
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.support.project import BIN_DIR, forward


def relay(listener: socket.socket, target: Path, drops: list[bytes]) -> None:
    """Passes connections on, but ends one when the coordinator sends the next of `drops`."""
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as server:
                server.connect(str(target))
                with contextlib.suppress(ConnectionError):
                    while True:
                        source = select.select([client, server], [], [])[0][0]
                        data = source.recv(1 << 20)
                        if source is server and drops and drops[0] in data:
                            del drops[0]
                            break
                        if not data:
                            break
                        (server if source is client else client).sendall(data)


def test_no_result_is_lost_or_repeated(project):
    cases = [forward(operator) for operator in ("cos", "sin", "tan")]
    project.claim(skip_ops=["exp"])
    # Once in the plan, and twice more wherever this case comes up.
    drops = [b"op_excluded", b"opinfo/tan/", b"opinfo/tan/"]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        real, proxy = Path(folder, "real"), Path(folder, "proxy")
        for command in (
            ["torchctsd", "--listen", f"unix:{real}", "--data-dir", f"{folder}/data"],
            ["torchcts-worker", "--server", f"unix:{real}", "--device", "cpu"],
        ):
            process = subprocess.Popen(
                [BIN_DIR / command[0], *command[1:]], env=project.environment
            )
            cleanup.enter_context(process)
            cleanup.callback(process.terminate)
        project.run("--server", f"unix:{real}", "--collect-only", *cases).expect(0)

        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(proxy))
        listener.listen()
        cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=relay, args=(listener, real, drops)).start()
        project.environment["TORCHCTS_SERVER"] = f"unix:{proxy}"
        done = project.run(*cases, forward("exp")).expect(0)

    assert not drops
    assert "Lost the coordinator" in done.out
    assert done.statuses == dict.fromkeys(cases, "PASS")
    assert list(done.result["skips"]) == [forward("exp")]
