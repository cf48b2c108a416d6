"""PyTorch's own samples of modules and optimizers, run live."""

from __future__ import annotations

import copy
import functools
import random
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves, tree_map

from . import pytorch_tests
from .scene import NotApplicableError, Scene

STEPS = 5
# They round to this inside, whatever their parameters are.
NARROW_OPTIMIZERS = {"Muon": torch.bfloat16}


def find(database: list[Any], name: str) -> Any:
    for info in database:
        if info.name == name:
            return info
    raise LookupError(f"this PyTorch has no samples of {name}; `torchcts run --co` lists the cases")


def numbered(count: int, most: int) -> list[str]:
    kept = min(count, most or count)
    return [f"s{i * count // kept}" for i in range(kept)]


@functools.lru_cache(maxsize=1)
def module_samples(name: str, dtype: Any, training: bool) -> tuple[Any, list[Any]]:
    info = find(pytorch_tests.load("common_modules").module_db, name)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        random.seed(0)
        samples = info.module_inputs_func(
            info, device="cpu", dtype=dtype, requires_grad=training, training=training
        )
        return info, [sample for sample in samples if sample.forward_input is not None]


def module_trials(scene: Scene, most: int) -> list[str]:
    return numbered(len(module_samples(scene.op, scene.tested, scene.check == "train")[1]), most)


def make_module(scene: Scene, info: Any, sample: Any) -> Any:
    def own(value: Any) -> Any:
        return value.detach().clone() if isinstance(value, torch.Tensor) else copy.deepcopy(value)

    args, kwargs = tree_map(own, (sample.constructor_input.args, sample.constructor_input.kwargs))
    made = info.module_cls(*args, **kwargs).to(scene.tested)
    if info.is_lazy:
        made(*sample.forward_input.args, **sample.forward_input.kwargs)
    # Another device draws other masks.
    for part in made.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0
    return scene.adopt(made).train(scene.check == "train")


def module(scene: Scene) -> None:
    training = scene.check == "train"
    info, samples = module_samples(scene.op, scene.tested, training)
    sample = samples[int(scene.trial[1:])]
    model = make_module(scene, info, sample)
    leaves = []

    def place(value: Any) -> Any:
        if isinstance(value, PackedSequence):
            return value.to(scene.device)._replace(data=place(value.data))
        if not isinstance(value, torch.Tensor):
            return value
        placed = scene.put(value).requires_grad_(value.requires_grad)
        if placed.requires_grad:
            leaves.append(placed)
        return placed

    def is_packed(value: Any) -> bool:
        return isinstance(value, PackedSequence)

    args, kwargs = tree_map(
        place, (sample.forward_input.args, sample.forward_input.kwargs), is_leaf=is_packed
    )
    state = torch.get_rng_state()
    results = tree_leaves(model(*args, **kwargs), is_leaf=is_packed)
    if scene.is_reference and not torch.equal(state, torch.get_rng_state()):
        raise NotApplicableError("cpu_not_applicable", "its result is random")
    outputs = [r.data if is_packed(r) else r for r in results if r is not None]
    for place_in_results, output in enumerate(outputs):
        scene.show(f"result {place_in_results}", output)
    if not training:
        return
    for name, buffer in model.named_buffers():
        scene.show(name, buffer)
    if outputs := [output for output in outputs if output.requires_grad]:
        torch.autograd.backward(outputs, [scene.random(*output.shape) for output in outputs])
        for number, leaf in enumerate(leaves):
            scene.show(f"the gradient of input {number}", leaf.grad)
        scene.show_gradients(model)


def optimizer_samples(scene: Scene) -> tuple[Any, list[Any]]:
    info = find(pytorch_tests.load("common_optimizers").optim_db, scene.op)
    return info, info.optim_inputs_func(device="cpu", dtype=scene.tested)


def optimizer_trials(scene: Scene, most: int) -> list[str]:
    return numbered(len(optimizer_samples(scene)[1]), most)


def optimizer(scene: Scene) -> None:
    info, samples = optimizer_samples(scene)
    options = copy.deepcopy(samples[int(scene.trial[1:])].kwargs)
    if "foreach" in info.supported_impls:
        options["foreach"] = scene.check == "foreach_step"
    if scene.check == "fused_step":
        options["fused"] = True
        kind = scene.device.type
        if kind in ("cuda", "mps", "xpu") and kind not in info.supports_fused_on:
            raise NotApplicableError("runtime_skip", f"PyTorch has no fused {scene.op} for {kind}")
    if scene.op in NARROW_OPTIMIZERS:
        scene.computed_in(NARROW_OPTIMIZERS[scene.op])
    matrices_only = scene.op == "Muon"
    shapes = [(5, 7), (33, 2), (3, 67) if matrices_only else (67,)]
    parameters = [scene.random(*shape).requires_grad_() for shape in shapes]
    starts = [parameter.detach().to("cpu", copy=True) for parameter in parameters]
    targets = [scene.random(*shape, low=2, high=3) for shape in shapes]
    curvatures = [scene.random(*shape, low=0.5, high=2) for shape in shapes]
    stepper = info.optim_cls(parameters, **options)

    # A bowl, whose gradients are written out so that only the optimizer is under test.
    def closure() -> Any:
        loss = 0
        for parameter, target, curvature in zip(parameters, targets, curvatures, strict=True):
            gradient = (parameter.detach() - target) * curvature
            loss += (gradient * gradient / curvature).sum() / 2
            parameter.grad = gradient.to_sparse(1) if info.only_supports_sparse_grads else gradient
        return loss

    for _ in range(STEPS):
        stepper.step(closure)
    for number, (parameter, start) in enumerate(zip(parameters, starts, strict=True)):
        # Beside the parameter itself, a step is within any tolerance.
        change = parameter.detach().cpu() - start
        scene.show(f"the change of parameter {number}", change, anywhere=True)
        if info.step_requires_closure:
            continue  # A line search's state is the path that rounding sent it down.
        for name, value in sorted(stepper.state[parameter].items()):
            if isinstance(value, torch.Tensor):
                scene.show(f"{name} of parameter {number}", value, anywhere=value.dim() == 0)
