#include "worker/executor/shrink/simple_values.h"

#include <ATen/TensorOperators.h>

#include <algorithm>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/shrink/edits.h"
#include "worker/executor/shrink/python_values.h"
#include "worker/executor/vary/fill.h"

namespace torchcts {
namespace {

// Enough of a base past its last element to show a stray read or write.
constexpr int64_t kShortGuard = 2;

// Of a prime length, so that no tile or wrapped position meets the same values again. Each
// parameter starts elsewhere.
at::Tensor Pattern(const Operand& operand, int64_t count, bool with_signs) {
  const Dtype dtype = operand.values.scalar_type();
  at::Tensor period = dtype == Dtype::Bool ? TensorOf({1, 0, 1})
                      : with_signs         ? TensorOf({-1.5, 2.5, -3.5, 0.5, -2.5, 1.5, -0.5})
                                           : TensorOf({1, 2, 3, 4, 5, 6, 7});
  period = period.roll(int64_t{-2} * operand.param);
  if (c10::isComplexType(dtype)) period = period + period.flip(0) * c10::complex<double>(0, 1);
  return Repeated(Cast(period, dtype), count);
}

// Its first few values again and again, but for those that stand out.
at::Tensor Outline(const at::Tensor& values, int64_t period) {
  const at::Tensor flat = values.view({-1});
  const at::Tensor outline = Packed(Repeated(flat.narrow(0, 0, period), flat.numel()));
  const at::Tensor sizes = Widened(flat).abs();
  for (const int64_t i :
       {sizes.argmax().item<int64_t>(), sizes.argmin().item<int64_t>(), flat.numel() - 1}) {
    outline[i].copy_(flat[i]);
  }
  return outline;
}

Diagnosis::Need NeedOfValues(const Call& call, int operand) {
  const at::Tensor wide = Widened(call.operands[operand].values);
  const std::string name = Cat('`', call.OperandName(operand), '`');
  if (wide.isnan().any().item<bool>()) return {"nan", Cat("when ", name, " holds NaN")};
  if (wide.isinf().any().item<bool>()) return {"nan", Cat("when ", name, " holds Inf")};
  constexpr int64_t kNamedValues = 3;
  if (wide.numel() > kNamedValues) return {"values", Cat("for some values of ", name)};
  return {"values", Cat("for some values of ", name, ", such as ",
                        PythonNumbers(call.operands[operand].values.view({-1})))};
}

class ValueSimplifier {
 public:
  ValueSimplifier(Search& search, int operand) : search_(search), operand_(operand) {}

  // True if plain values pass.
  bool Run(bool is_free) {
    bool passed = false;
    const bool keeps_values = is_free && !TryPatterns(passed);
    if (keeps_values) TryOwnValues();
    // A base is written out whole, so it had better be short.
    if (now().layout && !now().layout->storage.defined() && !IsVast(now())) {
      const Call& call = search_.trial().call;
      for (const int64_t guard : {int64_t{0}, kShortGuard}) {
        const auto trim = [&](Operand& operand) {
          SetBase(operand, Packed(ImageOf(call, operand_).narrow(0, 0, BaseLength(guard))));
        };
        if (Try(trim) == Search::kSame) break;
      }
    }
    return keeps_values && passed;
  }

 private:
  const Operand& now() const { return search_.trial().call.operands[operand_]; }
  int64_t BaseLength(int64_t guard) const {
    return now().layout->offset + Span(now().values.sizes(), *now().layout) + guard;
  }

  Search::Answer Try(const std::function<void(Operand&)>& edit) {
    return search_.Try([&](Trial& trial) {
      edit(trial.call.operands[operand_]);
      return true;
    });
  }

  bool TryPatterns(bool& passed) {
    for (const bool with_signs : {false, true}) {
      for (const int64_t guard : {int64_t{0}, kShortGuard}) {
        if (!now().layout || IsVast(now())) break;
        const auto fill = [&](Operand& operand) {
          const at::Tensor& old = operand.layout->storage;
          const int64_t length = std::max(BaseLength(guard), old.defined() ? old.numel() : 0);
          SetBase(operand, Pattern(operand, length, with_signs));
        };
        if (Try(fill) == Search::kSame) return true;
      }
      const Search::Answer answer = Try([&](Operand& operand) {
        SetValues(operand, Pattern(operand, operand.values.numel(), with_signs));
      });
      passed |= answer == Search::kPasses;
      if (answer == Search::kSame) return true;
    }
    return false;
  }

  void TryOwnValues() {
    const at::Tensor values = now().values;
    if (values.numel() > kMostListedValues) {
      for (const int64_t period : {1, 7}) {
        if (Try([&](Operand& o) { SetValues(o, Outline(values, period)); }) == Search::kSame)
          return;
      }
    } else if (values.is_floating_point()) {
      Try([&](Operand& o) { SetValues(o, Cast(Widened(values).round(1), values.scalar_type())); });
    }
  }

  Search& search_;
  const int operand_;
};

}  // namespace

std::vector<Diagnosis::Need> SimplifyValues(Search& search) {
  std::vector<Diagnosis::Need> needs;
  const Call& call = search.trial().call;
  const std::vector<int> free = FreeOperands(call);
  // A pattern makes a singular matrix, or a probability of 7.
  const bool any_values = search.trial().expect != Trial::kError && !call.op->seeded;
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    if (call.operands[i].values.numel() == 0) continue;
    const bool overwritten =
        call.ParamOf(call.operands[i]).is_out || (call.op->seeded && call.op->in_place && i == 0);
    const bool is_free = overwritten || (any_values && std::ranges::count(free, i) > 0);
    if (ValueSimplifier(search, i).Run(is_free)) needs.push_back(NeedOfValues(call, i));
  }
  return needs;
}

}  // namespace torchcts
