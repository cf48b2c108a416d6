"""Walks PyTorch's sample databases for one dtype, and groups the calls that they make."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from capture import Captured, capture, short_name
from corpus_file import CorpusWriter
from torch.utils._pytree import tree_leaves, tree_map_only
from torchcts_scenarios import pytorch_tests

databases = pytorch_tests.load("common_methods_invocations")

# What Python wrappers do on the side. Kept only where a sample makes no other call.
BOOKKEEPING = {
    f"aten::{name}"
    for name in ("detach", "detach_", "lift_fresh", "item", "is_nonzero", "_local_scalar_dense")
}
# The error inputs have no dtype of their own.
ERROR_INPUTS_DTYPE = torch.float32
# Per OpInfo, how many samples are taken apart; per overload, how many calls are kept.
HARVESTED_SAMPLES = 40
CALLS_PER_OVERLOAD = 32

FOREACH_DATABASES = ("unary", "binary", "pointwise", "reduce", "other")


def evenly(items: list[Any], count: int) -> list[Any]:
    if len(items) <= count:
        return items
    return [items[i * (len(items) - 1) // (count - 1)] for i in range(count)]


def reseed() -> None:
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)


def invoke(function: Any, sample: Any) -> Any:
    return function(sample.input, *sample.args, **sample.kwargs)


def whole_calls(function: Any, sample: Any) -> tuple[list[Captured], Exception | None]:
    with torch.inference_mode():
        calls, error = capture(lambda: invoke(function, sample))
    return [call for call in calls if call.overload not in BOOKKEEPING] or calls, error


def parts(function: Any, sample: Any, differentiate: bool) -> list[Captured]:
    """The calls beneath a sample's composites, and those of its backward pass."""

    def leaf(tensor: Any) -> Any:
        wanted = differentiate and (tensor.is_floating_point() or tensor.is_complex())
        return tensor.detach().clone().requires_grad_(wanted)

    # Keyword tensors are often weights or statistics, which autograd refuses.
    args = tree_map_only(torch.Tensor, leaf, (sample.input, *sample.args))
    results: list[Any] = []
    forward, _ = capture(lambda: results.extend(tree_leaves(function(*args, **sample.kwargs))))
    outputs = [t for t in results if getattr(t, "requires_grad", False) and not t.is_sparse]
    inputs = [t for t in tree_leaves(args) if getattr(t, "requires_grad", False)]
    if not outputs or any(t.layout != torch.strided for t in outputs):
        return forward
    upstream = [torch.randn(t.shape, dtype=torch.float64).to(t.dtype) for t in outputs]
    backward, _ = capture(lambda: torch.autograd.grad(outputs, inputs, upstream, allow_unused=True))
    return forward + backward


class Recording:
    """The groups of one dtype: each OpInfo's samples and error inputs, and calls by overload."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.writer = CorpusWriter()
        # Overload -> source -> options -> call. Sources are tried in the order of SOURCES.
        self._seen: dict[str, dict[str, dict[str, Captured]]] = defaultdict(
            lambda: defaultdict(dict)
        )

    SOURCES = ("opinfo", "foreach", "alias", "sequence", "part")

    def _note(self, source: str, calls: Iterable[Captured]) -> None:
        name = short_name(self.dtype)
        for call in calls:
            if call.data is None or call.raised:
                continue
            dtypes = [t["dtype"] for t in call.data["tensors"]]
            if name in (dtypes or [call.data["args"].get("dtype")]):
                self._seen[call.overload][source].setdefault(call.options, call)

    def _samples(self, info: Any, **options: Any) -> list[Any]:
        reseed()
        # OpInfo.sample_inputs gives the same, but spends most of its time looking for a test case.
        return list(info.sample_inputs_func(info, "cpu", self.dtype, False, **options))

    def add_opinfo(self, info: Any) -> None:
        variant = info.variant_test_name
        entry = {
            "kind": "opinfo",
            "name": f"{info.name}.{variant}" if variant else info.name,
            "op": info.name,
            "supported": self.dtype in info.supported_dtypes("cpu"),
        }
        if self.dtype is ERROR_INPUTS_DTYPE and info.error_inputs_func is not None:
            self._add_error_inputs(info, entry)
        if not entry["supported"]:
            self.writer.add_group(entry, [])
            return
        differentiable = info.supports_autograd and self.dtype in (
            info.supported_backward_dtypes("cpu")
        )
        samples = self._samples(info)
        recorded, unrecordable = [], 0
        distinct: dict[tuple[str, ...], Any] = {}
        steps_seen: set[str] = set()
        for number, sample in enumerate(samples):
            calls, _ = whole_calls(info.op, sample)
            unrecordable += any(call.data is None for call in calls)
            calls = [call for call in calls if call.data is not None]
            for step, call in enumerate(calls):
                name = f"s{number}" if len(calls) == 1 else f"s{number}.{step}"
                # The steps on the way to a sample's last call repeat from sample to sample.
                if step == len(calls) - 1 or call.options not in steps_seen:
                    recorded.append({"name": name, **(call.data or {})})
                steps_seen.add(call.options)
            self._note("opinfo" if len(calls) == 1 else "sequence", calls)
            distinct.setdefault(tuple(call.options for call in calls), sample)
        beneath = set()
        for sample in evenly(list(distinct.values()), HARVESTED_SAMPLES):
            calls = parts(info.op, sample, differentiable)
            beneath |= {call.overload for call in calls} - BOOKKEEPING
            self._note("part", calls)
            for alias in info.aliases:
                self._note("alias", whole_calls(alias.op, sample)[0])
        entry |= {
            "differentiable": differentiable,
            "unrecordable": unrecordable,
            "beneath": sorted(beneath),
        }
        self.writer.add_group(entry, recorded)

    def _add_error_inputs(self, info: Any, entry: dict[str, Any]) -> None:
        reseed()
        recorded = []
        for number, error_input in enumerate(list(info.error_inputs_func(info, "cpu"))):
            calls, _ = whole_calls(info.op, error_input.sample_input)
            # One that raises in Python, before the dispatcher, tests no backend.
            if calls and calls[-1].raised and calls[-1].data is not None:
                recorded.append({"name": f"e{number}", **calls[-1].data})
        if recorded:
            self.writer.add_group(entry | {"kind": "errors", "supported": True}, recorded)

    def add_foreach(self, info: Any) -> None:
        if self.dtype not in info.supported_dtypes("cpu"):
            return
        for sample in self._samples(info, num_input_tensors=[3]):
            sample.kwargs.pop("disable_fastpath", None)  # A hint to PyTorch's own tests.
            function = info.method_variant or info.inplace_variant
            self._note("foreach", whole_calls(function, sample)[0])

    def add_live_names(self) -> None:
        """Modules and optimizers run live, and a plan needs only their names."""
        names = [
            ("module", info.name)
            for info in pytorch_tests.load("common_modules").module_db
            if self.dtype in info.supported_dtypes("cpu")
        ]
        for info in pytorch_tests.load("common_optimizers").optim_db:
            kinds = {
                "sparse_optimizer" if info.only_supports_sparse_grads else "optimizer": True,
                "foreach_optimizer": "foreach" in info.supported_impls,
                "fused_optimizer": "cpu" in info.supports_fused_on,
            }
            names += [(kind, info.name) for kind, fits in kinds.items() if fits]
        for kind, name in dict.fromkeys(names):
            self.writer.add_group({"kind": kind, "name": name, "op": name, "supported": True}, [])

    def add_overloads(self) -> None:
        for overload, sources in sorted(self._seen.items()):
            present = [source for source in self.SOURCES if source in sources]
            chosen: dict[str, Captured] = {}
            for source in present:
                room = CALLS_PER_OVERLOAD - len(chosen)
                if room > 1:
                    chosen = dict(evenly(list(sources[source].items()), room)) | chosen
            calls = [{"name": f"s{i}", **(c.data or {})} for i, c in enumerate(chosen.values())]
            name = overload.removeprefix("aten::")
            entry = {"kind": "overload", "name": name, "op": overload, "supported": True}
            self.writer.add_group(entry | {"source": present[0]}, calls)


def record(dtype: Any, progress: Callable[[int, int], None]) -> CorpusWriter:
    recording = Recording(dtype)

    def steps() -> Iterator[tuple[Callable[[Any], None], Any]]:
        yield from ((recording.add_opinfo, info) for info in databases.op_db)
        for kind in FOREACH_DATABASES:
            infos = getattr(databases, f"foreach_{kind}_op_db")
            yield from ((recording.add_foreach, info) for info in infos)

    work = list(steps())
    for done, (add, info) in enumerate(work):
        progress(done, len(work))
        add(info)
    recording.add_overloads()
    recording.add_live_names()
    progress(len(work), len(work))
    return recording.writer
