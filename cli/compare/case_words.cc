#include "cli/compare/case_words.h"

#include <fnmatch.h>

#include <span>
#include <string>

#include "server/plan/case_id.h"

namespace torchcts {
namespace {

struct Row {
  // A shell pattern. The first row that matches counts.
  const char* pattern;
  std::string_view text;
};

// By suite/operator/check. Scenarios come first, since some of them share a check's name.
// clang-format off
constexpr Row kChecks[] = {
    {"custom/*/collect", "that this file of your own tests can be imported"},
    {"custom/*/*", "one of your own pytest tests"},
    {"models/*/recorded", "a model's calls of this operator, with their recorded shapes, strides and options"},
    {"models/*/recorded_backward", "the gradients that a model took through its calls of this operator"},
    {"models/*/unreplayed", "nothing: it counts a model's calls that cannot be replayed"},
    {"*/*/scripted", "a fixed script of a few calls that reaches this overload, against CPU"},
    {"*/*/reference", "an operator that CPU lacks, against a reference made of CPU's operators"},
    {"*/*/path_shape", "one fixed shape that aims at a kernel branch, against CPU"},
    {"*/*/path_shape_backward", "gradients at one fixed shape that aims at a kernel branch"},
    {"adversarial/*/*", "hard inputs: nearly singular matrices, scales far apart, indices at the bounds or empty batches"},
    {"autograd/*/inplace_detection", "that backward raises after a saved tensor was changed in place"},
    {"autograd/*/engine", "gradients through views, accumulation and graphs that cross to the host"},
    {"compiler/*/*", "torch.compile on the device against eager CPU; running eagerly instead fails"},
    {"device_api/stream/*", "the current stream, and that work is ordered for one who waits"},
    {"device_api/event/*", "events: their timing, and that work is ordered for one who waits"},
    {"device_api/pin_memory/*", "is_pinned, and copies that do not block"},
    {"device_api/*/*", "the device's module: is_available, device_count, set_device, synchronize and the default device"},
    {"dtypes/*/fp8", "that every 8-bit float code decodes, and every number in range encodes"},
    {"dtypes/*/quantized", "quantized tensors, per tensor and per channel, against CPU"},
    {"dtypes/*/container", "that packed weights in this format keep their bytes on the device"},
    {"dtypes/*/decoder", "the manifest's decoder of this packed format, against our own"},
    {"errors/*/mixed_devices", "that a CPU tensor among the device's raises"},
    {"memory/*/deterministic", "that five runs in deterministic mode are equal bit for bit"},
    {"memory/counters/*", "the counts of allocated, peak and reserved bytes, empty_cache, and leaks"},
    {"memory/*/*", "the allocator: neighbouring blocks, views' memory, and recovery from an impossible allocation"},
    {"multi_device/*/*", "placement, copies and gradients between two devices, and that mixing them raises"},
    {"operators/*/sparse_*", "the operator on this sparse layout against CPU, and that the result's indices are well formed"},
    {"operators/*/nested", "the operator on strided nested tensors, against CPU"},
    {"operators/*/jagged", "the operator on jagged nested tensors, against CPU"},
    {"operators/*/named", "the names and values of named tensors"},
    {"rng/*/state", "torch.manual_seed, get_rng_state and set_rng_state"},
    {"serialization/*/*", "a round trip through torch.save, map_location, pickle and deepcopy"},
    {"stress/*/churn", "thousands of allocations of random sizes, and growth by resize_"},
    {"stress/*/depth", "an autograd graph that is 1,000 steps deep"},
    {"training/*/casts", "the casts that autocast makes alike on all of PyTorch's devices"},
    {"training/*/gradient_scaling", "that GradScaler skips a step on Inf or NaN, and moves its scale"},
    {"training/*/gradients", "gradients under gradient checkpointing"},
    {"training/*/dropout", "that dropout draws the same mask again under gradient checkpointing"},
    {"training/*/batches", "that a DataLoader's batches reach the device"},
    {"training/*/pinned", "that a DataLoader's batches reach the device from pinned memory"},
    {"training/*/*clipping", "the clipping of gradients by norm and by value"},
    {"training/*/loop", "a training loop under a learning-rate schedule"},
    {"training/*/hooks", "the order of a module's hooks, what they get and what they return"},
    {"training/*/eval", "the module's results on PyTorch's samples, against CPU"},
    {"training/*/train", "the module's results, buffers and gradients on PyTorch's samples, against CPU"},
    {"training/*/*step", "the optimizer's state and parameters after five steps, against CPU"},
    {"workloads/*/*", "a small model, in inference or for three steps of training, against CPU"},

    {"rng/*/seed", "that the seed decides what is drawn"},
    {"rng/*/generator", "that a generator which is passed in decides what is drawn"},
    {"rng/*/distribution", "that what is drawn has the right distribution"},
    {"rng/*/layouts", "the distribution of what is drawn into targets of other layouts"},
    {"autograd/*/upstream", "gradients from expanded, transposed, stepped and offset upstream gradients, and each input's alone"},
    {"autograd/*/gradients", "the overload's gradients, against CPU's"},
    {"*/*/varied_gradients", "the overload's gradients in other layouts, shapes and ranges"},
    {"autograd/*/arguments", "gradients with other dims, options, aliases, lists and repeated indices"},
    {"autograd/*/second", "second derivatives, against CPU's"},
    {"autograd/*/forward_mode", "forward-mode derivatives, against CPU's"},
    {"autograd/*/gradcheck", "the device's gradients against its own finite differences"},
    {"autograd/*/layouts", "gradients of inputs with offsets, strides, expanded axes and lazy bits"},
    {"autograd/*/channels_last", "gradients with inputs and upstream gradients in channels_last"},
    {"autograd/*/shapes", "gradients of empty tensors, at tile tails and at high ranks"},
    {"autograd/*/values", "gradients at extreme values, and over long sums"},
    {"*/*/primitive", "a step that other cases rest on: allocation, a copy, a view or basic arithmetic"},
    {"*/*/forward", "the results of PyTorch's own samples, against CPU's"},
    {"*/*/backward", "the gradients of PyTorch's own samples, against CPU's"},
    {"*/*/errors", "that the device raises on PyTorch's own invalid samples, as CPU does"},
    {"*/*/has_nan", "the results with NaN among the inputs"},
    {"*/*/has_inf", "the results with infinities among the inputs"},
    {"*/*/signed_zero", "the results with -0.0 among the inputs, and their sign where IEEE 754 fixes it"},
    {"*/*/out", "the out= form, also into a target that is empty, too small or too large"},
    {"*/*/inplace", "the in-place form, against CPU"},
    {"*/*/copy", "the copying form of a view, against CPU"},
    {"*/*/foreach", "the form that takes lists of tensors, against CPU"},
    {"*/*/alias", "another name of an operator, against CPU"},
    {"*/*/functional", "this overload's results, against CPU's"},
    {"*/*/specials", "the results with NaN, infinities and -0.0 among the inputs"},
    {"*/*/arguments", "the results with other dims, options, scalars, aliases, lists and dtypes"},
    {"*/*/shapes", "the results on empty tensors, at tile tails and at high ranks"},
    {"*/*/values", "the results at integer limits, extreme values, ties, repeated indices and long sums"},
    {"*/*/layouts", "the results on arguments with offsets, strides, expanded axes and lazy bits"},
    {"*/*/dims", "every dim from -rank, None, empty and unsorted lists of dims, and negative indices"},
    {"*/*/options", "each option off its usual value, and each optional one unset"},
    {"*/*/scalars", "int, float, bool and complex numbers and 0-dim tensors as operands"},
    {"*/*/aliasing", "one tensor passed twice, or as an input and the out="},
    {"*/*/repeat", "calls in a row that differ in one thing, which a stale cache gets wrong"},
    {"*/*/unread", "NaN in what must not be read, such as self at beta=0"},
    {"*/*/lists", "lists of tensors with an empty member, with 300 members and in mixed layouts"},
    {"*/*/empty", "each axis at size 0, and 0-dim tensors"},
    {"*/*/preconditions", "that the device raises where CPU does: on a bad index, dim, extent or dtype"},
    {"*/*/promotion", "a second operand, dtype= and out= in each other claimed dtype"},
    {"*/*/limits", "each integer type's limits, the edges of narrower types, and every pair of signs"},
    {"*/*/cast", "copies in each direction, to each dtype and in both layouts"},
    {"*/*/offset", "each argument, then all, as a view at storage offsets 1, 2, 3 and 1021"},
    {"*/*/strided", "each argument, then all: transposed, permuted, stepped, and with a gap after each row"},
    {"*/*/expanded", "each input with stride 0 along each axis, and size-1 axes to broadcast"},
    {"*/*/lazy_bits", "each complex argument as a conj view, and each real one as a neg view"},
    {"*/*/channels_last", "each argument of rank 4 or 5, then all, in channels_last"},
    {"*/*/tails", "each axis just under, at and just over each power of two up to 4096"},
    {"*/*/high_rank", "ranks 5, 6, 8 and 17, with axes that cannot be merged"},
    {"*/*/range", "large logits, huge and tiny values, zeros, and a large mean with a small variance"},
    {"*/*/ties", "inputs with few distinct values, or with all equal"},
    {"*/*/duplicates", "indices that are repeated"},
    {"*/*/accumulate", "long sums in 16 bits, which a narrow accumulator gets wrong"},
    {"*/*/sweep", "all values of a 16-bit float, or every exponent of float32, through a unary operator"},
    {"*/*/long_axis", "thin tensors with each axis at and past 2^16"},
    {"*/*/long_axis_backward", "gradients of thin tensors with each axis at and past 2^16"},
    {"*/*/large", "an axis past 2^24"},
    {"*/*/huge_stride", "a few elements whose strides span 2^31 and 2^32"},
    {"*/*/huge", "tensors of around 2^31 and 2^32 elements"},
};

constexpr Row kWaysOut[] = {
    {"deselected_by_tier", "give its id to `torchcts run`, or add --all-resource-tiers"},
    {"semantic_level_*", "give its id to `torchcts run`, or ask for its level with --level or the manifest's semantic_level"},
    {"covered_by_narrower_dtype", "give its id to `torchcts run`"},
    {"backend_gate_mismatch", "run it on that vendor's device"},
    {"dtype_*", "claim the dtype in the manifest's supported_dtypes, or add --dtype"},
    {"capability_not_declared", "claim it in the manifest's capabilities"},
    {"device_count", "run it where PyTorch finds two devices"},
    {"op_excluded", "take the operator out of the manifest's skip_ops"},
    {"container_format_not_supported", "claim the format in the manifest's supported_container_formats"},
    {"custom_container_decoder_not_declared", "name a decoder in the manifest's custom_container_decoders"},
    {"oom_not_recoverable", "set the manifest's hardware.oom_recoverable to True"},
    {"resource_limit", "raise --max-tensor-size, --max-device-memory or the manifest's resource_limits, or use a larger machine"},
    {"pending_backend_pack", "add --run-pending-candidates"},
    {"no_device_module", "name the backend's Python module in the manifest's backend_import, and give its device module that function"},
    {"set_device_not_supported", "give the device's module a set_device"},
    {"cpu_contract_unknown", "`torchcts contracts collect` makes a contract for a PyTorch that has no packaged one"},
    {"cpu_*", "none with this PyTorch, whose CPU gives nothing to compare with"},
    {"framework_bug", "none with this PyTorch, whose CPU kernel is at fault"},
    {"unavailable_in_pytorch_runtime", "use a PyTorch that has it"},
    {"coverage_*", "none: the suite cannot test it this way on any device"},
    {"runtime_skip", "the test skipped itself, and its words say why"},
};
// clang-format on

std::string_view Lookup(std::span<const Row> rows, const std::string& name) {
  for (const Row& row : rows) {
    if (fnmatch(row.pattern, name.c_str(), FNM_PATHNAME) == 0) return row.text;
  }
  return "";
}

}  // namespace

std::string_view WhatItChecks(std::string_view id) {
  return Lookup(kChecks, std::string(WithoutDtype(id)));
}

std::string_view WayOut(std::string_view reason) { return Lookup(kWaysOut, std::string(reason)); }

}  // namespace torchcts
