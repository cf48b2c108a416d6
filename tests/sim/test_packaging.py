"""sim installs as a wheel, and its library needs no Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import torchcts_sim


def test_wheel_builds_installs_and_runs(tmp_path):
    source, wheels, site = tmp_path / "source", tmp_path / "wheels", tmp_path / "site"
    shutil.copytree(Path(__file__).parent, source, ignore=shutil.ignore_patterns("build"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-index", "--no-deps"]
    subprocess.check_call([*pip, "wheel", *offline, "--no-build-isolation", "-w", wheels, source])
    (wheel,) = wheels.glob("torchcts_sim-*.whl")
    subprocess.check_call([*pip, "install", *offline, "--target", site, wheel])

    program = "import torch, torchcts_sim; print(torch.zeros(2, device='sim').sin().tolist())"
    environment = {**os.environ, "PYTHONPATH": site, "TORCHCTS_SIM_FAULTS": "wrong_value:sin"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == "[0.0, 2.0]\n"


def test_library_loads_without_pytorchs_python_half():
    library = Path(torchcts_sim.__file__).with_name("libtorchcts_sim.so")
    program = f"import ctypes; ctypes.CDLL({str(library)!r}); print(open('/proc/self/maps').read())"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "libtorch_cpu" in loaded
    assert "libtorch_python" not in loaded
