// Other extents, ranks and list lengths.
#include <algorithm>
#include <numeric>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/device/footprint.h"
#include "worker/executor/device/host_memory.h"
#include "worker/executor/vary/fill.h"
#include "worker/executor/vary/ranks.h"
#include "worker/executor/vary/variation.h"

namespace torchcts {
namespace {

constexpr int64_t kLongestSquare = 65;
constexpr int kManyMembers = 300;

// Data that makes the last element along an axis decide the result, or lets padding win if it is
// read. Bounds are shares of the data's largest magnitude.
struct Pattern {
  const char* name;
  double body_low, body_high, last;
};
constexpr Pattern kPatterns[] = {{"", 0, 0, 0},
                                 {":last", 0, 0, 1},
                                 {":positive", 0.5, 1, 0.125},
                                 {":negative", -1, -0.5, -0.125}};

void Paint(Call& call, const AxisGroup& group, const Pattern& pattern, Rng& rng) {
  for (const Slot& slot : group.slots) {
    if (std::ranges::count(FreeOperands(call), slot.operand) == 0 ||
        call.op->rules.Has(Rule::kFill))
      continue;
    Operand& operand = call.operands[slot.operand];
    const Dtype dtype = operand.values.scalar_type();
    const int64_t extent = operand.values.size(slot.position);
    const auto [low, high] = FiniteRange(operand.values.view({-1}).slice(0, 0, 1024));
    // Negative data is not for an operand that had none: it may be a probability or unsigned.
    const double size = (pattern.last < 0 && low >= 0 ? -1 : 1) * std::max(-low, high);
    // A body this small still counts in a sum, but no more than the last element.
    const double faint =
        pattern.last == 1 && IsInexact(dtype) ? 1.0 / static_cast<double>(extent) : 0;
    const auto body = std::minmax({size * pattern.body_low, size * (pattern.body_high + faint)});
    const at::Tensor values =
        RandomTensor(operand.values.sizes(), dtype, body.first, body.second, rng);
    values.select(slot.position, -1).copy_(Cast(TensorOf({size * pattern.last}), dtype)[0]);
    operand.Set(values);
  }
}

int64_t LongestExtent(const Call& call, const AxisGroup& group) {
  const std::string_view tabled = call.op->rules.Word(Rule::kMaxExtent);
  int64_t longest = INT64_MAX;
  if (tabled == "countable") {
    const double epsilon = LimitsOf(call.operands[0].values.scalar_type()).epsilon;
    if (group.slots.front().param >= 0 && epsilon > 1e-4) longest = std::llround(1 / epsilon);
  } else if (!tabled.empty()) {
    longest = std::stoll(std::string(tabled));
  }
  // A batch of matrices costs only in proportion.
  const Slot& first = group.slots.front();
  if (first.operand >= 0 && call.op->rules.Names(Rule::kCategory, "linalg") &&
      first.position < call.operands[first.operand].values.dim() - 2) {
    longest = std::max<int64_t>(longest, 65538);
  }
  // It may return a tensor for each element of the axis.
  const auto& returns = call.op->handle.schema().returns();
  const bool splits = call.op->Find("dim") >= 0 && call.op->Find("chunks") < 0 &&
                      call.op->Find("sections") < 0 &&
                      (returns.empty() || returns[0].type()->kind() == c10::TypeKind::ListType);
  if (splits) longest = std::min<int64_t>(longest, 257);
  return group.square ? std::min(longest, kLongestSquare) : longest;
}

// Each axis alone at each extent. An extent's pattern does not depend on the seed, so that names
// last.
void ListExtents(const Call& call, const Axes& axes, const std::vector<int64_t>& extents,
                 const std::vector<int64_t>& essential, Changes& changes) {
  const bool orders = call.op->rules.Has(Rule::kOrders);
  const bool reduces = !call.op->pointwise && (call.op->rules.Has(Rule::kSumLike) || orders ||
                                               call.op->rules.Names(Rule::kCategory, "reduction"));
  for (size_t group = 0; group < axes.size(); ++group) {
    for (size_t i = 0; i < extents.size(); ++i) {
      const int64_t extent = extents[i];
      const bool is_essential = std::ranges::count(essential, extent) > 0;
      if (extent > LongestExtent(call, axes[group]) ||
          (extent > 4097 && !is_essential && call.op->rules.Has(Rule::kMaxExtent)))
        continue;
      for (size_t p = 0; p < (reduces ? std::size(kPatterns) : 1); ++p) {
        // An essential extent has the deciding value last, and a short one plain data as well.
        // Padding can win only where elements are compared.
        const bool wanted = p == 1 || (extent < 1 << 16 ? p == 0 || (orders && extent > 1024)
                                                        : orders && p == 2 && extent < 1 << 20);
        if (reduces && !(is_essential ? wanted : p == i % std::size(kPatterns))) continue;
        const std::string name = Cat(axes[group].name, '=', extent, kPatterns[p].name);
        const auto apply = [=, &axes](Trial& trial, Rng& rng) {
          trial.max_bytes = std::max<size_t>(trial.max_bytes, extent * 40);
          if (!Grow(trial.call, axes, group, extent, rng)) return false;
          if (p > 0) Paint(trial.call, axes[group], kPatterns[p], rng);
          // Guards, where a kernel is most likely to run over the end.
          if (extent % 8 != 0 && extent < 1 << 16 && SizeTargets(trial)) {
            for (Operand& operand : trial.call.operands) Offset(operand, 0);
            return true;
          }
          return SizeTargets(trial);
        };
        changes.push_back({name, is_essential ? "grown" : "", apply, name, is_essential,
                           /*crossed=*/is_essential && extent > 128});
      }
    }
  }
}

void ListTails(const Call& call, const Surroundings& around, Changes& changes) {
  std::vector<int64_t> extents;
  for (int64_t power = 8; power <= 4096; power *= 2)
    extents.insert(extents.end(), {power - 1, power, power + 1});
  extents.push_back(1100);  // A long tail after a tile of any usual size.
  ListExtents(call, around.axes, extents, {33, 256, 1100}, changes);
  // Some kernels switch only when every axis is past a tile.
  for (const int64_t extent : {5, 17, 33, 65, 129}) {
    if (around.axes.size() < 2 || (call.op->has_out && extent > 33)) break;
    changes.push_back({Cat("all=", extent), "", [=, &axes = around.axes](Trial& trial, Rng& rng) {
                         std::vector<int64_t> extents;
                         for (const AxisGroup& group : axes) {
                           extents.push_back(std::min(extent + 2 * std::ssize(extents),
                                                      LongestExtent(trial.call, group)));
                         }
                         return Resize(trial.call, axes, extents, 1 << 15, rng) &&
                                SizeTargets(trial);
                       }});
  }
}

void ListLongAxes(const Call& call, const Surroundings& around, Changes& changes) {
  ListExtents(call, around.axes, {(1 << 15) + 1, 65535, 65536, 65538, (1 << 20) + 1}, {65538},
              changes);
  // These cost the most. Every axis passes 2^16, and the other extents need only some axis.
  for (Change& change : changes) {
    change.condition = "";
    const std::string extent = change.name.substr(change.name.find('='));
    if (!change.essential && !extent.starts_with("=65536")) change.point = extent;
  }
}

void ListLargeAxes(const Call& call, const Surroundings& around, Changes& changes) {
  // A transform of a length with a large prime factor takes CPU many seconds.
  const int64_t extent = call.op->rules.Names(Rule::kCategory, "fft") ? 17 << 20 : (1 << 24) + 3;
  ListExtents(call, around.axes, {extent}, {extent}, changes);
  // That many channels or weights take CPU minutes.
  if (call.op->rules.Names(Rule::kCategory, "conv")) {
    const std::string width = Cat(call.OperandName(0), '.', call.operands[0].values.dim() - 1, '=');
    std::erase_if(changes, [&](const Change& change) { return !change.name.starts_with(width); });
  }
  for (Change& change : changes) {
    change.condition = "";
    change.point = change.name.substr(change.name.find('='));  // One axis will do.
  }
}

void ListHugeAxes(const Call& call, const Surroundings& around, Changes& changes) {
  if (call.DataOperands().size() > 2 || around.axes.size() != 1) return;
  const std::vector<int64_t> extents = {(int64_t{1} << 31) - 1, (int64_t{1} << 31) + 9,
                                        (int64_t{1} << 32) - 1, (int64_t{1} << 32) + 9};
  for (const int64_t extent : extents) {
    const auto apply = [=, &around_axes = around.axes, dtype = around.dtype,
                        &settings = around.settings](Trial& trial, Rng& rng) {
      const size_t bytes = static_cast<size_t>(extent) * c10::elementSize(dtype);
      const size_t tensors = trial.call.operands.size() + trial.call.op->pointwise;
      // Before the values are made, which alone may be too much.
      const std::string shortfall =
          Shortfall(Footprint::Of(bytes, std::max<size_t>(tensors, 1)), settings);
      if (!shortfall.empty()) throw TooLarge(shortfall);
      // Values, the reference's and the device's copies, and what is read back; of each tensor.
      RequireHostMemory(4 * tensors * bytes);
      trial.max_bytes = bytes + 1024;
      if (!Grow(trial.call, around_axes, 0, extent, rng)) return false;
      if (!trial.call.op->pointwise) Paint(trial.call, around_axes[0], kPatterns[1], rng);
      return SizeTargets(trial);
    };
    changes.push_back({Cat(around.axes[0].name, '=', extent), "", apply, Cat(extent)});
  }
}

// Whether any axis can move is CPU's to say.
bool HasAxes(const Call& call, Dtype) {
  return std::ranges::any_of(call.op->params, &Param::IsSize) ||
         std::ranges::any_of(call.operands,
                             [](const Operand& operand) { return operand.values.dim() > 0; });
}

bool IsTabledHuge(const Call& call, Dtype) {
  return call.op->rules.Has(Rule::kHuge) && !call.op->foreach;
}

void ListEmpty(const Call& call, const Surroundings& around, Changes& changes) {
  const Rules& rules = call.op->rules;
  // The callers of these see to empty inputs themselves.
  if (rules.Names(Rule::kUnchecked, "tied")) return;
  for (size_t group = 0; group < around.axes.size(); ++group) {
    changes.push_back(
        {around.axes[group].name + "=0", "empty", [=, &axes = around.axes](Trial& trial, Rng& rng) {
           return Resize(trial.call, {axes[group]}, {0}, INT64_MAX, rng) && SizeTargets(trial);
         }});
  }
  if (rules.Names(Rule::kUnchecked, "batch")) return;
  for (const int64_t dim : {0, -1}) {
    if (call.operands.empty() || (dim != 0 && std::ranges::none_of(call.op->params, &Param::IsDim)))
      continue;
    changes.push_back({Cat("0-dim,dim=", dim), "", [=](Trial& trial, Rng& rng) {
                         SetDims(trial.call, [=](int64_t) { return dim; });
                         std::vector<std::vector<int64_t>> sizes;
                         sizes.reserve(trial.call.operands.size());
                         for (const Operand& operand : trial.call.operands) {
                           sizes.push_back(IsResizable(trial.call, operand)
                                               ? std::vector<int64_t>()
                                               : operand.values.sizes().vec());
                         }
                         Reshape(trial.call, sizes, rng);
                         return SizeTargets(trial);
                       }});
  }
}

bool RaiseRankWithGaps(Trial& trial, int64_t rank, std::optional<int64_t> dim, Rng& rng) {
  if (!RaiseRank(trial, rank, dim, rng)) return false;
  // With gaps at every level, a kernel cannot merge the axes back into few.
  if (rank != 5 && !trial.call.op->layout_dependent)
    std::ranges::for_each(trial.call.operands, Gap);
  return true;
}

void ListHighRanks(const Call& call, const Surroundings&, Changes& changes) {
  if (!HasAxes(call, {}) || !CanRaiseRank(call)) return;
  for (const int64_t rank : {5, 6, 8, 17}) {
    changes.push_back({Cat("rank=", rank), rank == 6 ? "rank" : "", [=](Trial& trial, Rng& rng) {
                         return RaiseRankWithGaps(trial, rank, {}, rng);
                       }});
  }
  if (call.op->rules.Has(Rule::kUnchecked)) return;
  for (int64_t dim = 0; dim < 6 && call.op->Find("dim") >= 0 && !call.Value("dim").isNone();
       ++dim) {
    const std::string name = Cat("rank=6,dim=", dim);
    changes.push_back(
        {name, "", [=](Trial& trial, Rng& rng) { return RaiseRankWithGaps(trial, 6, dim, rng); },
         name, dim == 1});
  }
}

// The lists that run side by side with the first, as foreach's do.
std::vector<int> ParallelLists(const Call& call) {
  std::vector<int> lists;
  for (int i = 0; i < std::ssize(call.args); ++i) {
    const Param& param = call.op->params[i];
    if (param.kind == Param::kTensorList && !param.is_out && !call.args[i].operands.empty())
      lists.push_back(i);
  }
  return lists;
}

// Rebuilds every parallel list from the members at `picks`, with fresh values. -1 is an empty
// member.
bool Rearrange(Trial& trial, const std::vector<int>& picks, Rng& rng) {
  Call& call = trial.call;
  const c10::IValue dim = call.Value("dim");
  for (const int list : ParallelLists(call)) {
    const std::vector<int> old = std::exchange(call.args[list].operands, {});
    for (const int pick : picks) {
      at::Tensor values = call.operands[old[std::max(pick, 0) % old.size()]].values;
      const auto [low, high] = FiniteRange(values);
      const int64_t axis = dim.isInt() && dim.toInt() >= -values.dim() && dim.toInt() < values.dim()
                               ? dim.toInt()
                               : 0;
      if (call.op->params[list].is_fixed && values.dim() == 0) {  // A count of steps.
        call.Append(list, {values});
        continue;
      }
      if (pick < 0) values = (values.dim() == 0 ? values.view({1}) : values).narrow(axis, 0, 0);
      call.Append(list, {RandomTensor(values.sizes(), values.scalar_type(), low, high, rng)});
    }
  }
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.op->params[i].kind != Param::kScalarList || !call.args[i].value.isList()) continue;
    const auto old = call.args[i].value.toListRef();
    c10::List<at::Scalar> scalars;
    for (const int pick : picks) scalars.push_back(old[std::max(pick, 0) % old.size()].toScalar());
    call.args[i].value = scalars;
  }
  // A tensor with a number for each member.
  if (const int scalars = call.op->Find("scalars");
      scalars >= 0 && call.Tensor("scalars") != nullptr) {
    Operand& numbers = call.operands[call.args[scalars].operands[0]];
    numbers.Set(Repeated(numbers.values, std::ssize(picks)));
  }
  call.DropUnusedOperands();
  return SizeTargets(trial);
}

bool MixLayouts(Trial& trial, Rng& rng) {
  if (!Rearrange(trial, {0, 1, 2, 0, 1, 2}, rng)) return false;
  for (Operand& operand : trial.call.operands) {
    const int64_t choice = rng.Below(4);
    if (choice == 1 && !Transpose(operand)) Step(operand);
    if (choice >= 2) choice == 2 ? Step(operand) : Offset(operand, 1);
  }
  return true;
}

void ListLists(const Call& call, const Surroundings&, Changes& changes) {
  const Rules& rules = call.op->rules;
  if (ParallelLists(call).empty() ||
      (rules.Has(Rule::kUnchecked) && !rules.Names(Rule::kUnchecked, "same_shape")))
    return;
  std::vector<int> many(kManyMembers);
  std::iota(many.begin(), many.end(), 0);
  const std::pair<const char*, std::vector<int>> orders[] = {{"list:empty_first", {-1, 0, 1}},
                                                             {"list:empty_middle", {0, -1, 1}},
                                                             {"list:empty_last", {0, 1, -1}},
                                                             {"list:one", {0}},
                                                             {"list:many", many}};
  for (const auto& order : orders) {
    if (order.second.size() == many.size() && call.op->rules.Has(Rule::kMaxExtent)) continue;
    changes.push_back({order.first, "list", [picks = order.second](Trial& trial, Rng& rng) {
                         return Rearrange(trial, picks, rng);
                       }});
  }
  if (!rules.Has(Rule::kUnchecked)) changes.push_back({"list:mixed_layouts", "mixed", MixLayouts});
}

}  // namespace

const Variation kEmpty = {.name = "empty",
                          .list = ListEmpty,
                          .fits = HasAxes,
                          .needs_axes = true,
                          .keeps_targets = true,
                          .resizes = true};
const Variation kTails = {.name = "tails",
                          .list = ListTails,
                          .fits = HasAxes,
                          .needs_axes = true,
                          .keeps_targets = true,
                          .resizes = true};
const Variation kLongAxes = {.name = "long_axis",
                             .list = ListLongAxes,
                             .fits = HasAxes,
                             .needs_axes = true,
                             .keeps_targets = true,
                             .resizes = true};
const Variation kLargeAxes = {.name = "large",
                              .list = ListLargeAxes,
                              .fits = HasAxes,
                              .needs_axes = true,
                              .keeps_targets = true,
                              .crossed = false};
const Variation kHugeAxes = {.name = "huge",
                             .list = ListHugeAxes,
                             .fits = IsTabledHuge,
                             .needs_axes = true,
                             .keeps_targets = true,
                             .crossed = false};
const Variation kHighRank = {
    .name = "high_rank", .list = ListHighRanks, .keeps_targets = true, .resizes = true};
const Variation kLists = {.name = "lists", .list = ListLists, .keeps_targets = true, .safe = true};

}  // namespace torchcts
