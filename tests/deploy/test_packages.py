"""The wheel, outside the checkout. It has no executor, so it builds one even for our PyTorch."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import pytest

from tests.support.project import ROOT, TIMEOUT_SECONDS, Project, forward

SIN = forward("sin")


@pytest.fixture(scope="module")
def home(packages, tmp_path_factory):
    """A folder whose name has spaces, with the wheel installed in venv/."""
    folder = tmp_path_factory.mktemp("a user's home")
    subprocess.check_call([sys.executable, "-m", "venv", "--system-site-packages", folder / "venv"])
    pip = [folder / "venv/bin/python", "-m", "pip"]
    subprocess.check_call([*pip, "install", "-q", "--no-index", packages[0]])
    return folder


def user_of(home: Path, folder: Path, cache: Path) -> Project:
    project = Project(folder)
    project.program = home / "venv/bin/torchcts"
    project.environment.update(TORCHCTS_CACHE_DIR=str(cache), CXX=f"ccache {os.environ['CXX']}")
    return project


@pytest.fixture
def user(home, tmp_path):
    """With an empty cache."""
    return user_of(home, tmp_path, tmp_path / "the cache")


@pytest.fixture(scope="module")
def prepared(home):
    """A cache that `prepare` filled, after a build in it was killed halfway."""
    cache = home / "the cache"
    project = user_of(home, home, cache)
    with project.start("prepare", "--dtype", "float32") as first:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not list(cache.glob("executors/*/build-*/*.cc")):
            assert first.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        first.kill()
    done = project.torchcts("prepare", "--dtype", "float32").expect(0)
    assert "building the executor for PyTorch" in done.out
    return cache


def test_the_packages_hold_the_product_and_nothing_else(packages):
    with zipfile.ZipFile(packages[0]) as wheel, tarfile.open(packages[1]) as tarball:
        for names in (wheel.namelist(), tarball.getnames()):
            assert not [name for name in names if re.search("/(tests|evidence)/|libtorch", name)]
            for needed in ("bin/torchctsd", "nlohmann/json.hpp", "executor/entry.cc", "smoke.py"):
                assert any(name.endswith(needed) for name in names), needed
        (metadata,) = [wheel.read(n).decode() for n in wheel.namelist() if n.endswith("METADATA")]
    assert "Name: torchctsd\n" in metadata
    assert re.findall("Requires-Dist: (.*)", metadata) == ["numpy"]


def test_the_programs_load_nothing_of_conda(home):
    for program in home.glob("venv/lib/*/site-packages/torchctsd/bin/*"):
        loaded = subprocess.check_output(["ldd", program], text=True)
        assert "libprotobuf" in loaded
        for absent in ("not found", os.environ["CONDA_PREFIX"], str(ROOT)):
            assert absent not in loaded


def test_the_smoke_template_is_clean(home, prepared, tmp_path):
    project = user_of(home, tmp_path, prepared)
    (tmp_path / "manifest.json").unlink()
    project.torchcts("init", "--template", "smoke").expect(0)
    project.program = home / "venv/bin/python"
    done = project.torchcts("-m", "torchcts", "run", "--device", "cpu").expect(0)
    assert list(done.statuses.values()).count("PASS") > 20
    assert not list(prepared.glob("executors/*/build-*"))


def test_a_restored_cache_needs_no_compiler_and_no_recording(packages, prepared, user):
    with tarfile.open(packages[1]) as tarball:
        tarball.extractall(user.folder, filter="data")
    (user.program,) = user.folder.glob("torchctsd-*/bin/torchcts")
    cache = Path(user.environment["TORCHCTS_CACHE_DIR"])
    shutil.copytree(prepared, cache, copy_function=shutil.copyfile)
    files = {path: path.stat().st_mtime_ns for path in cache.rglob("*.*")}
    user.environment["CXX"] = "/no/compiler"
    user.use_sim("wrong_value:cos")
    done = user.run("--python", sys.executable, SIN, forward("cos")).expect(1)
    assert done.statuses == {SIN: "PASS", forward("cos"): "FAIL"}
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*.*")} == files

    (library,) = cache.glob("executors/*/*.so")
    library.write_bytes(library.read_bytes()[:-1])
    assert "must be compiled" in user.run("--python", sys.executable, SIN).expect(2).err


def test_a_rebuilt_pytorch_is_noticed(home, prepared, tmp_path):
    import torch

    project = user_of(home, tmp_path, prepared)
    project.environment["CXX"] = "/no/compiler"
    # The same files in another place are the same build.
    shutil.copytree(torch.__path__[0], tmp_path / "torch", copy_function=os.symlink)
    library = tmp_path / "torch/lib/libtorch_cpu.so"
    original = library.resolve()
    library.unlink()
    shutil.copyfile(original, library)
    project.environment["LD_LIBRARY_PATH"] = str(original.parent)
    project.run(SIN).expect(0)

    with library.open("ab") as file:
        file.write(b"\0")
    assert "must be compiled" in project.run(SIN).expect(2).err
    library.unlink()


def script(folder: Path, text: str) -> str:
    path = folder / "my compiler"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_a_missing_compiler_is_named_before_any_work(user):
    del user.environment["CXX"]
    user.environment["PATH"] = str(user.folder)
    assert "no C++ compiler on PATH; install GCC" in user.run(SIN).expect(2).err
    assert re.search("wrong +compiler", user.torchcts("doctor").expect(1).out)


def test_an_old_compiler_is_named(user):
    user.environment["CXX"] = script(user.folder, f'exec "{os.environ["CXX"]}" "$@" -std=c++17')
    assert "too old" in user.run(SIN).expect(2).err


def test_a_full_cache_is_named(user):
    # The assembler's output goes where a write finds no room.
    full = f'case "$*" in *" -c "*) exec "{os.environ["CXX"]}" -c -x c++ /dev/null -o full;; esac'
    text = f'ln -sf /dev/full full\n{full}\nexec "{os.environ["CXX"]}" "$@"'
    user.environment["CXX"] = script(user.folder, text.replace("-c -x", "-S -x"))
    error = user.run(SIN).expect(2).err
    assert "No space left" in error and "TORCHCTS_CACHE_DIR" in error
    assert not list(user.folder.glob("the cache/executors/*/build-*"))


def test_a_cache_that_cannot_be_written_is_named(user):
    user.environment["TORCHCTS_CACHE_DIR"] = str(user.folder / "manifest.json/cache")
    assert "set TORCHCTS_CACHE_DIR" in user.run(SIN).expect(2).err
    assert re.search("wrong +cache", user.torchcts("doctor").expect(1).out)


def test_a_broken_import_of_torch_is_named(user):
    (user.folder / "torch").mkdir()
    (user.folder / "torch/__init__.py").write_text("raise ImportError('libdriver.so is missing')")
    for done in (user.run(SIN).expect(2), user.torchcts("doctor").expect(1)):
        assert "`import torch`" in done.out + done.err
        assert "libdriver.so is missing" in done.out + done.err


def test_doctor_notices_torchcts_in_the_same_environment(user):
    user.torchcts("doctor").expect(0)
    peer = user.folder / "torchcts-0.4.1.dist-info"
    peer.mkdir()
    (peer / "METADATA").write_text("Metadata-Version: 2.1\nName: torchcts\nVersion: 0.4.1\n")
    assert "TorchCTS 0.4.1 is installed beside" in user.torchcts("doctor").expect(1).out
