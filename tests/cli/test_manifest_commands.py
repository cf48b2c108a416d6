"""`torchcts init` and `torchcts check-manifest`, as a user meets them."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

REQUIRED = '"manifest_version": 1, "device_name": "cpu"'


@pytest.fixture
def cli(tmp_path):
    program = Path(os.environ["TORCHCTS_BUILD_DIR"]) / "bin" / "torchcts"

    def run(*arguments, stdin=subprocess.DEVNULL, **variables):
        return subprocess.run(
            [program, *arguments],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], **variables},
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.fixture
def terminal():
    """Returns a terminal's descriptor, with these words already typed on it."""
    keyboard, screen = pty.openpty()

    def with_typed(words):
        os.write(keyboard, words)
        return screen

    yield with_typed
    os.close(keyboard)
    os.close(screen)


@pytest.mark.parametrize("name", ["smoke", "minimal", "inference", "training", "complete"])
def test_every_template_passes_the_check(cli, tmp_path, name):
    assert cli("init", "--template", name, "--non-interactive").returncode == 0
    assert f"The {name} template" in (tmp_path / "manifest.py").read_text()
    assert (tmp_path / "results").is_dir()

    check = cli("check-manifest")
    assert (check.returncode, check.stdout) == (0, "manifest.py is valid.\n")


def test_an_unknown_template_is_a_bad_argument(cli, tmp_path):
    done = cli("init", "--template", "trainig")
    assert done.returncode == 2
    assert 'did you mean "training"?' in done.stderr
    assert not list(tmp_path.iterdir())


def test_init_replaces_a_manifest_only_when_told_to_on_a_terminal(cli, tmp_path, terminal):
    manifest = tmp_path / "manifest.py"
    manifest.write_text("mine")

    assert cli("init").returncode == 1
    assert cli("init", stdin=terminal(b"\n")).returncode == 1
    yes = terminal(b"y\n")
    assert cli("init", "--non-interactive", stdin=yes).returncode == 1
    assert cli("init", stdin=yes, TORCHCTS_NON_INTERACTIVE="1").returncode == 1
    assert manifest.read_text() == "mine"

    assert cli("init", stdin=yes).returncode == 0
    assert "The complete template" in manifest.read_text()


def test_check_lists_every_problem(cli, tmp_path):
    (tmp_path / "other.py").write_text(
        f'manifest = {{{REQUIRED}, "capabilities": {{"trainng": True}}, "semantic_level": True}}'
    )
    done = cli("check-manifest", "--manifest", "other.py")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        'error: capabilities.trainng: unknown capability; did you mean "training"?',
        "error: semantic_level: found True; expected an integer from 1 to 8",
        "other.py has 2 errors.",
    ]


def test_warnings_alone_pass(cli, tmp_path):
    (tmp_path / "manifest.json").write_text(
        f'{{{REQUIRED}, "capabilities": {{}}, "custom_test_dirs": ["gone"],'
        ' "skip_ops": ["add", "linalg.cholesy"]}'
    )
    done = cli("check-manifest")
    assert done.returncode == 0
    assert 'no folder "gone"' in done.stdout
    assert 'did you mean "linalg.cholesky"?' in done.stdout
    assert done.stdout.endswith("manifest.json is valid (2 warnings).\n")


def test_check_fails_without_a_manifest(cli):
    for arguments, advice in [((), "torchcts init"), (("--manifest", "gone.py"), "gone.py")]:
        done = cli("check-manifest", *arguments)
        assert done.returncode == 1
        assert advice in done.stderr


def test_a_manifest_can_use_all_of_pytorch(cli, tmp_path):
    (tmp_path / "manifest.py").write_text(f"""
import torch
print("evaluating")
floats = [torch.half, torch.float32]
import torch.nn
manifest = {{
    {REQUIRED},
    "capabilities": {{"rng": isinstance(torch.nn.ReLU(), torch.nn.Module)}},
    "tolerance_overrides": {{("fft", d): (torch.finfo(d).eps, 0) for d in floats}},
}}
""")
    done = cli("check-manifest")
    assert (done.returncode, done.stdout) == (0, "manifest.py is valid.\n")
    assert done.stderr.count("evaluating") == 1


def test_the_environment_names_the_interpreter(cli, tmp_path):
    (tmp_path / "manifest.py").write_text("manifest = {}")
    done = cli("check-manifest", TORCHCTS_PYTHON=str(tmp_path / "no-python"))
    assert done.returncode == 1
    assert "no-python" in done.stderr


def test_an_override_that_no_built_in_case_reads_gets_a_warning(project):
    project.claim(tolerance_overrides={"noncontiguous_mm:float32": [0.1, 0.1]})
    done = project.torchcts("check-manifest").expect(0)
    assert "built-in cases use matmul" in done.out + done.err
