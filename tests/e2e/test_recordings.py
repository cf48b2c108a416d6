"""Recording a script, replaying its calls, and the verdict on its model."""

import json
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support.processes import wait_until
from tests.support.project import ROOT, Project
from tests.support.reproducers import SIM_LIBRARY, play

PACKAGED = sorted(path.stem for path in (ROOT / "contracts/recordings").iterdir())
SECRET = 0.123456
MODEL = f"""
import sys, threading, torch
from torch import nn
from torch.nn import functional
torch.manual_seed(0)
embed, norm, linear = nn.Embedding(50, 32), nn.LayerNorm(32), nn.Linear(32, 96)
linear.weight.data.numpy()[5, 7] = linear.bias.data.numpy()[3] = {SECRET}
tokens = torch.tensor([[(7 * i) % 50 for i in range(20)]])
mask = torch.ones(20, 20, dtype=torch.bool).tril()

def forward():
    heads = linear(norm(embed(tokens))).view(1, 20, 3, 2, 16).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(*heads, attn_mask=mask)
    return functional.dropout(functional.gelu(mixed).tanh(), 0.25)

for _ in range(int(sys.argv[1])):
    loss = forward().sum()
    loss.backward()
with torch.inference_mode():
    forward()
helper = threading.Thread(target=lambda: torch.arange(6).char().repeat(99).cumsum(0))
helper.start()
helper.join()
print(repr(loss.item()), embed.weight.grad.sum().item())
"""


def record(project, source, *arguments, name="model"):
    (project.folder / "script.py").write_text(textwrap.dedent(source))
    return project.torchcts("record", "-o", name, "--", sys.executable, "script.py", *arguments)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def entries_of(lines, op):
    return [line for line in lines if line.get("op") == f"aten::{op}"]


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def verdict_of(run):
    (model,) = run.result["metadata"]["models"]
    return model


def states_of(model, *wanted):
    return {op["operator"]: op["state"] for op in model["operators"] if op["state"] in wanted}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    return project, record(project, MODEL, "3").expect(0)


@pytest.fixture
def lines(recorded, project):
    """Those of model.recording, which is in the project's folder."""
    project.claim(supported_dtypes={"torch.float32": True, "torch.int8": True})
    lines = lines_of(recorded[0].folder / "model.recording")
    write(project.folder / "model.recording", lines)
    return lines


def test_the_script_computes_what_it_does_unrecorded(recorded):
    project, finished = recorded
    alone = subprocess.run(
        [sys.executable, "script.py", "3"], cwd=project.folder, capture_output=True, text=True
    )
    assert finished.out == alone.stdout != ""
    assert "torchcts run --recording model.recording" in finished.err


def test_calls_are_counted_with_their_layouts_forward_and_backward(lines):
    assert lines[0] | {"pytorch_version": ""} == {
        "format": "torchcts_recording",
        "format_version": 1,
        "pytorch_version": "",
        "dtype": "float32",
        "exit_code": 0,
    }
    counts = {
        op: [(entry["count"], entry.get("backward", False)) for entry in entries_of(lines, op)]
        for op in ("gelu", "gelu_backward", "native_layer_norm", "native_dropout", "cumsum")
    }
    assert counts == {
        "gelu": [(4, False)],
        "gelu_backward": [(3, True)],
        "native_layer_norm": [(4, False), (3, True)],
        "native_dropout": [(4, False)],
        "cumsum": [(1, False)],
    }
    forward, backward = entries_of(lines, "scaled_dot_product_attention")
    assert (forward["count"], backward["count"]) == (4, 3)
    assert backward["gradients"] == ["query", "key", "value"]
    key = forward["tensors"][forward["args"]["key"]["tensor"]]
    assert (key["sizes"], key["strides"][1:], key["offset"]) == ([1, 2, 20, 16], [16, 96, 1], 32)
    operators = " ".join(line.get("op", "") for line in lines)
    for absent in ("for_cpu", "bernoulli", "uniform_", "layer_norm_backward", "linear", "detach"):
        assert absent not in operators


def test_indices_and_masks_are_kept_and_weights_are_not(lines):
    (embedding,) = entries_of(lines, "embedding")
    weight, indices = embedding["tensors"]
    assert indices["values"] == [(7 * i) % 50 for i in range(20)]
    assert weight.keys() == {"dtype", "sizes", "stats"}
    mask = entries_of(lines, "scaled_dot_product_attention")[0]["tensors"][3]
    assert mask["runs"][:4] == [[1, 1], [0, 19], [1, 2], [0, 18]]
    assert entries_of(lines, "cumsum")[0]["tensors"][0]["stats"]["high"] == 5
    assert str(SECRET)[:6] not in json.dumps(lines)


def test_a_checkpoints_small_weights_are_not_kept(project):
    source = f"""
        import torch
        from torch import nn
        model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.PReLU()).eval()
        saved = {{name: value.clone() for name, value in model.state_dict().items()}}
        for value in saved.values():
            value.numpy().flat[0] = {SECRET}
        model.load_state_dict(saved)
        with torch.no_grad(), torch.autocast("cpu"):
            model(torch.randn(5, 4))
        model[0].bias.data.mul_(2)
        torch.linalg.cholesky(torch.tensor([[2, 0.5], [0.5, 2]]))
        torch.bucketize(torch.tensor([3.0, 1.0]), torch.tensor([0.5, 1.5, 2.5]))
    """
    record(project, source).expect(0)
    lines = lines_of(project.folder / "model.recording")
    tensors = [tensor for line in lines for tensor in line.get("tensors", [])]
    assert [t["values"] for t in tensors if any(x % 1 for x in t.get("values", []))] == [
        [2, 0.5, 0.5, 2],
        [0.5, 1.5, 2.5],
    ]
    assert str(SECRET)[:6] not in json.dumps(lines)
    assert entries_of(lines, "bucketize.Tensor")[0]["tensors"][0]["values"] == [3, 1]
    project.claim(supported_dtypes={f"torch.{d}": True for d in ("float32", "bfloat16", "int64")})
    assert verdict_of(project.run("--recording", "model").expect(0))["verdict"] == "will_run"


def test_kernels_and_tracers_work_as_they_do_unrecorded(project):
    source = """
        import torch
        from torch import nn
        torch.manual_seed(0)
        print(torch.linalg.pinv(torch.randn(3, 3, dtype=torch.complex64)))
        x, layer = torch.randn(2, 3, 4), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        for context in (torch.inference_mode, torch.no_grad):
            with context(), torch.autocast("cpu"):
                print(torch.einsum("bik,bjk->bij", x, x), layer.eval()(x), torch.pinverse(x))
        torch._foreach_add_([x], 1)
        print(x._version, torch.export.export(nn.Linear(4, 7), (x,)).graph)
        print(torch.func.hessian(lambda y: y.sin().prod())(x[0, 0]))
        print(torch.func.grad(lambda y: torch.rms_norm(y, [4]).sum())(x[0, 0]))
    """
    finished = record(project, source).expect(0)
    alone = subprocess.run(
        [sys.executable, "script.py"], cwd=project.folder, capture_output=True, text=True
    )
    assert finished.out == alone.stdout
    lines = lines_of(project.folder / "model.recording")
    assert not [line for line in lines if "why" in line]
    assert entries_of(lines, "bmm")[0]["tensors"][0]["dtype"] == "bfloat16"


def test_earlier_threads_and_differentiable_backward_passes_are_recorded(project):
    source = """
        import importlib, threading
        loader = threading.Thread(target=importlib.import_module, args=["torch"])
        loader.start()
        loader.join()
        import torch
        x = torch.randn(3, 8, requires_grad=True)
        torch.autograd.grad(torch.nn.LayerNorm(8)(x).tanh().sum(), x, create_graph=True)
    """
    record(project, source).expect(0)
    lines = lines_of(project.folder / "model.recording")
    assert ["gradients" in entry for entry in entries_of(lines, "native_layer_norm")] == [
        False,
        True,
    ]
    assert not entries_of(lines, "native_layer_norm_backward")
    assert entries_of(lines, "tanh_backward")[0]["backward"]


@pytest.mark.parametrize(("legal", "dtype"), [(None, "float64"), ("all", "bfloat16")])
def test_a_right_device_replays_it_clean(project, lines, legal, dtype):
    if legal:
        project.use_sim()
        project.environment["TORCHCTS_SIM_LEGAL"] = legal
    project.claim(capabilities={"inference": True, "training": True, "ieee754": True})
    flags = ["--dtype", "float32", "--dtype", dtype, "--level", "8"]
    run = project.run("--recording", "model", *flags).expect(0)
    assert f"model in {dtype} will run\n" in run.out
    for model in run.result["metadata"]["models"]:
        assert model["verdict"] == "will_run"
        assert sum(op["calls"] for op in model["operators"]) == model["calls"]
        assert model["calls"] == sum(line.get("count", 0) for line in lines)
    checks = {case.split("/")[2] for case, status in run.statuses.items() if status == "PASS"}
    assert checks >= {"recorded", "recorded_backward", "layouts", "specials", "varied_gradients"}
    assert {case.split("/")[0] for case in run.statuses} == {"models"}


def test_the_report_names_what_is_wrong_missing_and_falling_back(project, lines, page):
    project.use_sim("wrong_value:index_select,missing:native_layer_norm_backward,fallback:gelu")
    run = project.run("--recording", "model.recording").expect(1)
    model = verdict_of(run)
    assert model["verdict"] == "will_not_run"
    ranked = [(op["operator"], op["state"], op["calls"]) for op in model["operators"]]
    assert ranked[:3] == [
        ("aten::gelu", "fallback", 4),
        ("aten::index_select", "wrong", 4),
        ("aten::native_layer_norm_backward", "missing", 3),
    ]
    assert {state for _, state, _ in ranked[3:]} == {"native"}
    assert model["operators"][1]["holds_up"] == ["aten::embedding"]
    sentence = "will not run: 1 operator wrong, 1 operator missing, 1 operator on the CPU fallback"
    assert sentence in run.out
    report = project.artifact("*_report.md").read_text()
    assert sentence in report
    assert "| 1 | `aten::gelu` | fallback | 4 |" in report
    assert project.torchcts("report").expect(0).out.startswith(report)

    project.torchcts("report", "--html").expect(0)
    page.open(project.artifact("*_report.html"))
    assert page.texts("#models td button")[:3] == [name for name, _, _ in ranked[:3]]

    case = model["operators"][1]["case"]
    script = project.torchcts("repro", case).expect(0).out
    assert play(project.folder, [("wrong_value:index_select", script), ("", script)])[0] == [1, 0]
    rerun = run.result["results"][case]["failures"][0]["rerun"]
    assert "--recording model.recording" in rerun

    project.use_sim()
    again = project.run("--last-failed").expect(0)
    assert case in again.statuses
    assert verdict_of(again)["verdict"] == "unknown"


def test_a_missing_forward_kernel_is_not_charged_to_its_backward(project, lines):
    project.claim(device_name="sim")
    project.environment["TORCHCTS_SIM_FAULTS"] = "missing:native_layer_norm,input_offset:tanh"
    model = verdict_of(project.run("--recording", "model", "--level", "5", *SIM_LIBRARY).expect(1))
    # The model gives tanh no offset, so only a variation fails.
    assert states_of(model, "wrong", "missing") == {"aten::native_layer_norm": "missing"}


def test_what_is_not_tested_is_no_yes(project, lines):
    project.claim(supported_dtypes={"torch.float32": True}, skip_ops=["tanh"])
    model = verdict_of(project.run("--recording", "model").expect(0))
    assert model["verdict"] == "unknown"
    assert {"aten::tanh", "aten::cumsum"} <= states_of(model, "untested").keys()


def test_another_versions_calls_replay_where_they_fit(project, lines):
    entries_of(lines, "gelu")[0]["args"]["new_option"] = 1
    entries_of(lines, "tanh")[0]["op"] = "aten::tanh.later"
    lines[0]["pytorch_version"] = "9.0.0"
    text = "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines))
    (project.folder / "later one.recording").write_bytes(text.encode())
    run = project.run("--recording", "later one").expect(0)
    assert states_of(verdict_of(run), "untested").keys() == {"aten::gelu", "aten::tanh.later"}
    skip = run.result["skips"]["models/later_one.gelu.default/unreplayed/float32"]
    assert skip["skip_reason"] == "unavailable_in_pytorch_runtime"
    assert "new_option (recorded with PyTorch 9.0.0)" in skip["detail"]
    assert "new_option" in run.out


def test_bad_entries_are_refused_by_line_and_nothing_runs(project, lines):
    target = project.folder / "made"
    args = {"filename": str(target), "shared": True, "size": 4}
    lines[1] = {"op": "aten::from_file", "count": 1, "args": args, "tensors": []}
    lines[2] = entries_of(lines, "gelu")[0]
    lines[2]["tensors"][0] = {"dtype": "float32", "sizes": [1 << 20, 1 << 20]}
    write(project.folder / "bad.recording", lines[:-1])
    error = project.run("--recording", "bad").expect(4).err
    assert "line 2 (aten::from_file): the operator has effects outside its tensors" in error
    assert "line 3 (aten::gelu): its tensors pass the limit" in error
    assert "cut off" in error
    assert not target.exists()
    assert not list(project.results_dir.glob("*"))
    assert "decoder_inference" in project.run("--recording", "absent").expect(4).err
    assert "float16" in project.run("--recording", "model", "--dtype", "int8").expect(4).err


@pytest.mark.parametrize(
    ("ending", "code"), [("raise SystemExit(7)", 7), ("os.kill(os.getpid(), 9)", 137)]
)
def test_a_script_that_fails_leaves_its_calls_and_its_exit_code(project, ending, code):
    source = f"""
        import contextlib, os, torch
        x = torch.ones(40)
        x.sin(), x.sin(), x.to_sparse().neg()
        torch.quantize_per_tensor(x, 0.5, 0, torch.qint8)
        torch._nested_tensor_from_tensor_list([x])
        with contextlib.suppress(RuntimeError):
            x.view(7)
        torch.from_file("script.py", size=1, dtype=torch.uint8)
        {ending}
    """
    assert "may lack some of the model's calls" in record(project, source).expect(code).err
    lines = lines_of(project.folder / "model.recording")
    assert (lines[0]["exit_code"], entries_of(lines, "sin")[0]["count"]) == (code, 2)
    assert not entries_of(lines, "view")
    assert "sparse" in entries_of(lines, "neg")[0]["why"]
    for name, kind in (
        ("_to_sparse", "sparse_coo"),
        ("quantize_per_tensor", "quantized"),
        ("_nested_tensor_from_tensor_list", "nested"),
    ):
        assert [entry["why"] for entry in entries_of(lines, name)] == [f"it gives a {kind} tensor"]
    assert "args" not in entries_of(lines, "from_file")[0]
    if code == 7:
        model = verdict_of(project.run("--recording", "model").expect(0))
        assert model["verdict"] == "unknown"
        assert "its script failed" in model["summary"]


def test_a_stopped_recording_stops_its_script_and_is_kept(project):
    source = "import time, torch; torch.ones(3).exp(); open('begun', 'w'); time.sleep(600)"
    process = project.start("record", "-o", "out/a", "--", sys.executable, "-c", source)
    wait_until((project.folder / "begun").exists, "the script has made its call")
    process.terminate()
    project.finish(process).expect(128 + signal.SIGTERM)
    assert entries_of(lines_of(project.folder / "out/a.recording"), "exp")


def test_recording_nothing_keeps_the_earlier_file(project):
    (project.folder / "model.recording").write_text("earlier")
    (project.folder / "sitecustomize.py").write_text("print('their own')")
    finished = record(project, "pass").expect(1)
    assert (finished.out, "did not import PyTorch" in finished.err) == ("their own\n", True)
    assert "absent" in project.torchcts("record", "-o", "model", "--", "absent").expect(127).err
    assert (project.folder / "model.recording").read_text() == "earlier"


def test_a_lab_replays_a_users_recording_only_where_job_code_is_allowed(project, lines, lab):
    lab.daemon()
    lab.worker("cpu", "", "--name", "closed")
    lab.wait_for_workers("IDLE")
    assert "--allow-job-code" in lab.run("--recording", "model", "--worker-wait", "1").expect(2).err
    assert verdict_of(lab.run("--recording", "vit_inference").expect(0))["verdict"] == "will_run"
    lab.worker("cpu", "", "--name", "open", "--allow-job-code")
    run = lab.run("--recording", "model").expect(0)
    assert verdict_of(run)["verdict"] == "will_run"
    assert {record["worker"] for record in run.result["results"].values()} == {"open"}


def test_a_full_run_says_how_ready_each_packaged_model_is(project):
    project.claim(device_name="sim", semantic_level=7)
    project.claim(capabilities={"inference": True, "training": True})
    project.environment.update(TORCHCTS_SIM_FAULTS="missing:silu", TORCHCTS_SIM_LEGAL="all")
    run = project.run("--suite", "models", *SIM_LIBRARY).expect(1)
    verdicts = {model["recording"]: model["verdict"] for model in run.result["metadata"]["models"]}
    assert len(PACKAGED) == 10
    assert verdicts == {
        name: "will_not_run" if name.startswith(("decoder", "unet")) else "will_run"
        for name in PACKAGED
    }
    assert "Of 10 packaged models and dtypes, 6 will run" in run.out


def test_attention_with_too_few_keys_has_no_answer(project):
    case = "models/unet_inference.scaled_dot_product_attention.default/layouts/float32"
    project.claim(device_name="sim")
    run = project.run("--recording", "unet_inference", case, *SIM_LIBRARY).expect(0)
    assert [left["reason"] for left in run.result["results"][case]["left_out"]] == [
        "cpu_not_applicable"
    ]


def test_a_float_models_calls_on_integers_are_varied_with_no_false_alarm(project):
    source = """
        import torch
        torch.ones(9).sin().cos().exp().sum()
        for dtype in (torch.int64, torch.bool):
            x = torch.ones(3, 4, dtype=dtype)
            x.zero_().fill_(1).copy_(x.flip(0)).random_()
            x.sum(0), x.amax(1), x.sort(), x.cumsum(1), x * x, x + x
    """
    record(project, source).expect(0)
    project.claim(supported_dtypes=dict.fromkeys(["float32", "int64", "bool"], True))
    statuses = project.run("--recording", "model", "--level", "5").expect(0).statuses
    assert statuses["models/model.zero_.default/layouts/float32"] == "PASS"
