"""Users' own tests and decoders, on a laptop and in a lab."""

from tests.support.project import Project

TESTS = """
import os, pytest, torch
from helper import SHAPE
assert os.environ["TORCHCTS_DEVICE_NAME"] == "cpu"

@pytest.mark.parametrize("layout", ["contiguous", "transpose", "sliced", "broadcast"])
def test_sine(device, compare, input_gen, layout):
    x = input_gen(SHAPE, torch.float32, device, layout=layout)
    assert x.shape == SHAPE and x.is_contiguous() == (layout == "contiguous")
    compare(x.sin(), x.cpu().double().sin(), category="elementwise", dtype=torch.float32)

class TestOutcomes:
    def test_manifest(self, manifest, answer):
        assert manifest["supported_dtypes"][torch.float32] and answer == 42
    def test_wrong(self, compare):
        compare(torch.ones(3), torch.full((3,), 1.01), "matmul", torch.float32)
    def test_narrow(self, compare):
        x = torch.full((3,), 1.003)
        compare(x.bfloat16(), x, "elementwise", torch.float32)
    def test_residual(self, compare):
        compare(torch.full((3,), 1e-6), torch.zeros(3), "linalg", torch.float32)
    def test_raises(self):
        raise NotImplementedError("no such kernel")
    def test_crashes(self):
        os.abort()
    def test_skips(self):
        pytest.skip("not today")
    @pytest.mark.xfail
    def test_known(self):
        assert False

@pytest.mark.parametrize("text", ["a/b#c d"])
def test_text(text):
    torch.set_grad_enabled(False)

@pytest.mark.requires("sparse")
def test_unclaimed(): ...

@pytest.mark.semantic_level(7)
def test_deep(): ...
"""
CONFTEST = "import pytest\n@pytest.fixture\ndef answer():\n    return 42\n"
EXPECTED = {
    **{f"test_sine[{n}]": "PASS" for n in ("contiguous", "transpose", "sliced", "broadcast")},
    "TestOutcomes.test_manifest": "PASS",
    "TestOutcomes.test_wrong": "FAIL",
    "TestOutcomes.test_narrow": "FAIL",
    "TestOutcomes.test_residual": "PASS",
    "TestOutcomes.test_raises": "ERROR",
    "TestOutcomes.test_crashes": "ERROR",
    "TestOutcomes.test_skips": "SKIP",
    "TestOutcomes.test_known": "SKIP",
    "test_text[a%2Fb%23c%20d]": "PASS",
}

# Written from the formats' definitions, and not from the executor's tables.
DECODERS = """
import torch

def halves(packed, low_first):
    pair = [packed & 15, packed >> 4]
    return torch.stack(pair if low_first else pair[::-1], 1).flatten()

def e2m1(packed, scale, zero_point, shape, dtype, device, low_first=True):
    sizes = torch.tensor([0, .5, 1, 1.5, 2, 3, 4, 6], device=device)
    numbers = torch.cat([sizes, -sizes])[halves(packed, low_first).long()]
    return (numbers.view(len(scale), -1) * scale[:, None]).view(shape).to(dtype)

def affine(packed, scale, zero_point, *_):
    return (halves(packed, False) - zero_point) * scale

def e4m3(packed, scale, *_):
    return packed.view(torch.float8_e4m3fn).float() * scale.repeat_interleave(32)

def no_subnormals(packed, scale, *_):
    numbers = packed.view(torch.float8_e5m2).float()
    return numbers.masked_fill(numbers.abs() < 2**-14, 0) * scale

raw = lambda packed, *_: packed.float()
unscaled = lambda packed, *_: packed.view(torch.int8).float()
no_zero = lambda packed, scale, *_: packed * scale
swapped = lambda *args: e2m1(*args, low_first=False)
off = lambda packed, scale, *_: packed.view(torch.int8) * scale.repeat_interleave(32) / 63
"""


def write(project, files):
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)


def add_tests(project):
    files = {"test_ops.py": TESTS, "helper.py": "SHAPE = (3, 4)\n"}
    write(project, {"conftest.py": CONFTEST, **{f"tests/gpu/{k}": v for k, v in files.items()}})
    project.claim(semantic_level=4, custom_test_dirs=["./tests/"])


def add_decoders(project, decoders):
    write(project, {"codec/__init__.py": "", "codec/mine.py": DECODERS})
    project.claim(
        capabilities={"inference": True, "training": True, "custom_quantized_decode": True},
        supported_container_formats=dict.fromkeys(decoders, True),
        custom_container_decoders={k: f"codec.mine:{v}" for k, v in decoders.items()},
    )
    return [f"dtypes/{name}/decoder/any" for name in decoders]


def by_test(records, key):
    prefix = "custom/tests.gpu.test_ops/"
    return {case.split("/")[2]: r[key] for case, r in records.items() if case.startswith(prefix)}


def test_each_test_is_a_case_and_a_crash_is_contained(project):
    add_tests(project)
    done = project.run("--suite", "custom", "-n", "1").expect(1)
    results = done.result["results"]
    assert by_test(results, "status") == EXPECTED
    assert by_test(done.result["skips"], "skip_reason") == {
        "test_unclaimed": "capability_not_declared",
        "test_deep": "semantic_level_gt_requested",
    }
    messages = by_test(results, "error_message")
    assert "tests/gpu/test_ops.py::TestOutcomes::test_wrong" in messages["TestOutcomes.test_wrong"]
    assert "3 of 3 elements are wrong" in messages["TestOutcomes.test_wrong"]
    assert "SIGABRT" in messages["TestOutcomes.test_crashes"]

    project.claim(tolerance_overrides={"matmul:float32": [0.1, 0]})
    as_in_pytest = project.run("tests/gpu/test_ops.py::TestOutcomes::test_wrong").expect(0)
    assert list(as_in_pytest.statuses) == ["custom/tests.gpu.test_ops/TestOutcomes.test_wrong/any"]


def test_what_a_test_changes_in_its_process_reaches_no_case_of_ours(project):
    write(project, {"tests/test_mode.py": "import torch\ntorch.set_grad_enabled(False)\n"})
    write(project, {"tests/test_any.py": "def test_any(): ...\n"})
    project.claim(custom_test_dirs=["tests"], capabilities={"inference": True, "training": True})
    cases = ["custom/tests.test_any/test_any/any", "opinfo/sin/backward/float32"]
    assert project.run(*cases, "-n", "1").expect(0).statuses == dict.fromkeys(cases, "PASS")


def test_a_malformed_test_is_named_with_its_file(project):
    marked = "import pytest\n@pytest.mark.{}\ndef test_it(): ...\n"
    files = {
        "tests/test_syntax.py": "def test_it(:\n",
        "tests/test_deadly.py": "import os\nos.abort()\n",
        "tests/test_level.py": marked.format("semantic_level(9)"),
        "tests/test_fixture.py": "def test_it(devise): ...\n",
        "tests/inner/conftest.py": "import nowhere\n",
        "tests/inner/test_below.py": "def test_it(): ...\n",
    }
    write(project, files)
    project.claim(semantic_level=4, custom_test_dirs=["tests"])
    results = project.run("--suite", "custom").expect(1).result["results"]
    words = {
        "test_syntax/collect": ["tests/test_syntax.py", "SyntaxError"],
        "test_deadly/collect": ["SIGABRT"],
        "test_level/test_it": ["tests/test_level.py::test_it", "from 1 to 8"],
        "test_fixture/test_it": ["tests/test_fixture.py::test_it", "'devise' not found"],
        "inner.test_below/collect": ["conftest.py", "nowhere"],
    }
    assert results.keys() == {f"custom/tests.{name}/any" for name in words}
    for name, expected in words.items():
        assert all(w in results[f"custom/tests.{name}/any"]["error_message"] for w in expected)

    write(project, {"tests/test_level.py": marked.format("requires('sparce')")})
    refused = project.run("--suite", "custom").expect(4).err
    assert "custom/tests.test_level/test_it/any" in refused
    assert "sparse" in refused


def test_decoders_must_dequantize(project):
    right = {"mxfp4": "e2m1", "nvfp4": "e2m1", "int4_asymmetric": "affine", "mxfp8_e4m3": "e4m3"}
    wrong = {
        "uint8": ("raw", "returns the raw codes"),
        "int8_symmetric": ("unscaled", "without the scale"),
        "int8_asymmetric": ("no_zero", "ignores the zero point"),
        "fp4_e2m1": ("swapped", "The first element is in the low four bits"),
        "mxint8": ("off", "elements are wrong"),
        "fp8_e5m2": ("no_subnormals", "elements are wrong"),
        "nf4": ("absent", "custom_container_decoders.nf4, 'codec.mine:absent', cannot be loaded"),
    }
    cases = add_decoders(project, right | {name: how for name, (how, _) in wrong.items()})
    results = project.run(*cases).expect(1).result["results"]
    assert [case for case in cases if results[case]["status"] == "PASS"] == cases[: len(right)]
    for name, (_, words) in wrong.items():
        assert words in results[f"dtypes/{name}/decoder/any"]["error_message"]


def test_in_a_lab_they_travel_to_workers_that_allow_them(project, lab):
    add_tests(project)
    (decoder,) = add_decoders(project, {"nvfp4": "e2m1"})
    # The workers start elsewhere, so that they can have only what travels.
    lab.project = Project(lab.folder)
    lab.daemon()
    lab.worker("cpu", "", "--name", "closed")
    lab.wait_for_workers("IDLE")
    lab.project = project
    assert "--allow-job-code" in lab.run("custom", "--worker-wait", "1").expect(2).err

    lab.project = Project(lab.folder)
    lab.worker("cpu", "", "--name", "open", "--allow-job-code")
    lab.project = project
    results = lab.run("custom", decoder).expect(1).result["results"]
    assert by_test(results, "status") == EXPECTED
    assert results[decoder]["status"] == "PASS"
    assert {record["worker"] for record in results.values()} == {"open"}


def test_files_too_large_to_travel_are_refused_at_once(project):
    add_tests(project)
    (project.folder / "tests/weights.bin").write_bytes(bytes(3 << 20))
    refused = project.run("--server", f"unix:{project.folder}/none.sock").expect(4).err
    assert "weights.bin" in refused
    assert "2 MiB" in refused
