#include "worker/executor/shrink/shrink.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/shrink/edits.h"
#include "worker/executor/shrink/simple_values.h"
#include "worker/executor/shrink/stale_cache.h"
#include "worker/executor/vary/fill.h"

namespace torchcts {
namespace {

// Any bug needs some elements and axes to show. Up to these, that says nothing about it.
constexpr int64_t kTellingExtent = 16;
constexpr int64_t kTellingRank = 5;
constexpr int64_t kFewMembers = 4;

std::string WithCommas(int64_t number) {
  std::string text = Cat(number);
  for (int64_t i = std::ssize(text) - 3; i > 0; i -= 3) text.insert(i, ",");
  return text;
}

std::pair<const char*, const char*> StridesInWords(const Operand& operand) {
  const std::vector<int64_t>& strides = operand.layout->strides;
  int64_t last = 0;
  for (int64_t axis = 0; axis < operand.values.dim(); ++axis) {
    if (strides[axis] == 0 && operand.values.size(axis) > 1) return {"expanded", "is expanded"};
    last += (operand.values.size(axis) - 1) * strides[axis];
  }
  if (last >= INT32_MAX) return {"size", "spans 2^31 elements"};
  if (last >= operand.values.numel()) return {"strided", "has gaps between its elements"};
  const bool images = operand.values.dim() == 4 || operand.values.dim() == 5;
  return {"strided", images && strides[1] == 1 ? "is channels_last" : "is transposed"};
}

class Shrinker {
 public:
  explicit Shrinker(Search& search) : search_(search) {}

  std::vector<Diagnosis::Need> Run() {
    const Diagnosis::Need earlier_call = {"earlier_call", "after a call with other arguments"};
    if (!search_.trial().before.empty()) {
      if (IsStale(search_.trial().before.back())) return {earlier_call};
      // What a device has cached stays in this process, so only other sizes can do without it.
      if (!ShrinkSizes()) return std::vector(search_.was_cut() ? 0 : 1, earlier_call);
    }
    Simplify();
    if (passing_variant_ && IsStale(*passing_variant_)) return {earlier_call};
    ShrinkLists();
    ShrinkSizes();
    ShrinkRank();
    Simplify();
    std::vector<Diagnosis::Need> needs = SimplifyValues(search_);
    // Random values can hide a wrong element, so a pattern shows an edge more exactly.
    if (needs.empty() && HasLongAxis() && ShrinkSizes()) needs = SimplifyValues(search_);
    auto place = needs.begin();
    for (const auto& entry : needs_) place = needs.insert(place, entry.second) + 1;
    return needs;
  }

 private:
  const Call& call() const { return search_.trial().call; }
  std::string Name(int operand) const { return Cat('`', call().OperandName(operand), '`'); }
  // Such an operator may read past its inputs if they do not fit each other.
  bool IsUnchecked() const { return call().op->rules.Has(Rule::kUnchecked); }

  bool CanResize() const {
    const Operator& op = *call().op;
    // Few random numbers may be equal by chance.
    return search_.trial().expect < Trial::kError && !(op.seeded && IsAboutDraws()) &&
           !(op.has_out && call().functional == nullptr) &&
           !(op.layout_dependent && call().HasLayouts());
  }
  bool IsAboutDraws() const { return search_.finding().symptom == "wrong_distribution"; }

  // With the out= targets made to fit.
  Edit OfCall(std::function<bool(Call&)> edit) const {
    return [this, edit = std::move(edit)](Trial& trial) {
      trial.before.clear();
      const size_t operands = trial.call.operands.size();
      if (!edit(trial.call) || !(keep_targets_ || FitTargets(trial, true))) return false;
      if (trial.call.operands.size() != operands && trial.expect == Trial::kGradients)
        trial.differentiate = DifferentiableOperands(trial);
      return true;
    };
  }

  static Edit OfOperand(int operand, std::function<void(Operand&)> edit) {
    return [operand, edit = std::move(edit)](Trial& trial) {
      edit(trial.call.operands[operand]);
      return true;
    };
  }

  // `subject` tells this need from others of its kind.
  Search::Answer Ask(const std::string& subject, Diagnosis::Need need, const Edit& edit) {
    const std::string key = need.kind + subject;
    std::optional<Call> variant;
    const Search::Answer answer = search_.Try([&](Trial& trial) {
      if (!edit(trial)) return false;
      variant = trial.call;
      return true;
    });
    if (answer == Search::kSame) needs_.erase(key);
    if (answer == Search::kPasses) {
      needs_[key] = std::move(need);
      passing_variant_ = std::move(variant);
    }
    return answer;
  }

  bool IsStale(const Call& variant) { return CanResize() && ShowStaleCache(search_, variant); }

  bool HasLongAxis() const {
    return std::ranges::any_of(call().operands, [](const Operand& operand) {
      return std::ranges::any_of(operand.values.sizes(),
                                 [](int64_t extent) { return extent > kTellingExtent; });
    });
  }

  void Simplify() {
    Separate();
    ShrinkTargets();
    ShrinkGradients();
    for (int i = 0; i < std::ssize(call().operands); ++i) ShrinkLayout(i);
    for (int i = 0; i < std::ssize(call().args) && !IsUnchecked(); ++i) ShrinkOption(i);
  }

  void Separate() {
    for (int param = 0; param < std::ssize(call().args); ++param) {
      const std::vector<int> shared = call().args[param].operands;
      if (shared.empty() || shared[0] < 0 || call().operands[shared[0]].param == param) continue;
      const std::string text =
          Cat("when `", call().op->params[param].name, "` is the same tensor as ", Name(shared[0]));
      Ask(Cat(param), {"aliasing", text}, [&](Trial& trial) {
        trial.call.args[param].operands.clear();
        for (const int i : shared) trial.call.Append(param, trial.call.operands.at(i));
        return true;
      });
    }
  }

  void ShrinkTargets() {
    if (call().functional == nullptr || search_.trial().expect == Trial::kError) return;
    const auto fit = [](bool keep_dtypes) -> Edit {
      return [keep_dtypes](Trial& trial) {
        const std::string before = Describe(trial.call);
        return FitTargets(trial, keep_dtypes) && Describe(trial.call) != before;
      };
    };
    Ask("shape", {"target", "when `out` has to be resized"}, fit(true));
    keep_targets_ = needs_.contains("targetshape");
    if (!keep_targets_) Ask("dtype", {"target", "when `out` has another dtype"}, fit(false));
  }

  void ShrinkGradients() {
    if (search_.trial().upstream != Trial::kPlain) {
      Ask("", {"upstream", "when the upstream gradient is a view"}, [](Trial& trial) {
        trial.upstream = Trial::kPlain;
        return true;
      });
    }
    for (const int operand : std::vector(search_.trial().differentiate)) {
      if (search_.trial().differentiate.size() == 1) break;
      search_.Try([operand](Trial& trial) {
        trial.differentiate = {operand};
        return true;
      });
    }
  }

  void ShrinkLayout(int i) {
    const auto now = [&]() -> const Operand& { return call().operands[i]; };
    // Members of a list change places as it shrinks.
    const std::string subject = Cat(now().param);
    const std::string when = Cat("when ", Name(i), ' ');
    if (now().conj || now().neg) {
      Ask(subject, {"lazy_bit", Cat(when, "is a ", now().conj ? "conj" : "neg", " view")},
          OfOperand(i, [](Operand& operand) {
            operand.conj = operand.neg = false;
            if (operand.layout) operand.layout->storage.reset();
          }));
    }
    if (!now().layout) return;
    if (search_.Try(OfOperand(i, [](Operand& o) { o.layout.reset(); })) == Search::kSame) {
      if (call().ParamOf(now()).kind != Param::kTensor) return;
      for (const char* kind : {"offset", "strided", "expanded"}) needs_.erase(kind + subject);
      return;
    }
    const auto at_offset = [&](int64_t offset) {
      return OfOperand(i, [offset](Operand& o) { o.layout = Layout{o.layout->strides, offset}; });
    };
    if (now().layout->offset > 0)
      Ask(subject, {"offset", when + "has a storage offset"}, at_offset(0));
    if (now().layout->offset > 1) search_.Try(at_offset(1));
    if (IsPacked(now())) return;
    const auto [kind, words] = StridesInWords(now());
    Ask(subject, {kind, when + words}, OfOperand(i, [](Operand& o) {
          o.layout = Layout{PackedStrides(o.values.sizes()), o.layout->offset};
        }));
  }

  void ShrinkOption(int i) {
    const Param& param = call().op->params[i];
    const Argument argument = call().args[i];
    const std::string kind = "option:" + param.name;
    const auto set = [&](const c10::IValue& value) {
      return OfCall([i, value](Call& edited) {
        edited.args[i] = {value};
        edited.DropUnusedOperands();
        return true;
      });
    };
    if (param.kind == Param::kTensor && param.optional && !argument.operands.empty()) {
      // One whose layout matters is plainly needed.
      if (call().operands[argument.operands[0]].IsPlain())
        Ask("", {kind, Cat("when `", param.name, "` is given")}, set({}));
    } else if (param.IsDim()) {
      ShrinkDims(i);
    } else if (param.default_value && !param.HoldsTensors() && param.kind != Param::kDevice &&
               !IsDefault(param, argument.value) && !(call().op->seeded && IsAboutDraws())) {
      Ask("", {kind, Cat("when `", param.name, "` is ", DescribeValue(param, argument.value))},
          set(*param.default_value));
    }
  }

  void ShrinkDims(int i) {
    const c10::IValue value = call().args[i].value;
    if (value.isNone() || call().operands.empty()) return;
    const Param& param = call().op->params[i];
    std::vector<int64_t> dims = value.isInt() ? std::vector{value.toInt()} : value.toIntVector();
    const auto ask = [&](const char* words) {
      Ask(words, {"option:" + param.name, Cat("when `", param.name, "` is ", words)},
          OfCall([&](Call& edited) {
            edited.args[i].value = value.isInt() ? c10::IValue(dims[0]) : c10::IValue(dims);
            return true;
          }));
    };
    // For unsqueeze and stack, the same axis has another number.
    const bool adds_axis = call().op->family == "unsqueeze" || call().op->family == "stack";
    const int64_t rank = call().operands[0].values.dim() + int64_t{adds_axis};
    if (rank > 0 && std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
      for (int64_t& dim : dims) dim += dim < 0 ? rank : 0;
      if (!IsDefault(param, value)) ask("negative");
    } else if (!std::ranges::is_sorted(dims)) {
      std::ranges::sort(dims);
      ask("not in order");
    }
  }

  struct Least {
    int64_t extent;
    // With one less, it passed.
    bool is_edge = false;
  };

  // Small extents come first, since they are cheap, and since each one that fails may cost a
  // process.
  Least FindLeast(int64_t extent, int64_t least,
                  const std::function<Edit(int64_t extent, bool keep_last)>& narrow) {
    int64_t passed = -1;
    const auto fails = [&](int64_t smaller) {
      for (const bool keep_last : {false, true}) {
        const Search::Answer answer = search_.Try(narrow(smaller, keep_last));
        if (answer == Search::kPasses) passed = smaller;
        if (answer != Search::kSame) continue;
        extent = smaller;
        return true;
      }
      return false;
    };
    // One past a power of two has a tail, whatever the tile.
    int64_t low = least - 1;
    for (int64_t n = least; n < extent && !fails(n); n = std::max(n + 1, 2 * n - 1)) low = n;
    // Where one value decides, it lies in one of the halves.
    while (extent > 2 * least && fails((extent + 1) / 2)) low = least - 1;
    if (extent - 1 > low && !fails(extent - 1)) low = extent - 1;
    while (extent - low > 1 && !search_.was_cut()) {
      if (const int64_t middle = (low + extent) / 2; !fails(middle)) low = middle;
    }
    // Its values have changed since then, so the edge is tried again.
    if (extent > kTellingExtent && passed != extent - 1) fails(extent - 1);
    return {extent, extent > kTellingExtent && passed == extent - 1};
  }

  void ShrinkLists() {
    if (ListLength(call()) < 2 || !CanResize() || IsUnchecked()) return;
    const auto pick = [&](std::vector<int64_t> members) {
      return OfCall([members = std::move(members)](Call& c) { return PickMembers(c, members); });
    };
    const auto window = [&](int64_t length, bool keep_last) {
      std::vector<int64_t> members(length);
      std::iota(members.begin(), members.end(), keep_last ? ListLength(call()) - length : 0);
      return pick(std::move(members));
    };
    const Least least = FindLeast(ListLength(call()), 1, window);
    if (least.is_edge)
      needs_["list"] = {"list", Cat("with more than ", least.extent - 1, " tensors in a list")};
    if (least.extent > kFewMembers) search_.Try(pick(std::vector<int64_t>(least.extent, 0)));
  }

  void ShrinkEmpty() {
    const auto is_empty = [](const Operand& operand) { return operand.values.numel() == 0; };
    const auto empty = std::ranges::find_if(call().operands, is_empty);
    if (empty == call().operands.end() || IsUnchecked() || call().ParamOf(*empty).is_out) return;
    const std::string name = Name(static_cast<int>(empty - call().operands.begin()));
    Ask("", {"empty", Cat("when ", name, " is empty")}, OfCall([](Call& edited) {
          std::vector<std::vector<int64_t>> sizes;
          for (const Operand& operand : edited.operands)
            std::ranges::replace(sizes.emplace_back(operand.values.sizes().vec()), 0, 1);
          Rng rng(0);
          Reshape(edited, sizes, rng);
          return true;
        }));
  }

  // True if any size changed.
  bool ShrinkSizes() {
    if (!CanResize()) return false;
    ShrinkEmpty();
    Axes axes;
    search_.Step([&] { axes = AxesToShrink(call()); });
    // The longest last, when the rest has made its attempts cheap.
    std::ranges::stable_sort(axes, {}, &AxisGroup::extent);
    bool changed = false;
    for (const AxisGroup& group : axes) {
      const auto narrow = [&](int64_t extent, bool keep_last) {
        return OfCall(
            [&, extent, keep_last](Call& c) { return Narrow(c, group, extent, keep_last); });
      };
      const Least least = FindLeast(group.extent, IsUnchecked() ? group.least : 1, narrow);
      changed |= least.extent != group.extent;
      needs_.erase("size" + group.name);
      if (!least.is_edge) continue;
      const Slot& slot = group.slots.front();
      needs_["size" + group.name] = {
          "size", slot.operand < 0
                      ? Cat("when `", call().op->params[slot.param].name, "` is above ",
                            WithCommas(least.extent - 1))
                      : Cat("above ", WithCommas(least.extent - 1), " elements along axis ",
                            slot.position, " of ", Name(slot.operand))};
    }
    return changed;
  }

  int64_t Rank() const {
    int64_t rank = -1;
    for (const Operand& operand : call().operands) rank = std::max(rank, operand.values.dim());
    return rank;
  }

  void ShrinkRank() {
    if (!CanResize() || IsUnchecked()) return;
    if (Rank() == 0) {
      Ask("", {"rank", "for 0-dim tensors"}, OfCall([](Call& edited) {
            for (Operand& operand : edited.operands) {
              if (!operand.on_host) operand.Set(operand.values.unsqueeze(0));
            }
            return true;
          }));
    }
    int64_t passed = -1;
    for (int64_t from_end = Rank() - 1; from_end >= 0 && Rank() > 1; --from_end) {
      if (search_.Try(OfCall([&](Call& c) { return DropAxis(c, from_end); })) == Search::kPasses)
        passed = Rank() - 1;
    }
    if (Rank() >= kTellingRank && passed == Rank() - 1)
      needs_["rank"] = {"rank", Cat("above rank ", passed)};
  }

  Search& search_;
  // By kind and subject.
  std::map<std::string, Diagnosis::Need> needs_;
  // The last call that passed, with one thing changed.
  std::optional<Call> passing_variant_;
  // The failure needs a target of the wrong shape.
  bool keep_targets_ = false;
};

}  // namespace

std::vector<Diagnosis::Need> Shrink(Search& search) { return Shrinker(search).Run(); }

}  // namespace torchcts
