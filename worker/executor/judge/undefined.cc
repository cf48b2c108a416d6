#include "worker/executor/judge/undefined.h"

#include <map>

#include "worker/executor/base/tensors.h"

namespace torchcts {
namespace {

// What a write should have left at its indices, and what is there.
using Written = std::pair<at::Tensor, at::Tensor>;

const at::Tensor& Values(const Call& call, std::string_view param) {
  return call.Tensor(param)->values;
}

Written Scattered(const Call& call, const at::Tensor& result) {
  const at::Tensor& index = Values(call, "index");
  at::Tensor source = Values(call, "src");
  for (int64_t axis = 0; axis < std::min(index.dim(), source.dim()); ++axis) {
    source = source.narrow(axis, 0, index.size(axis));
  }
  return {source, result.gather(call.Value("dim").toInt(), index)};
}

Written Put(const Call& call, const at::Tensor& result) {
  return {Values(call, "source").view({-1}), result.take(Values(call, "index").view({-1}))};
}

Written IndexCopied(const Call& call, const at::Tensor& result) {
  return {Values(call, "source"),
          result.index_select(call.Value("dim").toInt(), Values(call, "index"))};
}

Written IndexPut(const Call& call, const at::Tensor& result) {
  c10::List<std::optional<at::Tensor>> indices;
  for (const int i : call.args[call.op->Find("indices")].operands) {
    indices.push_back(i < 0 ? std::nullopt : std::optional(call.operands[i].values));
  }
  return {Values(call, "values"), result.index(indices)};
}

Written Unpooled(const Call& call, const at::Tensor& result) {
  const auto spatial = static_cast<int64_t>(call.Value("output_size").toIntVector().size());
  return {Values(call, "self").flatten(-spatial),
          result.flatten(-spatial).gather(-1, Values(call, "indices").flatten(-spatial))};
}

const std::map<std::string_view, Written (*)(const Call&, const at::Tensor&)> kWrites = {
    {"scatter", Scattered},
    {"put", Put},
    {"index_copy", IndexCopied},
    {"index_put", IndexPut},
    {"unpool", Unpooled}};

bool IsTrue(const c10::IValue& value) { return value.isBool() && value.toBool(); }

// How many elements a normalisation takes each mean over.
int64_t GroupSize(const Call& call) {
  const at::Tensor& input = call.operands[0].values;
  if (call.Value("normalized_shape").isIntList()) {
    return c10::multiply_integers(call.Value("normalized_shape").toIntVector());
  }
  if (input.dim() < 2 || input.numel() == 0) return INT64_MAX;
  if (call.Value("num_groups").isInt()) {
    return input.numel() / input.size(0) / call.Value("num_groups").toInt();
  }
  if (IsTrue(call.Value("use_input_stats"))) return input.numel() / input.size(0) / input.size(1);
  return IsTrue(call.Value("training")) ? input.numel() / input.size(1) : INT64_MAX;
}

}  // namespace

bool HasEmptyWindows(const Call& call) {
  if (!call.op->rules.Names(Rule::kUndefined, "dilated")) return false;
  const std::vector<int64_t> dilations = call.Value("dilation").toIntVector();
  const c10::IntArrayRef sizes = call.operands[0].values.sizes();
  for (size_t i = 1; i <= std::min(dilations.size(), sizes.size()); ++i) {
    const int64_t extent = sizes[sizes.size() - i];
    if (extent > 0 && dilations[dilations.size() - i] > extent) return true;
  }
  return false;
}

bool NormalisesToConstants(const Call& call) {
  return call.op->rules.Names(Rule::kUndefined, "normalises") && GroupSize(call) <= 2;
}

std::string WhyUndefined(const Trial& trial, const Outcome& reference) {
  const Call& call = trial.call;
  const std::string_view kind = call.op->rules.Word(Rule::kUndefined);
  if (kind == "attention" && IsTrue(call.Value("is_causal")) && call.Tensor("attn_mask")) {
    return "only CPU takes both a mask and is_causal";
  }
  if (kind == "attention" &&
      call.Tensor("key")->values.size(-2) != call.Tensor("value")->values.size(-2)) {
    return "only CPU takes more keys than values, or fewer, and it then reads past them";
  }
  if (kind == "driver" && call.Value("driver").isString() &&
      call.Value("driver").toStringRef() != "gels") {
    return "only CPU has this driver";
  }
  if (trial.expect == Trial::kGradients && call.Value("sorted").isBool() &&
      !IsTrue(call.Value("sorted"))) {
    return "the order of its results is free, so no fixed upstream gradient fits them";
  }
  const auto write = kWrites.find(kind);
  if (write == kWrites.end() || trial.expect != Trial::kResult ||
      IsTrue(call.Value("accumulate")) || reference.outputs[0].values.numel() == 0) {
    return "";
  }
  bool lost = false;
  Catch([&] {  // What raises here has no indices to speak of.
    const auto [meant, found] = write->second(call, Widened(reference.outputs[0].values));
    lost = !found.isclose(Widened(meant), 0, 0, /*equal_nan=*/true).all().item<bool>();
  });
  return lost ? "two different values are written to one element" : "";
}

}  // namespace torchcts
