// Faults that wait for a size, a rank, a list's length, or two conditions at once.
#include <ATen/ops/arange.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "call.h"

namespace sim {
namespace {

// Where the last, partial tile starts. 0 if there is none, or it is the only one.
int64_t TailStart(int64_t length, int64_t tile) {
  return length % tile == 0 ? 0 : length / tile * tile;
}

int64_t LastExtent(const Tensor& tensor) { return tensor.dim() == 0 ? 1 : tensor.size(-1); }

bool ComputesArray(const Operator& op) { return IsDeterministic(op) && !GivesOneNumber(op); }

Outcome TailUnwritten(const Call& call) {
  Stack results = call.Run();
  for (const Tensor& output : call.Outputs(results)) {
    const int64_t start = TailStart(output.numel(), call.Number(64));
    if (start == 0) continue;
    const Tensor values = output.flatten().clone();
    values.slice(0, start).zero_();
    output.copy_(values.view(output.sizes()));
  }
  return results;
}

bool ReadsArray(const Operator& op) { return ReadsValues(op) && !ArrayNames(op).empty(); }

Outcome TailUnread(const Call& call) {
  return Misread(call, [&](const Tensor& input) {
    const int64_t start = TailStart(LastExtent(input), call.Number(64));
    if (start == 0) return Tensor();
    Tensor read = input.clone();
    read.slice(-1, start).zero_();
    return read;
  });
}

bool FindsExtreme(const Operator& op) {
  return op.Is(
             "max min amax amin aminmax max_pool2d_with_indices max_pool3d_with_indices "
             "adaptive_max_pool2d adaptive_max_pool3d") &&
         ReadsValues(op);
}

// The last tile is filled up with zeros, which take part.
Outcome PaddingWins(const Call& call) {
  const Tensors inputs = call.Inputs();
  if (inputs.empty() || TailStart(LastExtent(inputs[0]), call.Number(64)) == 0) return std::nullopt;
  Stack results = call.Run();
  const Tensor extreme = call.Outputs(results)[0];
  extreme.masked_fill_(call.op().Is("min amin aminmax") ? extreme.gt(0) : extreme.lt(0), 0);
  return results;
}

Parameters AxisNames(const Operator& op) {
  return TakesAnyRank(op) ? Parameters{"any", "first", "last"} : Parameters{"any"};
}

// Positions along an axis are held in 16 bits, as in a launch grid's second dimension.
Outcome LongAxis(const Call& call) {
  constexpr int64_t kPositions = 65536;
  const std::string& which = call.fault().parameter;
  const auto wrapped = [&](const Tensor& tensor) {
    for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
      if ((which == "first" && axis > 0) || (which == "last" && axis < tensor.dim() - 1)) continue;
      if (tensor.size(axis) <= kPositions) continue;
      return tensor.index_select(axis, at::arange(tensor.size(axis)).remainder(kPositions));
    }
    return Tensor();
  };
  if (HasInput(call.op())) return Misread(call, wrapped);
  Stack results = call.Run();
  for (const Tensor& output : call.Outputs(results)) {
    if (const Tensor values = wrapped(output); values.defined()) output.copy_(values);
  }
  return results;
}

bool DependsOnPosition(const Operator& op) {
  return ReadsArray(op) ||
         (IsDeterministic(op) && op.Is("arange range linspace logspace *_window"));
}

Outcome SpoilIf(const Call& call, c10::function_ref<bool(const Tensor&)> test) {
  return AnyInput(call, test) ? Outcome(RunAndSpoil(call)) : std::nullopt;
}

Outcome IndexOverflow(const Call& call) {
  return SpoilIf(call, [](const Tensor& input) {
    return std::max(input.numel(), Span(input.sizes(), input.strides())) >
           std::numeric_limits<int32_t>::max();
  });
}

Outcome HighRank(const Call& call) {
  return SpoilIf(call, [&](const Tensor& input) { return input.dim() > call.Number(4); });
}

bool IsEmpty(const Tensor& tensor) { return tensor.numel() == 0; }

Outcome EmptyInput(const Call& call) {
  if (!AnyInput(call, IsEmpty)) return std::nullopt;
  TORCH_CHECK(false, "sim: aten::", call.op().name, " launched a grid of no blocks");
}

bool Contracts(const Operator& op) {
  return ReadsValues(op) && op.Is(
                                "sum nansum prod mean all any logsumexp count_nonzero norm "
                                "linalg_vector_norm mm bmm addmm addbmm baddbmm addmv mv dot "
                                "vdot trace _cdist_forward _trilinear");
}

Outcome EmptyContraction(const Call& call) { return SpoilIf(call, IsEmpty); }

bool TakesZeroDim(const Operator& op) {
  return TakesAnyRank(op) && !op.Is(
                                 "cat _chunk_cat *diag* glu* linalg_cross renorm _fft_* index "
                                 "*_layer_norm _weight_norm* select* slice* narrow* split* "
                                 "unbind* unique_dim* rot90 *per_channel* _masked_softmax*");
}

Outcome ZeroDim(const Call& call) {
  const Tensors inputs = call.Inputs();
  return !inputs.empty() && inputs[0].dim() == 0 ? Outcome(RunAndSpoil(call)) : std::nullopt;
}

bool ReadsList(const Operator& op) {
  return ReadsValues(op) && !op.Is("_scaled_mm_v2") &&
         std::ranges::any_of(op.arguments(), [](const c10::Argument& argument) {
           return IsInput(argument) && !IsIndex(argument) &&
                  KindOf(argument) == c10::TypeKind::ListType;
         });
}

Tensors FirstList(const Call& call) {
  const auto list = std::ranges::find_if(call.args, &c10::IValue::isTensorList);
  return list == call.args.end() ? Tensors() : list->toTensorVector();
}

// Members from `first` on are not read, and not written in place.
Outcome DropMembers(const Call& call, size_t first) {
  if (first >= FirstList(call).size()) return std::nullopt;
  Call shorter = call;
  for (c10::IValue& argument : shorter.args) {
    if (!argument.isTensorList()) continue;
    size_t position = 0;
    MapTensors(argument, [&](const Tensor& member) {
      return position++ < first ? member : member.new_zeros(member.sizes());
    });
  }
  return shorter.Run();
}

Outcome ListEmptyMember(const Call& call) {
  const Tensors list = FirstList(call);
  return DropMembers(call, std::ranges::find_if(list, IsEmpty) - list.begin());
}

Outcome ListLimit(const Call& call) { return DropMembers(call, call.Number(64)); }

struct Condition {
  std::string_view name;
  // Conditions of one group are never paired.
  std::string_view group;
  bool (*holds)(const Call&);
  bool (*possible)(const Operator&);
};

template <bool (*kTest)(const Tensor&)>
bool SomeInput(const Call& call) {
  return AnyInput(call, kTest);
}

bool HasOffset(const Tensor& tensor) { return tensor.storage_offset() > 0; }
bool IsNarrow(const Tensor& tensor) {
  return tensor.itemsize() <= 2 && tensor.dtype() != at::kBool;
}
bool IsLong(const Tensor& tensor) {
  return std::ranges::any_of(tensor.sizes(), [](int64_t extent) { return extent > 128; });
}

bool HasOption(const Operator& op) { return std::ranges::any_of(op.arguments(), IsOption); }
bool CanBeExpanded(const Operator& op) { return !ReadOnlyArrayNames(op).empty(); }

bool UsesOption(const Call& call) {
  for (size_t i = 0; i < call.args.size(); ++i) {
    const c10::Argument& argument = call.op().arguments()[i];
    if (IsOption(argument) && !IsNeutral(argument, call.args[i])) return true;
  }
  return false;
}

constexpr Condition kConditions[] = {
    {"offset", "offset", SomeInput<HasOffset>, Always},
    {"strided", "strides", SomeInput<IsStrided>, Always},
    {"expanded", "strides", SomeInput<IsExpanded>, CanBeExpanded},
    {"channels_last", "strides", SomeInput<IsChannelsLast>, TakesImages},
    {"long", "size", SomeInput<IsLong>, Always},
    {"narrow", "dtype", SomeInput<IsNarrow>, TakesAnyRank},
    {"option", "option", UsesOption, HasOption},
};

Parameters ConditionPairs(const Operator& op) {
  Parameters pairs;
  for (const Condition* a = kConditions; a != std::end(kConditions); ++a) {
    if (!a->possible(op)) continue;
    for (const Condition* b = a + 1; b != std::end(kConditions); ++b) {
      if (a->group != b->group && b->possible(op)) pairs.push_back(c10::str(a->name, "+", b->name));
    }
  }
  return pairs;
}

Outcome TwoConditions(const Call& call) {
  std::string names = call.fault().parameter.empty() ? "offset+strided" : call.fault().parameter;
  std::ranges::replace(names, '+', ' ');
  for (const Condition& condition : kConditions) {
    if (Among(condition.name, names) && !condition.holds(call)) return std::nullopt;
  }
  return RunAndSpoil(call);
}

constexpr auto kTiles = Numbers<32, 64, 256, 1024>;

constexpr Kind kShapeFaults[] = {
    {"tail_unwritten", TailUnwritten, ComputesArray, kTiles},
    {"tail_unread", TailUnread, ReadsArray, kTiles},
    {"padding_wins", PaddingWins, FindsExtreme, kTiles},
    {"long_axis", LongAxis, DependsOnPosition, AxisNames},
    {"index_overflow", IndexOverflow, TakesAnyRank},
    {"high_rank", HighRank, TakesAnyRank, Numbers<4, 5, 8>},
    {"empty_input", EmptyInput, ReadsArray},
    {"empty_contraction", EmptyContraction, Contracts},
    {"zero_dim", ZeroDim, TakesZeroDim},
    {"list_empty_member", ListEmptyMember, ReadsList},
    {"list_limit", ListLimit, ReadsList, Numbers<32, 64, 110>},
    {"two_conditions", TwoConditions, ReadsArray, ConditionPairs},
};

}  // namespace

std::span<const Kind> ShapeFaults() { return kShapeFaults; }

}  // namespace sim
