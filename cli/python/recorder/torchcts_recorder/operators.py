"""What the recorder must know of single operators."""

from __future__ import annotations

import functools
import re
from typing import Any

import torch

# No backend has to implement these, or they only load a file's bytes.
BOOKKEEPING = re.compile(
    r"(profiler|prim)::|aten::(detach_?$|lift_fresh|sym_|set_\.source_Storage|is_same_size|"
    r"_has_compatible_shallow_copy_type|_nested_tensor_from_mask_left_aligned|"
    r"_linalg_check_errors|_assert_tensor_metadata|_assert_scalar)"
)

# CPU takes these apart in a way of its own, so they are recorded whole.
PORTABLE = (
    "scaled_dot_product_attention",
    "dropout",
    "rms_norm",
    "max_pool1d",
    "one_hot",
    "lstm.input",
    "lstm.data",
    "gru.input",
    "gru.data",
    "rnn_tanh.input",
    "rnn_tanh.data",
    "rnn_relu.input",
    "rnn_relu.data",
    "lstm_cell",
    "gru_cell",
)

# Their backward kernel takes what the same backend's forward kernel has saved. So the forward call
# is recorded in its place, to be differentiated.
BACKWARD_KERNELS = {
    "native_layer_norm": "native_layer_norm_backward",
    "native_batch_norm": "native_batch_norm_backward",
    "native_group_norm": "native_group_norm_backward",
    "max_pool2d_with_indices": "max_pool2d_with_indices_backward",
    "max_pool3d_with_indices": "max_pool3d_with_indices_backward",
    "adaptive_max_pool2d": "adaptive_max_pool2d_backward",
    "adaptive_max_pool3d": "adaptive_max_pool3d_backward",
    "fractional_max_pool2d": "fractional_max_pool2d_backward",
    "fractional_max_pool3d": "fractional_max_pool3d_backward",
    "nll_loss_forward": "nll_loss_backward",
    "nll_loss2d_forward": "nll_loss2d_backward",
    "multilabel_margin_loss_forward": "multilabel_margin_loss_backward",
    "log_sigmoid_forward": "log_sigmoid_backward",
    "_ctc_loss": "_ctc_loss_backward",
    "_ctc_loss.Tensor": "_ctc_loss_backward.Tensor",
    "_embedding_bag": "_embedding_bag_backward",
    "_cdist_forward": "_cdist_backward",
    "_pdist_forward": "_pdist_backward",
    "_weight_norm_interface": "_weight_norm_interface_backward",
}

# Integer arguments whose values decide what a call does. Any other may be a quantized weight.
DECIDING = re.compile(
    r"index|indices|target|offs|length|repeats|pivots|sorter|batch_sizes|bag|mask"
)

# These inputs must be positive definite, say, or sorted, so small ones keep their values.
# GiveStructure in worker/executor/vary/fill.cc makes up larger ones.
STRUCTURED = re.compile(r"aten::(_?linalg_(?!vector_norm|cross)|cholesky|triangular_solve)")
SORTED = ("sorted_sequence", "boundaries", "bins")

# Autocast has no rule for these, but has for the calls that their kernels make.
CAST_INSIDE = ("_transformer_encoder_layer_fwd", "_native_multi_head_attention", "_trilinear")

# They read nothing of their first argument but its shape, which may be fresh memory.
IGNORE_SELF = re.compile(
    r"aten::(copy_|fill_|zero_|uniform_|normal_|bernoulli_|random_|exponential_|resize_|"
    r"_unsafe_view|new_\w+|\w+_like)(\.|$)"
)

# They reach into the storage around their first argument.
READ_STORAGE = re.compile(r"aten::(as_strided|_reshape_alias)")


class Operator:
    def __init__(self, func: Any) -> None:
        self.name: str = func.name()
        arguments = func._schema.arguments
        self.arguments = [argument.name for argument in arguments]
        self.is_bookkeeping = bool(BOOKKEEPING.match(self.name))
        self.is_aten = self.name.startswith("aten::")
        short = self.name.removeprefix("aten::")
        self.is_portable = short in PORTABLE
        self.backward_kernel = BACKWARD_KERNELS.get(short)
        self.reads_storage = bool(READ_STORAGE.match(self.name))
        # The arguments of which not even statistics are kept.
        self.unread = {argument.name for argument in arguments if argument.is_out}
        if func.is_view or IGNORE_SELF.match(self.name):
            self.unread.add("self")
        if short == "native_dropout_backward":
            self.unread.add("mask")
        self.structured = self.arguments if STRUCTURED.match(self.name) else SORTED
        self.writes_through_others = bool(func._schema.is_mutable) and short.startswith("_foreach")
        # Under inference_mode these come whole, though a backend is sent their parts.
        self.is_composite = self._has_kernel("CompositeImplicitAutograd") and not any(
            map(self._has_kernel, ("CPU", "CompositeExplicitAutograd"))
        )
        casts_itself = self._has_kernel("AutocastCPU")
        self.may_cast_inside = (self.is_composite or short in CAST_INSIDE) and not casts_itself

    def _has_kernel(self, key: str) -> bool:
        return bool(
            torch._C._dispatch_has_kernel(self.name)
            and torch._C._dispatch_has_kernel_for_dispatch_key(self.name, key)
        )


operator_of = functools.cache(Operator)
