"""Records unchanged scripts for Hugging Face's models, and replays them. It downloads both."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.complete import BACKENDS, complete_project
from tests.support.packages import install
from tests.support.project import BIN_DIR

MOST_SLOWDOWN = 3
MOST_BYTES = 5_000_000

GPT = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
name = "distilbert/distilgpt2"
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)
inputs = tokenizer("A backend for a new device starts with its operators, and", return_tensors="pt")
torch.manual_seed(0)
"""
SCRIPTS = {
    "generation": GPT
    + "print(tokenizer.decode(model.generate(**inputs, max_new_tokens=50, do_sample=True)[0]))",
    "training": GPT
    + """
optimizer = torch.optim.AdamW(model.train().parameters())
loss = model(**inputs, labels=inputs["input_ids"]).loss
loss.backward()
optimizer.step()
print(loss.item())
""",
    "resnet": """
import torch
from transformers import AutoModelForImageClassification
model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
torch.manual_seed(0)
with torch.no_grad():
    print(model(torch.randn(1, 3, 224, 224)).logits.argmax(-1).item())
""",
}

# For each script: an operator that sim gets wrong, one that it lacks, and one that falls back.
FAULTS = {
    "generation": ("addmm", "tanh", "cat"),
    "training": ("mm", "native_layer_norm_backward", "native_dropout"),
    "resnet": ("native_batch_norm", "max_pool2d_with_indices", "relu"),
}


def timed(command: list[str | Path], folder: Path) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started, done.stdout


def record(name: str, folder: Path, python: Path) -> bool:
    (folder / "script.py").write_text(SCRIPTS[name])
    timed([python, "script.py"], folder)  # It downloads, and fills the page cache.
    alone, said = timed([python, "script.py"], folder)
    recorder = [BIN_DIR / "torchcts", "record", "-o", name, "--"]
    recorded, said_recorded = timed([*recorder, python, "script.py"], folder)
    size = (folder / f"{name}.recording").stat().st_size
    print(
        f"{name}: recorded in {recorded / alone:.2f} times its {alone:.1f} s, "
        + f"to {size / 1e3:.0f} KB"
        + ("" if said == said_recorded else ", and printed something else"),
        flush=True,
    )
    return recorded <= MOST_SLOWDOWN * alone and size < MOST_BYTES and said == said_recorded


def replay(recording: Path, backend: str, flags: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        project = complete_project(Path(folder), backend)
        run = project.run("--recording", recording, "-q", "-n", "auto", *flags)
        if run.code != 0:
            print(run.out, run.err)
            return False
        metadata = run.result["metadata"]
    totals, models = metadata["totals"], metadata["models"]
    print(
        f"  {backend}: {', '.join(model['summary'] for model in models)}; {totals['passed']} cases "
        f"and {totals['trials']} trials passed in {metadata['elapsed_sec']:.0f} s",
        flush=True,
    )
    return all(model["verdict"] == "will_run" for model in models)


def find_faults(recording: Path) -> bool:
    wrong, missing, fallback = FAULTS[recording.stem]
    with tempfile.TemporaryDirectory() as folder:
        project = complete_project(Path(folder), "sim")
        faults = f"wrong_value:{wrong},missing:{missing},fallback:{fallback}"
        project.environment["TORCHCTS_SIM_FAULTS"] = faults
        run = project.run("--recording", recording, "-n", "auto", "--level", "1").expect(1)
        (model,) = run.result["metadata"]["models"]
    named = {op["operator"]: op["state"] for op in model["operators"] if op["state"] != "native"}
    print(f"  sim with {faults}: {named}", flush=True)
    states = {wrong: "wrong", missing: "missing", fallback: "fallback"}
    return named == {f"aten::{op}": state for op, state in states.items()}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    parser.add_argument("--script", action="append", choices=SCRIPTS, help="default: all")
    parser.add_argument("--backend", action="append", choices=BACKENDS, help="default: all")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings")
    options, flags = parser.parse_known_args(arguments)
    python = install("transformers", "transformers") / "python"
    met = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.script or SCRIPTS:
            met &= record(name, folder, python)
            for backend in options.backend or BACKENDS:
                met &= replay(folder / f"{name}.recording", backend, flags)
            met &= find_faults(folder / f"{name}.recording")
    return 0 if met else 1
