"""deploy/install.sh, against an index of stand-ins: the real PyTorch is gigabytes."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.project import ROOT


class Machine:
    def __init__(self, folder):
        self.home = folder / "my home"
        self.index = folder / "index"
        self.python = self.home / ".torchctsd/venv/bin/python"
        self.command = self.home / ".local/bin/torchcts"
        self.environment = {
            "PATH": os.defpath,
            "HOME": str(self.home),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": self.index.as_uri(),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "TORCHCTS_TORCH_INDEX": self.index.as_uri(),
            "TORCHCTS_BASE_PYTHON": sys.executable,
            "TORCHCTS_NON_INTERACTIVE": "1",
        }
        for name, version in [("numpy", "2.0"), *(("torch", v) for v in ("2.1.0", "2.9.0", "9.0"))]:
            self.publish(name, version)

    def publish(self, name, version):
        folder = self.index / name
        folder.mkdir(parents=True, exist_ok=True)
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"__version__ = {version!r}")
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
        links = (f'<a href="{path.name}">{path.name}</a>' for path in folder.glob("*.whl"))
        (folder / "index.html").write_text("<!DOCTYPE html>" + "".join(links))

    def run(self, *command, code=0, **variables):
        environment = {**self.environment, **variables}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def install(self, argument, **options):
        return self.run(ROOT / "deploy/install.sh", argument, **options)

    def torch(self):
        return self.run(self.python, "-c", "import torch; print(torch.__version__)").strip()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_it_installs_upgrades_only_when_told_and_uninstalls(machine, packages):
    assert "PyTorch for rocm" in machine.install(packages[0], TORCHCTS_TORCH_VARIANT=" AMD")
    assert machine.torch() == "2.9.0"
    assert machine.run(machine.command, "--version").startswith("torchcts ")

    assert "PyTorch for xpu" in machine.install(packages[0], TORCHCTS_TORCH_VARIANT="intel")

    machine.run(machine.python, "-m", "pip", "install", "torch==2.1.0")
    assert "outside the range" in machine.install(packages[1])
    assert machine.torch() == "2.1.0"
    machine.install(packages[1], TORCHCTS_UPGRADE_TORCH="1")
    assert machine.torch() == "2.9.0"
    assert str(machine.python) in machine.run(machine.command, "doctor", code=1)

    (module,) = machine.home.glob(".torchctsd/venv/lib/*/site-packages/torch.py")
    module.write_text("raise ImportError('no driver')")
    assert "`import torch` fails" in machine.install(packages[1], code=1)

    machine.install("--uninstall")
    assert not os.path.lexists(machine.command) and not (machine.home / ".torchctsd").exists()


def test_it_leaves_what_is_not_its_own(machine, packages):
    machine.command.parent.mkdir(parents=True)
    machine.command.write_text("TorchCTS")
    assert "another program's" in machine.install(packages[1])
    machine.install("--uninstall")
    assert machine.command.read_text() == "TorchCTS"
    for argument in (packages[1], "--uninstall"):
        machine.install(argument, code=1, TORCHCTS_HOME=str(machine.home))
    assert machine.command.exists()


def test_an_unknown_variant_is_refused_before_any_work(machine, packages):
    assert "allowed: cpu" in machine.install(packages[0], code=1, TORCHCTS_TORCH_VARIANT="tpu")
    assert not machine.home.exists()


def test_its_range_is_that_of_the_contracts():
    text = (ROOT / "deploy/install.sh").read_text()
    oldest, beyond = (re.search(rf"\n{name}=(.*)", text)[1] for name in ("oldest", "beyond"))
    versions = [[*map(int, path.stem.split("."))] for path in ROOT.glob("contracts/pytorch/*.json")]
    assert [*map(int, oldest.split("."))] == min(versions)
    assert [*map(int, beyond.split("."))] == [*max(versions)[:2], max(versions)[2] + 1]
