"""Keeping a coordinator: its files, certificates, backups, metrics and health."""

import base64
import json
import resource
import shutil
import socket
import stat
import subprocess
import urllib.error
import urllib.request

import pytest

from tests.support.processes import Gate, wait_until
from tests.support.project import ROOT, forward

COS, SIN = map(forward, ["cos", "sin"])


def torchctsd(lab, code, *arguments, data="data"):
    process = lab.start("torchctsd", *arguments, "--data-dir", lab.folder / data)
    assert process.wait() == code, process.log.read_text()
    return process.log.read_text()


def test_init_keeps_secrets_private_and_can_be_repeated(lab):
    torchctsd(lab, 0, "init", "--host", "lab.example")
    files = {path: path.read_bytes() for path in lab.data.rglob("*.*") if path.suffix != ".sqlite"}
    secrets = {path.name for path in files if stat.S_IMODE(path.stat().st_mode) == 0o600}
    assert secrets >= {"admin.token", "ca.key", "server.key"}
    assert "kept" in torchctsd(lab, 0, "init")
    assert files == {path: path.read_bytes() for path in files}
    torchctsd(lab, 0, "init", "--new-admin-token", "--host", "other.example")
    changed = {path.name for path, content in files.items() if path.read_bytes() != content}
    assert changed == {"admin.token", "server.pem", "server.key"}
    assert "no port" in torchctsd(lab, 2, "init", "--host", "lab:7410")

    tls = lab.data / "tls"
    own = ["init", "--tls-cert", tls / "server.pem", "--tls-key"]
    assert "is not the key" in torchctsd(lab, 1, *own, tls / "ca.key", data="other")
    torchctsd(lab, 0, *own, tls / "server.key", data="other")
    assert (lab.folder / "other/tls/server.pem").read_text() == (tls / "server.pem").read_text()


def test_each_way_of_being_turned_away_names_its_remedy(lab, project):
    lab.secure()

    def queue(code, **changes):
        environment = lab.environment("viewer", TORCHCTS_SERVER_TIMEOUT="2", **changes)
        return project.torchcts("queue", env=environment).expect(code).err

    (project.folder / "token").write_text(f"{lab.tokens['viewer']}\r\n\r\n")
    queue(0, TORCHCTS_TOKEN="", TORCHCTS_TOKEN_FILE="token")
    assert "set TORCHCTS_TOKEN" in queue(1, TORCHCTS_TOKEN="")
    assert "does not hold a token" in queue(2, TORCHCTS_TOKEN="two words")
    (line,) = queue(3, TORCHCTS_CA_FILE="").splitlines()
    assert "TORCHCTS_CA_FILE" in line
    assert "--host" in queue(3, TORCHCTS_SERVER=lab.address.replace("127.0.0.1", "[::ffff:7f00:1]"))
    assert "no PEM certificate" in queue(2, TORCHCTS_CA_FILE="token")
    assert "--server" in queue(2, TORCHCTS_SERVER="")

    tokens = lab.ask("tokens", "--json", role="admin").json["tokens"]
    for token in tokens:
        if token["name"] in ("viewer", "worker"):
            lab.ask("tokens", "revoke", token["id"], role="admin").expect(0)
    assert "was revoked" in queue(1)
    worker = lab.worker("cpu")
    assert worker.wait() == 1
    assert "was revoked" in worker.log.read_text()


def test_a_backup_taken_during_a_run_is_restored_and_the_run_goes_on(lab, project):
    gate = Gate(project)
    daemon = lab.secure("--lease-timeout", 2)
    lab.worker()
    run = lab.ask("submit", COS, SIN).out.strip()
    gate.wait_for_executor(daemon.pid)
    backup = project.folder / "backup.sqlite"
    lab.ask("backup", backup, role="admin").expect(0)
    assert "there already" in lab.ask("backup", backup, role="admin").expect(2).err
    lab.ask("cancel", run).expect(0)
    assert "another torchctsd" in torchctsd(lab, 1, "restore", backup)
    daemon.kill()
    daemon.wait()

    cut = project.folder / "cut.sqlite"
    cut.write_bytes(backup.read_bytes()[:-8192])
    assert "nothing was changed" in torchctsd(lab, 2, "restore", cut)
    assert "The old store is now" in torchctsd(lab, 0, "restore", backup)
    gate.open()
    lab.daemon("--lease-timeout", 2)
    assert lab.ask("fetch", run).expect(0).statuses == {COS: "PASS", SIN: "PASS"}


def test_a_full_disk_is_told_and_loses_nothing(lab, project):
    gate = Gate(project)
    daemon = lab.daemon()
    lab.worker()
    client = lab.start("torchcts", "run", COS, SIN, env=lab.environment("submitter"))
    gate.wait_for_executor(client.pid)
    usual = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    gate.open()
    wait_until(lambda: "cannot write to its store" in client.log.read_text(), "the client is told")
    assert "torchcts_store_writable 0" in lab.ask("metrics").out
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, usual)
    assert client.wait() == 0
    assert "2 passed" in client.log.read_text()


def test_metrics_need_a_token_and_health_and_reflection_do_not(lab):
    with socket.create_server(("127.0.0.1", 0)) as free:
        metrics = f"127.0.0.1:{free.getsockname()[1]}"
    lab.secure("--metrics-listen", metrics)
    lab.ask("submit").expect(0)

    def scrape(token):
        header = "Basic " + base64.b64encode(f"prometheus:{token}".encode()).decode()
        request = urllib.request.Request(
            f"http://{metrics}/metrics", None, {"Authorization": header}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()

    assert 'torchcts_runs{state="queued"} 1' in scrape(lab.tokens["viewer"])
    for token in ("", lab.tokens["worker"]):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            scrape(token)

    def buf_curl(*words):
        command = ["buf", "curl", "--protocol", "grpc", "--cacert", lab.data / "tls/ca.pem", *words]
        return subprocess.check_output(command, text=True)

    assert "torchcts.v1.RunService/SubmitRun" in buf_curl(
        "--list-methods", f"https://{lab.address}"
    )
    health = buf_curl("-d", "{}", f"https://{lab.address}/grpc.health.v1.Health/Check")
    assert json.loads(health) == {"status": "SERVING"}


def test_buf_refuses_a_change_that_breaks_the_api(tmp_path):
    proto = shutil.copytree(ROOT / "proto", tmp_path / "proto")
    file = proto / "torchcts/v1/run_service.proto"
    file.write_text(file.read_text().replace("bool detached = 4;", ""))
    check = ["buf", "breaking", "--against", proto / "baseline.binpb", proto]
    assert "detached" in subprocess.run(check, capture_output=True, text=True).stdout
