"""doctor, init --detect and completions."""

import re
import runpy
import subprocess

import pytest
import torch

from tests.support.project import forward


def marks(done):
    return dict(line.split()[1::-1] for line in done.out.splitlines() if line[0] != " ")


def test_doctor_shows_each_part(project):
    project.use_sim()
    done = project.torchcts("doctor").expect(0)
    parts = ["interpreter", "PyTorch", "compiler", "backend", "devices", "contract", "cache"]
    assert {marks(done)[part] for part in [*parts, "server"]} == {"ok"}
    assert "sim (2)" in done.out


@pytest.mark.parametrize(
    ("claims", "flags", "part", "words"),
    [
        ({}, ["--python", "gone/python"], "interpreter", "--python"),
        ({"backend_import": "absent"}, [], "backend", "No module named 'absent'"),
        ({"backend_import": "crashes"}, [], "backend", "SIGABRT"),
        ({"device_name": "npu"}, [], "devices", "cannot use npu"),
        ({"semantic_level": 99}, [], "manifest", "check-manifest"),
        ({}, ["--server", "unix:nobody"], "server", "Start `torchctsd`"),
    ],
)
def test_doctor_names_what_is_wrong(project, claims, flags, part, words):
    (project.folder / "crashes.py").write_text("import os; os.abort()")
    project.claim(**claims)
    done = project.torchcts("doctor", *flags).expect(1)
    assert [name for name, mark in marks(done).items() if mark == "wrong"] == [part]
    assert words in done.out


def test_doctor_notices_another_torchcts_on_the_path(project):
    (project.folder / "torchcts").write_text("#!/bin/sh\n")
    (project.folder / "torchcts").chmod(0o755)
    project.environment["PATH"] = f"{project.folder}:{project.environment['PATH']}"
    assert marks(project.torchcts("doctor").expect(0))["name"] == "warning"


def test_detect_claims_what_works_and_outlives_a_crash(project):
    project.environment["TORCHCTS_SIM_FAULTS"] = "segfault:_foreach_add,missing:uniform_"
    flags = ["--detect", "--backend-import", "torchcts_sim", "--template", "minimal"]
    table = project.torchcts("init", *flags).expect(0).out
    assert re.search("foreach +failed .*SIGSEGV", table)
    tried = re.findall(r"^ +capability +(\w+)", table, flags=re.MULTILINE)
    assert tried.count("sparse") == tried.count("fp8") == 1
    manifest = runpy.run_path(project.folder / "manifest.py")["manifest"]
    assert (manifest["device_name"], manifest["device_count"]) == ("sim", 2)
    assert manifest["supported_dtypes"][torch.bfloat16]
    claims = manifest["capabilities"]
    assert all(claims[name] for name in ("training", "multi_device", "ieee754", "streams"))
    assert not any(claims[name] for name in ("foreach", "rng", "sparse", "guard_alloc"))
    project.run(forward("sin")).expect(0)


def test_detect_writes_nothing_where_nothing_works(project):
    assert "--backend-import" in project.torchcts("init", "--detect").expect(1).err
    project.environment["TORCHCTS_SIM_FAULTS"] = "wrong_value:mul"
    done = project.torchcts("init", "--detect", "--backend-import", "torchcts_sim").expect(1)
    assert "no dtype works" in done.err
    assert not (project.folder / "manifest.py").exists()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("do", "doctor"),
        ("contracts d", "diff"),
        ("run -k sin --level-", "--level-exact --level-range"),
        ("run --dtype bf", "bfloat16"),
        ("path-shapes list --family li", "linear_algebra"),
    ],
)
def test_bash_completes(project, typed, offered):
    script = project.torchcts("completions", "bash").expect(0).out
    ask = f"COMP_WORDS=(torchcts {typed}); COMP_CWORD={len(typed.split())}; _torchcts"
    answer = subprocess.check_output(["bash", "-c", f'{script}{ask}; echo "${{COMPREPLY[*]}}"'])
    assert answer.decode().strip() == offered
