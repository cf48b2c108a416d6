#include "worker/executor/vary/ranks.h"

#include <algorithm>

#include "worker/executor/device/execute.h"
#include "worker/executor/vary/fill.h"

namespace torchcts {
namespace {

using Shapes = std::vector<std::vector<int64_t>>;

// Puts `lead` before the axes of each operand of at least `least_rank`, and of a size argument
// that has as many.
Call Prepend(Call call, const std::vector<int64_t>& lead, int64_t least_rank, bool sizes_too,
             Rng& rng) {
  std::vector<std::vector<int64_t>> sizes;
  for (const Operand& operand : call.operands) {
    std::vector<int64_t>& shape = sizes.emplace_back(operand.values.sizes().vec());
    if (operand.values.dim() >= least_rank && IsResizable(call, operand))
      shape.insert(shape.begin(), lead.begin(), lead.end());
  }
  for (size_t i = 0; i < call.args.size() && sizes_too; ++i) {
    if (!call.op->params[i].IsSize() || !call.args[i].value.isIntList()) continue;
    std::vector<int64_t> shape = call.args[i].value.toIntVector();
    shape.insert(shape.begin(), lead.begin(), lead.end());
    call.args[i].value = shape;
  }
  SetDims(call, [&](int64_t dim) { return dim < 0 ? dim : dim + std::ssize(lead); });
  // A permutation has to name the new axes too.
  if (const int dims = call.op->Find("dims"); dims >= 0 && call.op->family == "permute") {
    std::vector<int64_t> order = call.args[dims].value.toIntVector();
    for (int64_t axis = 0; axis < std::ssize(lead); ++axis) order.push_back(axis);
    call.args[dims].value = order;
  }
  Reshape(call, sizes, rng);
  return call;
}

// Takes the shapes if CPU does.
bool TryShapes(Trial& trial, const Shapes& sizes, Rng& rng) {
  Call call = trial.call;
  Reshape(call, sizes, rng);
  if (!CpuAccepts(call)) return false;
  trial.call = std::move(call);
  return SizeTargets(trial);
}

}  // namespace

void SetDims(Call& call, const std::function<int64_t(int64_t)>& change) {
  for (size_t i = 0; i < call.args.size(); ++i) {
    c10::IValue& value = call.args[i].value;
    if (!call.op->params[i].IsDim() || value.isNone()) continue;
    std::vector<int64_t> dims = value.isInt() ? std::vector{value.toInt()} : value.toIntVector();
    std::ranges::transform(dims, dims.begin(), change);
    value = value.isInt() ? c10::IValue(dims[0]) : c10::IValue(dims);
  }
}

bool CanRaiseRank(const Call& call) {
  const Rules& rules = call.op->rules;
  return !rules.Names(Rule::kCategory, "conv") &&
         (!rules.Has(Rule::kUnchecked) || rules.Names(Rule::kUnchecked, "same_shape") ||
          rules.Names(Rule::kUnchecked, "any_rank")) &&
         std::ranges::none_of(call.operands,
                              [](const Operand& o) { return o.values.numel() > 2048; });
}

bool RaiseRank(Trial& trial, int64_t rank, std::optional<int64_t> dim, Rng& rng) {
  int64_t highest = 0;
  int64_t elements = 1;
  for (const Operand& operand : trial.call.operands) {
    highest = std::max(highest, operand.values.dim());
    elements = std::max(elements, operand.values.numel());
  }
  std::vector<int64_t> lead;
  for (; highest + std::ssize(lead) < rank; elements *= lead.back())
    lead.push_back(elements <= 1024 ? 2 : 1);
  rng.Shuffle(lead);
  for (const auto& [least_rank, sizes_too] :
       {std::pair(highest, false), {highest, true}, {1, false}}) {
    Call call = Prepend(trial.call, lead, least_rank, sizes_too, rng);
    if (dim && call.Value("dim").isInt()) call.args[call.op->Find("dim")].value = *dim;
    if (dim && call.Value("dim").isIntList())
      call.args[call.op->Find("dim")].value = std::vector{*dim};
    if (lead.empty() || !CpuAccepts(call)) continue;
    trial.call = std::move(call);
    return SizeTargets(trial);
  }
  return false;
}

bool MakeImages(Trial& trial, int operand, int64_t channels, Rng& rng) {
  const Call& call = trial.call;
  Shapes sizes;
  for (const Operand& each : call.operands) sizes.push_back(each.values.sizes().vec());
  if (call.op->pointwise) {
    // A 0-dim operand may have to stay one.
    for (const int64_t least_rank : {1, 0}) {
      for (int i = 0; i < std::ssize(sizes); ++i) {
        if (IsResizable(call, call.operands[i]) &&
            (call.operands[i].values.dim() >= least_rank || i == operand)) {
          sizes[i] = {2, channels, 3, 2};
        }
      }
      if (TryShapes(trial, sizes, rng)) return true;
    }
    return false;
  }
  if (RaiseRank(trial, 4, {}, rng) && call.operands[operand].values.dim() == 4) return true;
  if (call.op->rules.Has(Rule::kUnchecked) || call.operands[operand].values.dim() > 3) return false;
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = call.operands[i].values.sizes().vec();
  sizes[operand].insert(sizes[operand].begin(), 4 - sizes[operand].size(), 2);
  return TryShapes(trial, sizes, rng);
}

}  // namespace torchcts
