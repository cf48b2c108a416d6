"""Memory limits and memory modes, on sim."""

import pytest

from tests.support.backends import use_backend, use_native_sim
from tests.support.project import forward

SIN = forward("sin")
# Its tensors have 64 MB; those of the other, up to 4 MB.
LARGE, LONG = "stress/abs/large/float32", "stress/abs/long_axis/float32"


@pytest.mark.parametrize(
    ("flags", "keys", "detail"),
    [
        ("--max-tensor-size 63", {}, "64 MB for one tensor, and the limit is 63 MB (--max-tensor"),
        ("--max-device-memory 100", {}, "128 MB on the device, and the limit is 100 MB (--max-dev"),
        ("", {"hardware": {"device_memory_gb": [0.1]}}, "102.4 MB (hardware.device_memory_gb)"),
        ("", {"resource_limits": {"max_system_memory_mb": 200}}, "256 MB on the host"),
        (
            "",
            {"hardware": {"memory_model": "unified", "system_memory_gb": 0.3}},
            "384 MB of the memory that the host and the device share",
        ),
    ],
)
def test_a_case_that_cannot_fit_is_recorded_and_never_attempted(project, flags, keys, detail):
    native = use_native_sim(project, "abort:abs", **keys)
    done = project.run(LARGE, SIN, *native, *flags.split()).expect(0)
    assert done.statuses == {SIN: "PASS"}
    record = done.result["skips"][LARGE]
    assert (record["skip_reason"], record["disposition"]) == ("resource_limit", "skip_marked")
    assert detail in record["detail"]


def test_a_case_that_fits_is_attempted(project):
    native = use_native_sim(project, "raise:abs", resource_limits={"max_device_memory_mb": 1})
    done = project.run(LARGE, *native, "--max-device-memory", 129).expect(1)
    assert done.statuses == {LARGE: "ERROR"}
    assert "--max-device-memory 129" in done.result["results"][LARGE]["failures"][0]["rerun"]


@pytest.mark.parametrize(
    ("limit", "detail"),
    [
        ("max_tensor_size_mb", "for one tensor"),
        ("max_device_memory_mb", "on the device"),
        ("max_system_memory_mb", "on the host"),
    ],
)
def test_a_trial_that_cannot_fit_never_reaches_the_device(project, limit, detail):
    native = use_native_sim(project, "abort:abs", resource_limits={limit: 4})
    done = project.run(f"{LONG}#s0/self.0=1048577", *native).expect(5)
    record = done.result["results"][LONG]
    assert (record["status"], record["skip_reason"]) == ("SKIP", "resource_limit")
    assert f"MB {detail}, and the limit is 4 MB" in record["skip_detail"]


SMALL_CARD = """
import types
card = types.SimpleNamespace(name="small", total_memory=2**20)
torch.sim.get_device_properties = lambda index: card
"""


def test_auto_is_the_size_that_the_device_tells(project, lab):
    use_backend(project, SMALL_CARD)
    lab.daemon()
    # It hears of the device's size only after it has begun the run.
    lab.worker("sim", "", "--allow-job-code")
    result = lab.run(LARGE, LONG).expect(0).result
    assert "the limit is 1 MB (the device's memory)" in result["skips"][LARGE]["detail"]
    left_out = {left["reason"]: left for left in result["results"][LONG]["left_out"]}
    assert "on the device, and the limit is 1 MB" in left_out["resource_limit"]["detail"]


# `sin` notes how much the allocator holds, each time that it is called.
GAUGE = """
def sin(x):
    with open("reserved", "a") as file:
        print(torch.sim.memory_reserved(), file=file)
    return x.cpu().sin().to(x.device)
library = torch.library.Library("aten", "IMPL")
library.impl("sin", sin, "PrivateUse1")
"""


@pytest.mark.parametrize(
    ("flags", "percent", "emptied"),
    [
        ("--memory-mode conservative", 100, True),
        ("", 100, False),
        ("", 1, True),
        ("--memory-mode performance", 1, False),
    ],
)
def test_the_mode_says_when_the_cache_is_emptied(project, flags, percent, emptied):
    limits = {"max_device_memory_mb": 200, "cleanup_threshold_pct": percent}
    use_backend(project, GAUGE, resource_limits=limits)
    project.run(LONG, SIN, *flags.split()).expect(0)
    after_the_long_case = int((project.folder / "reserved").read_text().split()[0])
    assert (after_the_long_case < 2**20) == emptied


def test_a_backend_that_cannot_empty_its_cache_is_asked_once_and_in_silence(project):
    source = """
def empty_cache():
    import warnings
    warnings.warn("a stub")
    with open("asked", "a") as file:
        file.write("x")
    raise NotImplementedError
torch.sim.empty_cache = empty_cache
torchcts_sim.set_faults("wrong_value:sin")
"""
    use_backend(project, source)
    done = project.run(forward("cos"), SIN, "--memory-mode", "conservative").expect(1)
    assert done.statuses == {forward("cos"): "PASS", SIN: "FAIL"}
    assert done.result["results"][SIN]["failures"][0]["output_tail"] is None
    assert "stub" not in done.out + done.err
    assert (project.folder / "asked").read_text() == "x"


def test_a_crash_while_the_cache_is_emptied_is_an_error(project):
    use_backend(project, "torch.sim.empty_cache = os.abort")
    record = project.run(SIN, "--memory-mode", "conservative").expect(1).result["results"][SIN]
    assert record["error_type"] == "ProcessCrash"
    assert record["failures"][0]["call"] == "empty_cache()"
    assert "--memory-mode conservative" in record["failures"][0]["rerun"]
