"""Each capability and each suite has a case that a wrong backend fails."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.complete import SIM_COMPILER, complete_project, template_capabilities
from tests.support.project import BUILD_DIR

# A case, and the fault in sim that fails it.
FAULTS = {
    "opinfo/sin/forward/float32": "wrong_value:sin",
    "opinfo/sin/has_nan/float32": "nan_dropped:sin",
    "generated/_foreach_sin.default/foreach/float32": "wrong_value:_foreach_sin",
    "custom/mine.test_sine/test_sine/any": "wrong_value:sin",
    "autograd/cos/second/float32": "wrong_value:sin",
    "autograd/cos/forward_mode/float32": "wrong_value:sin",
    "autograd/cos/gradcheck/float64": "wrong_value:sin",
    "strides/nn.functional.conv2d/channels_last/float32": "channels_last:convolution_overrideable",
    "operators/tensor/named/float32": "wrong_value:mm",
    "operators/nn.functional.linear/jagged/float32": "wrong_value:mm",
    "adversarial/mm/scale_mismatch/float32": "wrong_value:mm",
    "workloads/transformer/training/float32": "wrong_value:mm",
    "models/resnet_inference.addmm.default/recorded/float32": "wrong_value:addmm",
    "compiler/matmul/static/float32": "wrong_value:mm",
    "training/nn.Linear/train/float32": "wrong_value:mm",
    "training/checkpoint/gradients/float32": "wrong_value:mm",
    "training/checkpoint/dropout/float32": "runtime:rng_state_ignored",
    "training/module/hooks/float32": "wrong_value:mm",
    "training/Adam/fused_step/float32": "wrong_value:_fused_adam_",
    "training/autocast/casts/bfloat16": "runtime:autocast_ignored",
    "training/dataloader/pinned/any": "runtime:never_pinned",
    "device_api/pin_memory/transfer/any": "runtime:never_pinned",
    "device_api/module/availability/any": "runtime:no_devices",
    "device_api/stream/race/any": "runtime:stream_sync_early",
    "device_api/event/race/any#wait_event": "runtime:wait_ignored",
    "device_api/event/race/any#synchronize": "runtime:event_sync_early",
    "rng/uniform_.default/generator/float32": "ignores_generator:uniform_",
    "rng/uniform_.default/distribution/float32": "random_biased:uniform_",
    "rng/module/state/any": "runtime:rng_state_ignored",
    "serialization/views/round_trip/float32": "missing:set_",
    "errors/tensor/mixed_devices/any": "runtime:devices_mix",
    "multi_device/tensor/mixed_devices/any": "runtime:devices_mix",
    "dtypes/float8_e4m3fn/fp8/float32": "input_strides:clone",
    "dtypes/nf4/container/any": "input_offset:clone",
    "dtypes/uint8/decoder/any": "wrong_value:mul",
    "memory/index_add/deterministic/float32": "runtime:unsteady_sums",
    "memory/allocator/guarded/float32": "runtime:blocks_overlap",
    "memory/allocator/out_of_memory/any": "runtime:oom_poisons",
    "memory/counters/leaks/any": "runtime:leak",
    "multi_device/tensor/placement/any": "runtime:set_device_ignored",
    "stress/allocator/churn/any": "resize_loses_data:resize_",
}
# Sim has only jagged ones of these, so the executor's own tests give their judge wrong answers.
NOT_ON_SIM = {"sparse", "nested", "native_quantization"}

SINE = """
import torch
def test_sine(device, compare, input_gen):
    x = input_gen((3, 4), torch.float32, device)
    compare(x.sin(), x.cpu().sin(), category="elementwise", dtype=torch.float32)
"""
DECODER = "def decode(packed, scale, *_):\n    return packed.float() * scale\n"
CLAIMS = """
manifest["capabilities"].update(custom_quantized_decode=True, nested=True)
manifest.update(custom_test_dirs=["mine"], custom_container_decoders={"uint8": "codec:decode"})
"""


def run_on_sim(folder, fault, cases):
    (folder / "mine").mkdir(parents=True)
    (folder / "mine/test_sine.py").write_text(SINE)
    (folder / "codec.py").write_text(DECODER)
    project = complete_project(folder, "sim", CLAIMS)
    project.environment["TORCHCTS_SIM_FAULTS"] = fault
    return project.run(*SIM_COMPILER, *cases)


def test_each_claim_and_suite_has_a_case_that_a_fault_fails(project):
    right = run_on_sim(project.folder / "right", "", FAULTS).expect(0).result["results"]
    assert {case: r["status"] for case, r in right.items()} == {
        case.partition("#")[0]: "PASS" for case in FAULTS
    }
    claims = {name for r in right.values() for name in (r["capability"] or "inference").split(",")}
    assert claims | NOT_ON_SIM == template_capabilities()
    assert len(template_capabilities()) == 31
    listed = project.run("--suite", "?").expect(4).err.partition("allowed:")[2]
    assert {r["suite"] for r in right.values()} == set(re.findall(r"\w+", listed))

    def survivors(fault):
        cases = [case for case in FAULTS if FAULTS[case] == fault]
        statuses = run_on_sim(project.folder / fault.replace(":", "-"), fault, cases).statuses
        return [c for c in cases if statuses[c.partition("#")[0]] not in ("FAIL", "ERROR")]

    with ThreadPoolExecutor(2) as pool:
        assert [c for cases in pool.map(survivors, set(FAULTS.values())) for c in cases] == []


@pytest.mark.parametrize("capability", sorted(NOT_ON_SIM))
def test_what_sim_cannot_host_is_judged_on_wrong_answers(tmp_path, capability):
    report = tmp_path / "report.json"
    flags = [f"--gtest_filter=WrongAnswer.*/{capability}", f"--gtest_output=json:{report}"]
    subprocess.run([BUILD_DIR / "test-bin/executor_test", *flags], check=True)
    assert json.loads(report.read_text())["tests"] == 1


@pytest.mark.parametrize(
    ("case", "operator"),
    [
        ("workloads/transformer/inference/float32", "gelu"),
        ("workloads/vision/training/float32", "silu_backward"),
    ],
)
def test_a_workloads_failure_names_the_first_operator_that_diverged(project, case, operator):
    project.use_sim(f"wrong_value:{operator}")
    project.claim(capabilities={"inference": True, "training": True})
    done = project.run(case).expect(1)
    assert done.result["results"][case]["dispatcher_name"] == f"aten::{operator}"
    assert f"The first operator that diverged is aten::{operator}" in done.out


def test_the_compile_backend_is_the_one_under_test(project):
    (project.folder / "mine.py").write_text(
        "import torch._dynamo\n"
        "@torch._dynamo.register_backend\n"
        "def doubling(graph, inputs):\n"
        "    return lambda *args: [2 * result for result in graph(*args)]\n"
    )
    project.claim(backend_import="mine", capabilities={"inference": True, "compile": True})
    case = "compiler/pointwise/static/float32"
    done = project.run(case, "--compile-backend", "doubling").expect(1)
    assert done.statuses == {case: "FAIL"}
    assert "--compile-backend doubling" in done.out

    project.environment["TORCHDYNAMO_DISABLE"] = "1"
    assert "ran in eager mode" in project.run(case, "--compile-backend", "eager").expect(1).out


def test_a_backend_with_no_python_module_skips_only_what_needs_python(project):
    project.use_sim()
    project.claim(backend_import=None, capabilities={"inference": True, "streams": True})
    library = BUILD_DIR / "sim/torchcts_sim/libtorchcts_sim.so"
    cases = ["memory/counters/peak/any", "device_api/stream/race/any"]
    results = project.run("--backend-library", library, *cases).expect(0).result["results"]
    assert [results[case]["status"] for case in cases] == ["SKIP", "PASS"]
    assert results[cases[0]]["skip_reason"] == "no_device_module"


def test_the_manifest_holds_back_formats_and_the_out_of_memory_case(project):
    project.claim(
        capabilities={"inference": True, "quantized_container_plumbing": True},
        supported_container_formats={"nf4": True, "af4": False},
        hardware={"oom_recoverable": False},
    )
    held = {
        "dtypes/af4/container/any": "container_format_not_supported",
        "memory/allocator/out_of_memory/any": "oom_not_recoverable",
    }
    result = project.run("dtypes/nf4/container/any", *held).expect(0).result
    assert {case: skip["skip_reason"] for case, skip in result["skips"].items()} == held
