"""Sees each call on its way to a kernel, in every thread, forward and backward."""

from __future__ import annotations

import atexit
import functools
import itertools
import os
import sys
import threading
from types import CodeType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from torchcts_recorder.calls import Calls
from torchcts_recorder.journal import Journal
from torchcts_recorder.kernels import Kernels
from torchcts_recorder.operators import PORTABLE, Operator, operator_of
from torchcts_recorder.threads import enter_in_every_thread

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
NO_DISPATCH = torch._C._disabled_torch_dispatch_impl
# Weights are drawn before a model moves to its device, or are replaced by a checkpoint's.
INITIALISERS = torch.nn.init.__file__
# The innermost Python function while autograd itself makes calls.
ENGINE = "_engine_run_backward"
# Enough for the graph of any one step.
REMEMBERED_NODES = 1 << 18

next_node_number = torch._C._autograd._get_sequence_nr


class Backward:
    """The backward pass of one call. It counts once, however many calls CPU makes for it."""

    def __init__(self, place: int | None) -> None:
        self.place = place


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.is_inside_portable = False
        # By the numbers of their autograd nodes, which each thread counts by itself.
        self.backwards: dict[int, Backward] = {}


class Recorder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._state = ThreadState()
        self._kernels = Kernels()
        self._calls = self._open()
        os.register_at_fork(after_in_child=self._begin_child)

    def _open(self) -> Calls:
        return Calls(Journal(self._folder, str(torch.__version__)))

    def _begin_child(self) -> None:
        self._calls = self._open()
        self._state.backwards.clear()

    def _count(self, place: int | None) -> None:
        if place is not None:
            self._calls.journal.counts[place] += 1

    def _remember(self, nodes: range, place: int | None) -> None:
        backwards = self._state.backwards
        backwards.update(dict.fromkeys(nodes, Backward(place)))
        if len(backwards) > REMEMBERED_NODES:
            for node in list(itertools.islice(backwards, len(backwards) // 2)):
                del backwards[node]

    def _place_backward(self, op: Operator, arguments: dict[str, Any]) -> int | None:
        gradients = tuple(name for name, value in arguments.items() if requires_grad(value))
        kernel = {"kernel": f"aten::{op.backward_kernel}"} if op.backward_kernel else {}
        return self._calls.place(op, arguments, backward=True, gradients=gradients, **kernel)

    def _place_dropout(self, arguments: dict[str, Any], backward: bool) -> int | None:
        """As an accelerator is sent it."""
        tensor, p = arguments["input"], arguments["p"]
        if not (arguments["train"] and 0 < p < 1 and tensor.numel() > 0):
            return None
        if not backward:
            return self._calls.place(operator_of(torch.ops.aten.native_dropout.default), arguments)
        with torch._C._DisableTorchDispatch():
            mask = torch.empty_like(tensor, dtype=torch.bool)
        return self._calls.place(
            operator_of(torch.ops.aten.native_dropout_backward.default),
            {"grad_output": tensor, "mask": mask, "scale": 1 / (1 - p)},
            backward=True,
        )

    def portable(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs above autograd, where the operator is still whole."""
        state, op = self._state, operator_of(func)
        arguments = dict(zip(op.arguments, args, strict=False)) | kwargs
        is_recorded = any(isinstance(mode, Mode) for mode in _get_current_dispatch_mode_stack()[:1])
        if state.is_inside_portable or not is_recorded or any(map(is_wrapper, args)):
            return func._op_dk(COMPOSITE, *args, **kwargs)
        trains = torch.is_grad_enabled() and any(map(requires_grad, arguments.values()))
        if op.name == "aten::dropout":
            forward = self._place_dropout(arguments, backward=False)
            backward = self._place_dropout(arguments, backward=True) if trains else None
        else:
            forward = self._calls.place(op, arguments)
            backward = self._place_backward(op, arguments) if trains else None
        first_node = next_node_number()
        state.is_inside_portable = True
        try:
            result = func._op_dk(COMPOSITE, *args, **kwargs)
        finally:
            state.is_inside_portable = False
        self._count(forward)
        self._remember(range(first_node, next_node_number()), backward)
        return result

    def dispatch(
        self, mode: Mode, caller: CodeType | None, func: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if not hasattr(func, "_schema"):  # It takes functions, as flex_attention does.
            why = "it is not one of ATen's operators"
            self._count(self._calls.journal.place_unkept(f"higher_order::{func.name()}", why))
            return func(*args, **kwargs)
        op = operator_of(func)
        return self._kernels.run(op, self._record, mode, caller, op, func, args, kwargs)

    def _record(
        self,
        mode: Mode,
        caller: CodeType | None,
        op: Operator,
        func: Any,
        args: Any,
        kwargs: dict[str, Any],
    ) -> Any:
        state = self._state
        if op.is_bookkeeping or state.is_inside_portable or is_no_part_of_the_model(caller):
            return func(*args, **kwargs)
        # Batch norm's placeholder, for which a manifest should not have to claim uint8.
        if op.name == "aten::empty.memory_format" and args[0] == [0]:
            return func(*args, **kwargs)
        if op.is_composite:
            with mode:
                if op.is_portable:
                    return self.portable(func, *args, **kwargs)
                return func._op_dk(COMPOSITE, *args, **kwargs)

        # With gradients on, Python in a backward pass is computing a checkpoint's forward again.
        trains = torch.is_grad_enabled()
        is_forward = trains and (caller is None or caller.co_name != ENGINE)
        node = None if is_forward else torch._C._current_autograd_node()
        if node is not None and (backward := state.backwards.get(node._sequence_nr())):
            self._count(backward.place)
            backward.place = None
            return func(*args, **kwargs)
        arguments = dict(zip(op.arguments, args, strict=False)) | kwargs
        facts = {} if node is None else {"backward": True}
        place = self._calls.place(op, arguments, **facts)
        if op.backward_kernel and trains and any(map(requires_grad, args)):
            own_node = next_node_number() - 1
            self._remember(range(own_node, own_node + 1), self._place_backward(op, arguments))
        result = func(*args, **kwargs)
        self._count(self._calls.place_of_done(op, place, result))  # Not a call that raised.
        return result


def requires_grad(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(requires_grad, value))
    return isinstance(value, torch.Tensor) and bool(value.requires_grad)


def is_wrapper(value: Any) -> bool:
    """A subclass or a transform of torch.func has yet to make the real calls."""
    return isinstance(value, torch.Tensor) and bool(
        value._python_dispatch or torch._C._functorch.is_functorch_wrapped_tensor(value)
    )


def is_no_part_of_the_model(caller: CodeType | None) -> bool:
    is_initialiser = caller is not None and caller.co_filename == INITIALISERS
    return is_initialiser or torch.utils.data.get_worker_info() is not None


class Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first call imports all of torch._dynamo.

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if torch._C._len_torch_dispatch_stack():  # Only tracers, as torch.export's, come beneath.
            return func(*args, **(kwargs or {}))
        if types and any(kind.__torch_dispatch__ is not NO_DISPATCH for kind in types):
            return NotImplemented  # The subclass goes first, and its own calls come here.
        caller = sys._getframe().f_back
        code = None if caller is None else caller.f_code
        return self._recorder.dispatch(self, code, func, args, kwargs or {})


def start(folder: str) -> None:
    recorder = Recorder(folder)
    library = torch.library.Library("aten", "IMPL")
    for name in PORTABLE:
        base, _, overload = name.partition(".")
        func = getattr(getattr(torch.ops.aten, base), overload or "default")
        library.impl(name, functools.partial(recorder.portable, func), "AutogradCPU")

    atexit.register(library._destroy)  # PyTorch must not hold Python's objects to the end.
    enter_in_every_thread(lambda: Mode(recorder))
