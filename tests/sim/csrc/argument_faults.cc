// Faults in scalars, options, dims and indices.
#include <algorithm>
#include <cmath>

#include "call.h"
#include "reorder.h"

namespace sim {
namespace {

// Runs with what `change` gives for the selected arguments that qualify, if it gives anything.
Outcome RunWithChanged(
    const Call& call, bool (*qualifies)(const c10::Argument&),
    c10::function_ref<std::optional<c10::IValue>(const c10::Argument&, const c10::IValue&)>
        change) {
  Call bent = call;
  bool changed = false;
  for (size_t i = 0; i < bent.args.size(); ++i) {
    const c10::Argument& argument = call.op().arguments()[i];
    if (!qualifies(argument) || !call.Selects(i)) continue;
    if (std::optional<c10::IValue> other = change(argument, call.args[i])) {
      bent.args[i] = *std::move(other);
      changed = true;
    }
  }
  return changed ? Outcome(bent.Run()) : std::nullopt;
}

using Change = std::optional<c10::IValue>;

bool IsNumber(const c10::Argument& argument) {
  // A grad_factor is only kept for the backward pass.
  return argument.name() != "grad_factor" && (KindOf(argument) == c10::TypeKind::NumberType ||
                                              KindOf(argument) == c10::TypeKind::FloatType);
}

bool TakesFractions(const Operator& op) {
  return IsDeterministic(op) && !op.Is("bitwise_* __*shift__");
}

Outcome ScalarTruncated(const Call& call) {
  return RunWithChanged(call, IsNumber, [](const auto& /*argument*/, const c10::IValue& value) {
    if (!value.isDouble() || !std::isfinite(value.toDouble())) return Change();
    const double whole = std::trunc(value.toDouble());
    return whole == value.toDouble() ? Change() : Change(whole);
  });
}

Outcome IgnoredArgument(const Call& call) {
  return RunWithChanged(call, IsOption, [](const c10::Argument& argument, const auto& value) {
    return IsNeutral(argument, value) ? Change() : Change(NeutralValue(argument));
  });
}

bool IsBuiltIn(const c10::Argument& argument) {
  return IsNumber(argument) || IsDim(argument) ||
         (IsOption(argument) && KindOf(argument) == c10::TypeKind::BoolType);
}

// A compiled kernel is cached by shape and dtype, with the scalars of its first call built in.
Outcome StaleScalar(const Call& call) {
  return RunWithChanged(call, IsBuiltIn, [&](const c10::Argument& argument, const auto& value) {
    c10::IValue first = call.FirstSeen(argument.name(), value);
    return SameValue(first, value) ? Change() : Change(std::move(first));
  });
}

// Negative dims are clamped to 0, not wrapped.
Outcome NegativeDim(const Call& call) {
  return RunWithChanged(call, IsDim, [](const auto& /*argument*/, const c10::IValue& value) {
    if (value.isInt()) return value.toInt() < 0 ? Change(0) : Change();
    if (!value.isIntList()) return Change();
    std::vector<int64_t> dims = value.toIntVector();
    std::ranges::replace_if(dims, [](int64_t dim) { return dim < 0; }, 0);
    return dims == value.toIntVector() ? Change() : Change(dims);
  });
}

// Their callers wrap the dims first, and they do not take negative ones.
bool WrapsDims(const Operator& op) { return ReadsValues(op) && !op.Is("_fft_* _weight_norm*"); }

bool IsDimList(const c10::Argument& argument) {
  return IsDim(argument) && KindOf(argument) == c10::TypeKind::ListType;
}

// Walks the dims beside the axes, and so misses any that is out of order.
Outcome UnsortedDims(const Call& call) {
  return RunWithChanged(call, IsDimList, [](const auto& /*argument*/, const c10::IValue& value) {
    if (!value.isIntList()) return Change();
    std::vector<int64_t> dims = value.toIntVector();
    dims.erase(std::ranges::is_sorted_until(dims), dims.end());
    return dims == value.toIntVector() ? Change() : Change(dims);
  });
}

bool WrapsIndices(const Operator& op) {
  return ReadsValues(op) && op.Is("index index_put _index_put_impl take put index_fill");
}

Outcome NegativeIndex(const Call& call) {
  const auto is_index = [](const c10::Argument& argument) { return IsIndex(argument); };
  return RunWithChanged(call, is_index, [](const auto& /*argument*/, c10::IValue value) {
    bool negative = false;
    MapTensors(value, [&](const Tensor& index) {
      if (!index.is_signed() || !Any(index.lt(0))) return index;
      negative = true;
      return index.clamp_min(0);
    });
    return negative ? Change(std::move(value)) : Change();
  });
}

bool ScalesSelf(const Operator& op) {
  return ReadsValues(op) && op.Is("addmm addmv addbmm baddbmm addr _addmm_activation");
}

// Multiplies self by beta even where that is 0.
Outcome BetaZero(const Call& call) {
  const Tensor& self = call.args[0].toTensor();
  if (call.Get("beta").toScalar().toComplexDouble() != 0.0 || !Any(self.isfinite().logical_not())) {
    return std::nullopt;
  }
  return Recompute(call, [&] { return Tensors{DryRun(call)[0].add(self.mul(0))}; });
}

bool CanAccumulate(const Operator& op) {
  return ReadsValues(op) &&
         (op.Is("index_add scatter_add embedding_dense_backward") || op.Has("accumulate"));
}

// Adds without atomics, so that of several writes to one place only the last counts.
Outcome DuplicatesLost(const Call& call) {
  if (const c10::IValue& adds = call.Get("accumulate"); adds.isBool() && !adds.toBool()) {
    return std::nullopt;
  }
  return Recompute(call, [&]() -> Tensors {
    std::optional<ScatteredWrites> writes = FindWrites(call);
    if (!writes) return {};
    const Tensor lost = writes->Overwritten();
    if (!Any(lost)) return {};
    writes->source = writes->source.masked_fill(lost, 0);
    return DryRun(writes->Into(call));
  });
}

bool CanBeStable(const Operator& op) { return op.Is("sort") && op.Has("stable"); }

Outcome UnstableSort(const Call& call) {
  return IsStable(call) ? TiesFromTheEnd(call) : std::nullopt;
}

bool PromisesFirstTie(const Operator& op) {
  return op.Is("argmax argmin max min") && op.Has("dim");
}

bool Ranks(const Operator& op) { return op.Is("sort topk") && ReadsValues(op); }

// Finds each index by searching for the value, so that equal values all get the same one.
Outcome RepeatedTieIndex(const Call& call) {
  return Recompute(call, [&]() -> Tensors {
    const int64_t dim = call.Get("dim").toInt();
    Tensors right = DryRun(call);
    const Tensor &values = right[0], &indices = right[1];
    if (values.dim() == 0 || values.size(dim) < 2) return {};
    const Tensor tied = values.slice(dim, 1).eq(values.slice(dim, 0, -1));
    if (!Any(tied)) return {};
    indices.slice(dim, 1).copy_(indices.slice(dim, 0, -1).where(tied, indices.slice(dim, 1)));
    return right;
  });
}

constexpr Kind kArgumentFaults[] = {
    {"scalar_truncated", ScalarTruncated, TakesFractions, ArgumentNames<IsNumber>},
    {"ignored_argument", IgnoredArgument, IsDeterministic, ArgumentNames<IsOption>},
    {"stale_scalar", StaleScalar, IsDeterministic, ArgumentNames<IsBuiltIn>},
    {"negative_dim", NegativeDim, WrapsDims, ArgumentNames<IsDim>},
    {"unsorted_dims", UnsortedDims, ReadsValues, ArgumentNames<IsDimList>},
    {"negative_index", NegativeIndex, WrapsIndices},
    {"beta_zero", BetaZero, ScalesSelf, nullptr, kFloats},
    {"duplicates_lost", DuplicatesLost, CanAccumulate},
    {"unstable_sort", UnstableSort, CanBeStable},
    {"last_tie", TiesFromTheEnd, PromisesFirstTie},
    {"repeated_tie_index", RepeatedTieIndex, Ranks},
};

}  // namespace

std::span<const Kind> ArgumentFaults() { return kArgumentFaults; }

}  // namespace sim
