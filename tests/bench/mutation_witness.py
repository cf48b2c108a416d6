"""Finds the faults of sim that can change no result, using nothing of the product.

usage: python -m tests.bench.mutation_witness FAULT...

It takes valid calls from PyTorch's own samples, or from contracts/overloads.jsonc where those have
none, and gives them what each fault waits for. It prints a JSON object of the faults for which it
has one of two kinds of evidence: CPU rejects every dtype that the fault needs, or the fault bent
many calls and no bit of any result changed. A fault that it cannot trigger is not excused.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import math
import os
import random
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torchcts_sim
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.sim.opinfo_parity import moved, opinfos

Arguments = dict[str, Any]

SAMPLES_PER_OPERATOR = 12
CALLS_PER_OVERLOAD = 24
PROVOKED_CALLS = 300
ENOUGH_CALLS = 50

SPECIAL_FLOATS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.1, -2.5, 1e-30, 3e30]
# A polynomial's degree is a count of steps.
SMALL_DEGREES = [0, 1, 2, 3, 9, 128, 200, 255, -1, -(2**24) - 1, 3 - 2**32]
SPECIAL_INTEGERS = [0, 1, -1, 2, 3, 127, 128, 200, 255, 2**24, 2**24 + 1, 2**31, 2**32, 2**32 + 1]


def with_special_values(tensor: Tensor) -> Tensor:
    pool = SPECIAL_FLOATS if tensor.is_floating_point() else SPECIAL_INTEGERS
    values = torch.tensor(pool, dtype=type(pool[0])).to(tensor.dtype)
    drawn = values[torch.randint(len(pool), tensor.shape)]
    return drawn.where(torch.rand(tensor.shape) < torch.rand(()) * 1.5, tensor)


def among_other_values(tensor: Tensor) -> Tensor:
    """The same values at an odd offset and with gaps, in memory that holds others."""
    base = torch.randint(-4, 5, (2 * tensor.numel() + 3,)).to(tensor.dtype)
    return base[1:-2:2].view(tensor.shape).copy_(tensor)


def expanded(tensor: Tensor) -> Tensor:
    return among_other_values(tensor[..., :1]).expand_as(tensor) if tensor.dim() else tensor


# Only kinds that count as triggered just when they hand the kernel other inputs.
VALUE_KINDS = ["nan_dropped", "inf_clamped", "negative_zero", "int64_as_int32", "int64_as_float"]
VALUE_KINDS += ["unsigned_as_signed", "float32_as_float16", "float64_as_float32"]
LAYOUT_KINDS = ["input_offset", "misaligned_input", "input_strides", "gapped_input", "stray_read"]
NUMBER_KINDS = ["scalar_truncated"]
FRACTIONS = [0.3, 0.9, 1.5, 2.5, 3.7, 6.2, -0.6, -2.5]
PROVOCATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(VALUE_KINDS, with_special_values),
    **dict.fromkeys(LAYOUT_KINDS, lambda tensor: among_other_values(with_special_values(tensor))),
    **dict.fromkeys(["aliased_out", *NUMBER_KINDS], with_special_values),
    "expanded_input": lambda tensor: expanded(with_special_values(tensor)),
}


def family(overload: Any) -> str:
    return overload._schema.name.removesuffix("_")


def find_overload(fault: str) -> Any:
    base, name = fault.split(":")[1].split(".")
    return getattr(getattr(torch.ops.aten, base), name)


class Recorder(TorchDispatchMode):
    """Keeps the calls of some families of overloads, with their arguments by name."""

    def __init__(self, families: set[str]) -> None:
        super().__init__()
        self.families = families
        self.hits = 0
        self.calls: dict[Any, list[Arguments]] = collections.defaultdict(list)

    def __torch_dispatch__(self, overload, types, args=(), kwargs=None):
        if family(overload) in self.families and len(self.calls[overload]) < CALLS_PER_OVERLOAD:
            self.hits += 1
            names = [argument.name for argument in overload._schema.arguments]
            named = {**dict(zip(names, args, strict=False)), **(kwargs or {})}
            if all(t.layout == torch.strided for t in tensors_of(named)):
                self.calls[overload].append(tree_map_only(Tensor, torch.clone, named))
        return overload(*args, **(kwargs or {}))


def tensors_of(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def record(families: set[str]) -> dict[Any, list[Arguments]]:
    operators = list(opinfos())
    databases = vars(sys.modules["torch.testing._internal.common_methods_invocations"])
    if any("_foreach_" in name for name in families):
        for name, database in databases.items():
            if name.startswith("foreach_") and name.endswith("_op_db"):
                operators += database
    recorder = Recorder(families)
    for op in operators:
        dtype = torch.float32 if op.supports_dtype(torch.float32, "cpu") else torch.int64
        gradients = op.supports_autograd and dtype.is_floating_point
        with contextlib.suppress(Exception):
            samples = op.sample_inputs("cpu", dtype, requires_grad=gradients)
            recorder.hits = 0
            # Samples come in order of rank or mode, and each of those has its own overloads.
            samples = list(itertools.islice(samples, 20 * SAMPLES_PER_OPERATOR))
            random.shuffle(samples)
            for position, sample in enumerate(samples[: 2 * SAMPLES_PER_OPERATOR]):
                if position == SAMPLES_PER_OPERATOR and not recorder.hits:
                    break
                with contextlib.suppress(Exception), recorder:
                    results = tensors_of(op(sample.input, *sample.args, **sample.kwargs))
                    results[0].backward(torch.rand_like(results[0]))
    return recorder.calls


def add_authored(families: set[str], calls: dict[Any, list[Arguments]]) -> None:
    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return torch.float32 if value == "tested" else value
        low, high = value.get("range", (-9, 9))
        drawn = torch.rand(value["sizes"]) * (high - low) + low
        given = torch.tensor(value["values"]).view(drawn.shape) if "values" in value else drawn
        return given.to(getattr(torch, value.get("dtype", "float32")))

    text = (Path(__file__).parents[2] / "contracts/overloads.jsonc").read_text()
    for call in json.loads(re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)):
        base, _, name = call["op"].removeprefix("aten::").partition(".")
        overload = getattr(getattr(torch.ops.aten, base), name or "default")
        if family(overload) in families:
            calls[overload].append({key: decode(value) for key, value in call["args"].items()})


def inputs_of(overload: Any) -> list[tuple[str, str]]:
    return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]


def retyped(arguments: Arguments, dtype: torch.dtype, change: Callable[[Tensor], Tensor]) -> Any:
    """Converts and changes the tensors that hold values, taken to be those like the first."""
    tensors = tensors_of(arguments)
    main = next((t.dtype for t in tensors if t.is_floating_point()), tensors[0].dtype)
    if not dtype.is_floating_point and not dtype.is_complex:
        arguments = tree_map_only(float, lambda x: math.ceil(x) if abs(x) < 1e9 else x, arguments)
    changed = tree_map_only(
        Tensor, lambda t: change(t.to(dtype)) if t.dtype == main else t, arguments
    )
    if isinstance(degree := changed.get("n"), Tensor) and not dtype.is_floating_point:
        small = torch.tensor(SMALL_DEGREES)[torch.randint(len(SMALL_DEGREES), degree.shape)]
        changed["n"] = degree.where(degree.double().abs() < 256, small.to(degree.dtype))
    return changed


def run(overload: Any, recorded: Any, arguments: Arguments, device: str) -> str:
    """Everything that a call leaves behind. `recorded` tells what its out= arguments are like."""

    def placed(where: str) -> Arguments:
        copies = {id(t): moved(t, where, False) for t in tensors_of(arguments)}
        return tree_map_only(Tensor, lambda t: copies[id(t)], arguments)

    given = placed(device)
    if outs := [a.name for a in overload._schema.arguments if a.is_out]:
        results = tree_map_only(Tensor, lambda t: t.to(device).zero_(), recorded(**placed("cpu")))
        given.update(zip(outs, results if len(outs) > 1 else [results], strict=True))
    return repr(tree_map_only(Tensor, Tensor.tolist, [overload(**given), given]))


def samples_of(overload: Any, calls: dict[Any, list[Arguments]]) -> Iterator[tuple[Any, Arguments]]:
    """The calls of the overloads with the same inputs, or with tensors for some of its numbers."""
    wanted = inputs_of(overload)
    numbers = [name for name, kind in wanted if kind == "number"]
    as_tensors = [(name, "Tensor" if name in numbers else kind) for name, kind in wanted]
    for recorded, many in calls.items():
        if family(recorded) != family(overload):
            continue
        for arguments in many:
            if not all(0 < tensor.numel() < 10_000 for tensor in tensors_of(arguments)):
                continue
            if inputs_of(recorded) == wanted:
                yield recorded, arguments
            elif [
                (name, kind.replace("number", "Tensor")) for name, kind in inputs_of(recorded)
            ] == as_tensors:
                firsts = {
                    name: torch.as_tensor(arguments[name]).flatten()[0].item()
                    for name in numbers
                    if name in arguments
                }
                yield recorded.overloadpacket, {**arguments, **firsts}


def is_refused_by_name(overload: Any, dtype: torch.dtype) -> bool:
    """With no samples to go by: whether CPU says of a made-up call that it lacks the dtype."""
    made_up = {"Tensor": torch.ones(2, 2).to(dtype), "number": 1, "int": 1, "float": 1.0}
    arguments = {
        a.name: made_up.get(str(a.type))
        for a in overload._schema.arguments
        if not a.has_default_value()
    }
    if "indices" in arguments:
        arguments["indices"] = torch.zeros(1, dtype=torch.int64)
    try:
        overload(**arguments)
    except RuntimeError as error:
        return bool(re.search("not implemented for '|only supported for complex", str(error)))
    return False


def evidence(fault: str, calls: dict[Any, list[Arguments]]) -> str:
    kind, overload = fault.split(":")[0], find_overload(fault)
    needed = torchcts_sim.fault_kinds()[kind]

    def accepted(dtype: torch.dtype, change: Callable[..., Tensor], provoke: bool = False) -> Any:
        good = []
        for recorded, arguments in samples_of(overload, calls):
            with contextlib.suppress(Exception):
                varied = retyped(arguments, dtype, change)
                if provoke and kind in NUMBER_KINDS:
                    varied[fault.split(":")[2]] = random.choice(FRACTIONS)
                if provoke and kind == "aliased_out":
                    varied = tree_map_only(Tensor, lambda _, v=varied: tensors_of(v)[0], varied)
                run(overload, recorded, varied, "cpu")
                good.append((recorded, varied))
        return good

    def takes(name: str) -> bool:
        return bool(accepted(getattr(torch, name), torch.clone))

    dtypes = [name for name in needed or ["float32", "int64"] if takes(name)]
    if not dtypes:
        known = needed and any(map(takes, ["float32", "int64", "int8", "complex64"]))
        known = known or (
            needed and all(is_refused_by_name(overload, getattr(torch, n)) for n in needed)
        )
        return f"CPU does not take {', '.join(needed)}" if known else ""
    if kind not in PROVOCATIONS:
        return ""
    provoked = []
    for name in itertools.islice(itertools.cycle(dtypes), PROVOKED_CALLS):
        if len(provoked) < PROVOKED_CALLS:
            provoked += accepted(getattr(torch, name), PROVOCATIONS[kind], provoke=True)
    right = [run(overload, *call, "sim") for call in provoked]
    torchcts_sim.set_faults(fault)
    same = all(run(overload, *call, "sim") == r for call, r in zip(provoked, right, strict=True))
    bent = torchcts_sim.trigger_count()
    return f"it bent {bent} calls and changed no result" if same and bent >= ENOUGH_CALLS else ""


def in_child(work: Callable[[], str]) -> str:
    """Unusual values can crash a kernel, which is no evidence."""
    read_end, write_end = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # C++ warnings.
            os.write(write_end, work().encode())
        finally:
            os._exit(0)
    os.close(write_end)
    with os.fdopen(read_end) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return answer


def main(faults: list[str]) -> None:
    # LAPACK prints its complaints on standard output, so the answer gets a descriptor of its own.
    answer = os.dup(sys.stdout.fileno())
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)
    kinds = torchcts_sim.fault_kinds()
    faults = [f for f in faults if (kind := f.split(":")[0]) in PROVOCATIONS or kinds[kind]]
    families = {family(find_overload(fault)) for fault in faults}
    calls = record(families) if faults else {}
    add_authored(families, calls)
    found = {fault: in_child(lambda fault=fault: evidence(fault, calls)) for fault in faults}
    with os.fdopen(answer, "w") as out:
        json.dump({fault: text for fault, text in found.items() if text}, out)


if __name__ == "__main__":
    main(sys.argv[1:])
