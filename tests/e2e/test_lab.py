"""A lab's four users, over TLS: people who queue runs, CI, rigs, and those who watch."""

import json
import signal
import zipfile
from xml.etree import ElementTree

from tests.support.processes import Gate, descendants, is_alive, wait_until
from tests.support.project import BUILD_DIR, TIMEOUT_SECONDS, forward
from tests.support.terminal import on_terminal

COS, SIN = map(forward, ["cos", "sin"])
SIM = BUILD_DIR / "sim/torchcts_sim"

# With this, `sin` waits at the gate too, and gives a wrong answer.
GATED_SIN = """
def sin(x):
    files = [pathlib.Path(f"/proc/{pid}/environ") for pid in ("self", os.getppid())]
    (HERE / "environments").write_bytes(b"".join(file.read_bytes() for file in files))
    return cos(x)

library.impl("sin", sin, "PrivateUse1")
"""

# A device that a crash in `cos` breaks for every later process, until the file is deleted.
WEDGING_BACKEND = """
import os, pathlib
import torch, torchcts_sim

HERE = pathlib.Path(__file__).parent
if (HERE / "wedged").exists():
    raise RuntimeError("the device does not answer")

def cos(x):
    if not (HERE / "mended").exists():
        (HERE / "wedged").touch()
        os.abort()
    return x.cpu().cos().to(x.device)

library = torch.library.Library("aten", "IMPL")
library.impl("cos", cos, "PrivateUse1")
"""


def make_wheel(folder, more_source="", package="torchcts_sim"):
    folder.mkdir()
    path = folder / f"{package}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file in (*SIM.glob("*.py"), *SIM.glob("*.so")):
            extra = more_source if file.name == "__init__.py" else ""
            wheel.writestr(f"{package}/{file.name}", file.read_bytes() + extra.encode())
        info = {
            "METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        for name, text in info.items():
            wheel.writestr(f"{package}-1.0.dist-info/{name}", text)
    return path


def test_one_run_uses_two_devices_at_once_while_others_watch(lab, project):
    gate = Gate(project, GATED_SIN)
    lab.secure()
    rig = lab.worker("all", "gated", "--name", "rig", "--label", "rack=b2")
    workers = lab.wait_for_workers("IDLE", "IDLE")
    names = [worker["name"] for worker in workers]
    assert names == ["rig/sim:0", "rig/sim:1"]
    run = lab.ask("submit", "--require", "Rack=B2", COS, SIN).expect(0).out.strip()

    def cases_in_hand():
        return {assignment["doing"] for assignment in lab.status(run)["assignments"]}

    wait_until(lambda: cases_in_hand() == {COS, SIN}, "each device is in a case")
    tail, lines, leaver = (
        lab.start("torchcts", "tail", run, *flags, env=lab.environment("viewer"))
        for flags in ([], ["--json"], [])
    )
    wait_until(lambda: all(f"  {name}  opinfo/" in tail.log.read_text() for name in names), "shown")
    wait_until(lambda: "cases to run" in leaver.log.read_text(), "the third has joined")
    leaver.send_signal(signal.SIGINT)
    assert leaver.wait(TIMEOUT_SECONDS) == 2
    gate.open()
    assert tail.wait(TIMEOUT_SECONDS) == lines.wait(TIMEOUT_SECONDS) == 1
    assert f"FAIL  {SIN} on rig/sim:" in tail.log.read_text()
    assert json.loads(lines.log.read_text().splitlines()[-1])["status"]["failed"] == 1
    project.environment = lab.environment("viewer")
    assert "failed: 2/2, 1 passed, 1 failed" in on_terminal(project, "tail", run).expect(1).out

    fetched = lab.ask("fetch", run, role="viewer").expect(1)
    assert fetched.statuses == {COS: "PASS", SIN: "FAIL"}
    assert sorted(record["worker"] for record in fetched.result["results"].values()) == names

    family = descendants(rig.pid)
    rig.terminate()
    assert rig.wait(TIMEOUT_SECONDS) == 0
    lab.wait_for_workers()
    assert not any(map(is_alive, family))

    kept = [path for folder in (lab.folder, project.folder) for path in folder.rglob("*")]
    assert project.folder / "environments" in kept
    for path in filter(lambda path: path.is_file() and path.name != "admin.token", kept):
        assert not any(token.encode() in path.read_bytes() for token in lab.tokens.values()), path


def test_a_ci_job_gets_the_verdict_that_its_wheel_deserves(lab, project):
    project.use_sim()
    good = make_wheel(project.folder / "good")
    bad = make_wheel(project.folder / "bad", "\nset_faults('wrong_value:sin', '')\n")
    lab.secure()
    lab.worker("sim", "", "--allow-job-code", PYTHONPATH="")  # It has no sim of its own.

    job = ["--junitxml", "junit.xml", "--request-id", "job-1", "--backend-wheel"]
    first = lab.run(COS, SIN, *job, bad).expect(1)
    assert first.statuses == {COS: "PASS", SIN: "FAIL"}
    assert "\x1b" not in first.out
    assert ElementTree.parse(project.folder / "junit.xml").find("testsuite").get("failures") == "1"
    again = lab.run(COS, SIN, *job, bad).expect(1)
    assert again.result["metadata"]["run_id"] == first.result["metadata"]["run_id"]
    assert "new --request-id" in lab.run(COS, SIN, *job, good).expect(4).err

    assert lab.run(COS, SIN, "--backend-wheel", good).expect(0).statuses[SIN] == "PASS"
    assert "could not import torchcts_sim" in lab.run(SIN).expect(2).err, "no wheel is left"
    assert len(lab.ask("runs", "--json").json["runs"]) == 3


def test_a_wheel_never_passes_on_the_workers_own_backend(lab, project):
    project.use_sim()
    lab.daemon()
    lab.worker("sim", "torchcts_sim", "--allow-job-code")
    bad = make_wheel(project.folder / "bad", "\nset_faults('wrong_value:sin', '')\n")
    other = make_wheel(project.folder / "other", package="other")
    lab.run(SIN, "--backend-wheel", bad).expect(1)
    assert (
        "wheel does not hold torchcts_sim" in lab.run(SIN, "--backend-wheel", other).expect(2).err
    )
    other.write_text("no zip")
    assert "pip cannot install" in lab.run(SIN, "--backend-wheel", other).expect(2).err
    lab.run(SIN).expect(0)


def test_a_wheel_never_borrows_a_module_of_the_workers_own_copy(lab, project):
    installed = project.folder / "installed"
    info = installed / "torchcts_sim-0.9.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: torchcts_sim\nVersion: 0.9\n")
    (info / "RECORD").write_text("sim_kernels.py,,\n")
    (installed / "sim_kernels.py").touch()
    (installed / "dependency.py").touch()
    project.use_sim()
    lab.daemon()
    lab.worker("sim:0", "", "--allow-job-code", PYTHONPATH=str(installed))
    whole = make_wheel(project.folder / "whole", "\nimport dependency\n")
    lab.run(SIN, "--backend-wheel", whole).expect(0)
    partial = make_wheel(project.folder / "partial", "\nimport sim_kernels\n")
    assert "not hold sim_kernels" in lab.run(SIN, "--backend-wheel", partial).expect(2).err


def test_a_worker_that_cannot_install_wheels_leaves_them_to_others(lab, project):
    (project.folder / "broken/pip").mkdir(parents=True)
    (project.folder / "broken/pip/__init__.py").write_text("raise OSError('no space left')")
    project.use_sim()
    lab.daemon()
    broken = {"PYTHONPATH": str(project.folder / "broken")}
    lab.worker("sim:0", "", "--allow-job-code", "--name", "full", **broken)
    job = [SIN, "--backend-wheel", make_wheel(project.folder / "wheel")]
    assert "no space left" in lab.run(*job).expect(3).err, "not 2, which would blame the wheel"
    lab.worker("sim:1", "", "--allow-job-code", "--name", "sound")
    lab.wait_for_workers("IDLE", "IDLE")
    lab.run(*job).expect(0)


def test_a_dead_device_is_quarantined_under_a_wheel_that_works_elsewhere(lab, project):
    gate = Gate(project)
    project.use_sim()
    lab.daemon("--lease-timeout", 2)
    sound = lab.worker("sim:0", "", "--allow-job-code", "--name", "sound")
    wheel = make_wheel(project.folder / "wheel", "\nimport gated\n")
    run = lab.ask("submit", COS, "--backend-wheel", wheel).out.strip()
    gate.wait_for_executor(sound.pid)
    sound.kill()
    # On another machine, which has never seen that wheel.
    dead = {"TORCHCTS_SIM_FAULTS": "raise:copy_", "TORCHCTS_CACHE_DIR": str(project.folder / "c")}
    worker = lab.worker("sim:1", "", "--allow-job-code", "--name", "dead", **dead)
    wait_until(lambda: "is quarantined" in worker.log.read_text(), "it is quarantined")
    assert lab.status(run)["finished"] == 0


def test_flags_that_choose_a_pytorch_reach_the_lab_or_warn(lab, project):
    lab.daemon()
    done = lab.ask("submit", SIN, "--python", "python0").expect(0)
    assert "only reads manifest.py" in done.out + done.err
    lab.launch("contracts", "collect", "--require", "pytorch=1.0")
    wait_until(lambda: "cpu and pytorch=1.0" in lab.ask("queue").out, "it waits for that PyTorch")


def test_people_queue_list_and_cancel_runs(lab, project):
    lab.secure()
    assert lab.ask("manifests", "push", "gate").expect(0).out == "gate@1\n"
    project.claim(skip_ops=["sin"])
    assert lab.ask("manifests", "push", "gate", "--json").expect(0).json["version"] == 2
    assert lab.ask("manifests", "show", "gate").expect(0).json == project.manifest
    assert len(lab.ask("manifests", "list", "gate", "--json").json["manifests"]) == 2

    first = lab.ask("submit", "--stored-manifest", "gate@1", SIN).expect(0).out.strip()
    urgent = lab.ask("submit", "--priority", 5, "--require", "rack=\x1b[31m", "--json", COS).json
    queue = lab.ask("queue", "--json", role="viewer").expect(0).json["runs"]
    assert [run["id"] for run in queue] == [urgent["id"], first]
    table = lab.ask("queue").expect(0).out
    assert "waiting for a worker with device cpu and rack=\\x1b[31m" in table

    assert "role submitter" in lab.ask("cancel", first, role="viewer").expect(1).err
    assert "role submitter" in lab.ask("run", SIN, role="viewer").expect(4).err
    assert lab.ask("cancel", urgent["id"], "--json").expect(0).json["end"]["exit_code"] == 2
    assert "there is no run" in lab.ask("status", "none").expect(1).err

    worker = lab.worker("cpu", "", "--exit-when-idle", 5)
    fetched = lab.ask("fetch", first, "--json").expect(0)
    assert fetched.statuses == {SIN: "PASS"}
    assert fetched.json["run"]["description"].startswith("manifest gate@1")
    page = lab.ask("runs", "--limit", 1, "--json").json
    older = lab.ask("runs", "--limit", 1, "--page", page["next_page_token"]).out
    assert first in older
    assert "passed" in older
    assert worker.wait(TIMEOUT_SECONDS) == 0


def test_a_drained_worker_finishes_its_shard_and_takes_no_more(lab, project):
    gate = Gate(project)
    lab.daemon()
    lab.worker("sim", "gated", "--name", "rig")
    client = lab.submit(COS)
    gate.wait_for_executor(client.pid)
    lab.ask("workers", "drain", "rig", "--reason", "new driver").expect(0)
    lab.wait_for_workers("DRAINING")
    gate.open()
    project.finish(client).expect(0)
    run = lab.ask("submit", SIN).out.strip()
    assert "rig is drained: new driver" in lab.status(run)["waiting_for"]
    lab.ask("workers", "resume", "rig").expect(0)
    lab.ask("fetch", run).expect(0)
    assert "no worker or host" in lab.ask("workers", "drain", "nobody").expect(1).err


def test_a_wedged_device_is_quarantined_and_its_case_is_not_charged(lab, project):
    project.use_sim()
    project.claim(backend_import="wedging")
    (project.folder / "wedging.py").write_text(WEDGING_BACKEND)
    lab.daemon()
    worker = lab.worker("sim", "wedging", "--name", "rig")
    run = lab.ask("submit", COS).out.strip()
    assert "does not answer" in lab.wait_for_workers("QUARANTINED")[0]["reason"]
    assert "is quarantined" in lab.status(run)["waiting_for"]

    wait_until(lambda: "is quarantined" in worker.log.read_text(), "the worker has heard")
    lab.ask("workers", "resume", "rig").expect(0)
    lab.wait_for_workers("QUARANTINED")
    (project.folder / "wedged").rename(project.folder / "mended")
    lab.ask("workers", "resume", "rig").expect(0)
    assert lab.ask("fetch", run).expect(0).statuses == {COS: "PASS"}


def test_a_worker_that_starts_on_a_dead_device_is_quarantined(lab, project):
    project.use_sim()
    lab.daemon()
    first = lab.worker("sim", "torchcts_sim")
    lab.run(COS).expect(0)
    first.terminate()
    first.wait()
    lab.worker("sim", "torchcts_sim", TORCHCTS_SIM_FAULTS="raise:copy_")
    run = lab.ask("submit", COS).out.strip()
    assert "health check failed" in lab.wait_for_workers("QUARANTINED")[0]["reason"]
    assert lab.status(run)["finished"] == 0


def test_a_run_never_goes_on_with_a_backend_that_was_rebuilt_under_it(lab, project):
    gate = Gate(project)
    lab.daemon()
    lab.worker()
    lab.wait_for_workers("IDLE")
    client = lab.submit("--subprocess-per-test", "--worker-wait", 2, COS, SIN, forward("tan"))
    gate.wait_for_executor(client.pid)
    with (project.folder / "gated.py").open("a") as source:
        source.write("# A new build.\n")
    gate.open()
    done = project.finish(client).expect(2)
    assert done.statuses == {COS: "PASS"}
    assert "changed" in done.err
    lab.run(SIN).expect(0)


def test_one_worker_gets_all_the_few_cases_that_need_python(lab, project):
    project.claim(capabilities={"inference": True, "nested": True}, semantic_level=5)
    lab.daemon()
    for name in ("a", "b"):
        lab.worker("cpu", "", "--name", name)
    lab.wait_for_workers("IDLE", "IDLE")
    records = lab.run("-k", "/jagged/").expect(0).result["results"].values()
    assert len(records) > 5
    assert len({record["worker"] for record in records}) == 1
