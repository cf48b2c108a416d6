"""Runs PyTorch's OpInfo samples on CPU and on sim, and prints each operator that differs.

usage: python -m tests.sim.opinfo_parity [--samples N] DTYPE...   (`all` for every dtype)
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import sys
import types
import unittest
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import torchcts_sim  # noqa: F401
from torch.utils._pytree import tree_leaves, tree_map

UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty"}
UNINITIALISED |= {"new_empty_strided", "resize_", "resize_as_"}
SPARSE = {"to_sparse", "sparse.mm", "sparse.sampled_addmm"}


def opinfos() -> list[Any]:
    if importlib.util.find_spec("expecttest") is None:
        sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def moved(value: Any, device: str, requires_grad: bool) -> Any:
    """A copy with the same strides, offset and lazy bits, which `to` would drop."""
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return device
    if not isinstance(value, torch.Tensor):
        return value
    storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage())
    copy = storage.to(device, copy=True)
    copy = copy.as_strided(value.shape, value.stride(), value.storage_offset())
    copy = copy.conj() if value.is_conj() else copy
    copy = torch._neg_view(copy) if value.is_neg() else copy
    return copy.detach().requires_grad_(requires_grad and value.requires_grad)


def outcome(op: Any, sample: Any, device: str, backward: bool) -> list[Any]:
    arguments = (sample.input, sample.args, sample.kwargs)
    first, args, kwargs = tree_map(lambda value: moved(value, device, backward), arguments)
    if op.name == "tensor_split":  # Its sections stay on the host.
        args = sample.args
    with torch.device(device):
        results = tree_leaves(op(first, *args, **kwargs))
    tensors = [leaf for leaf in tree_leaves((first, args, kwargs)) if torch.is_tensor(leaf)]
    inputs = [tensor for tensor in tensors if tensor.requires_grad]
    outputs = [result for result in results if torch.is_tensor(result) and result.requires_grad]
    if inputs and outputs:
        upstream = [torch.arange(out.numel()).cos().view(out.shape).to(out) for out in outputs]
        results += torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)
    return results


def differences(op: Any, dtype: torch.dtype, limit: int | None) -> Iterator[str]:
    """For each sample that CPU accepts, how sim differs: "" if it does not."""
    backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    for sample in itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=backward), limit):
        try:
            expected = outcome(op, sample, "cpu", backward)
        except Exception:
            continue
        try:
            actual = outcome(op, sample, "sim", backward)
            for got, wanted in zip(actual, expected, strict=True):
                if not torch.is_tensor(wanted):
                    assert got == wanted or wanted != wanted, f"{got} is not {wanted}"
                elif op.name in UNINITIALISED:
                    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
                else:
                    torch.testing.assert_close(got.cpu(), wanted, equal_nan=True)
        except Exception as error:
            yield " ".join(str(error).split())[:200] or type(error).__name__
        else:
            yield ""


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--samples", type=int)
    parser.add_argument("dtypes", nargs="+")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    compared = failed = 0
    for op in opinfos():
        if op.name in SPARSE:
            continue
        for dtype in sorted(op.supported_dtypes("cpu"), key=str):
            if {"all", str(dtype).removeprefix("torch.")}.isdisjoint(options.dtypes):
                continue
            verdicts = list(differences(op, dtype, options.samples))
            compared += len(verdicts)
            if found := list(filter(None, verdicts)):
                failed += len(found)
                print(f"{op.full_name} {dtype}, {len(found)} samples: {found[0]}", flush=True)
    print(f"{compared} samples compared, {failed} differ")
    return 1 if failed or not compared else 0


if __name__ == "__main__":
    sys.exit(main())
