#include "worker/executor/judge/outcomes.h"

#include <algorithm>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/judge/invariants.h"
#include "worker/executor/judge/randomness.h"

namespace torchcts {
namespace {

Finding Mismatch(const char* symptom, const Output& output, const char* what,
                 std::string_view expected, std::string_view actual) {
  return {symptom, Cat(output.name, " has ", what, ' ', actual, "; expected ", expected)};
}

bool IsFree(const Trial& trial, const Output& output) {
  return trial.call.op->rules.Names(Rule::kFreeOutputs, Cat(output.returned));
}

// The stride of an axis with one element means nothing.
bool SameStrides(const Output& a, const Output& b) {
  if (a.strides.size() != b.strides.size() || a.values.numel() == 0) return true;
  for (int64_t axis = 0; axis < std::ssize(a.strides); ++axis) {
    if (a.values.size(axis) > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

// `expected` is from CPU with the device's layouts.
std::optional<Finding> JudgeStorage(const Call& call, const Output& expected,
                                    const Output& actual) {
  const auto shared = [&](const Output& output) {
    return output.alias_of < 0 ? "no argument" : call.OperandName(output.alias_of);
  };
  const bool written = expected.alias_of >= 0 && call.IsWritten(expected.alias_of);
  const bool view = expected.alias_of >= 0 && call.op->returns_view;
  // With no strides, reshape and its kin never have to copy.
  if (!actual.offset && call.op->returns_view && expected.alias_of < 0) return std::nullopt;
  // Where CPU hands back an input without its schema saying so, a copy is as good.
  if (actual.alias_of != expected.alias_of && (written || view || actual.alias_of >= 0)) {
    return Finding{"wrong_aliasing", Cat(expected.name, " shares storage with ", shared(actual),
                                         "; expected it to share with ", shared(expected))};
  }
  const c10::IValue format = call.Value("memory_format");
  const bool requested = !format.isNone() && format.toMemoryFormat() != c10::MemoryFormat::Preserve;
  // A target that had its final shape keeps its strides, even where CPU gives it others.
  bool kept = false;
  if (written && !call.op->layout_dependent) {
    const Operand& target = call.operands[expected.alias_of];
    kept = target.values.sizes() != expected.values.sizes() ||
           SameStrides(actual, {.strides = target.layout ? target.layout->strides
                                                         : PackedStrides(target.values.sizes())});
  }
  if (!kept && (written || view || requested || call.op->rules.Has(Rule::kExactStrides))) {
    if (!SameStrides(expected, actual)) {
      return Mismatch("wrong_strides", expected, "strides", ListText(expected.strides),
                      ListText(actual.strides));
    }
    if (view && actual.offset && expected.offset && expected.values.numel() > 0 &&
        expected.offset != actual.offset) {
      return Mismatch("wrong_strides", expected, "storage offset", Cat(*expected.offset),
                      Cat(*actual.offset));
    }
  }
  return std::nullopt;
}

void JudgeStorages(const Trial& trial, const Outcome& reference, const Outcome& actual,
                   Assessment& assessment) {
  const bool comparable = trial.call.op->layout_dependent || !trial.call.HasLayouts();
  std::optional<Outcome> laid_out;
  for (size_t i = 0; i < actual.outputs.size(); ++i) {
    const Output& expected = reference.outputs[i];
    if (!expected.values.defined() || IsFree(trial, expected) ||
        JudgeForm(expected, actual.outputs[i]))
      continue;
    std::optional<Finding> finding = JudgeStorage(trial.call, expected, actual.outputs[i]);
    if (finding && !comparable) {
      if (!laid_out) laid_out = Execute(trial, {.keep_layouts = true});
      if (laid_out->outputs.size() == actual.outputs.size() &&
          !JudgeForm(expected, laid_out->outputs[i])) {
        finding = JudgeStorage(trial.call, laid_out->outputs[i], actual.outputs[i]);
      }
    }
    if (finding) {
      assessment.findings.push_back(*finding);
    } else if (comparable && !SameStrides(expected, actual.outputs[i])) {
      assessment.precision.warning = Cat(expected.name, " has other strides than on CPU");
    }
  }
}

void JudgeAllValues(const Trial& trial, Outcome reference, Outcome actual, const Settings& settings,
                    Assessment& assessment) {
  const bool identical =
      std::ranges::equal(reference.outputs, actual.outputs, [](const auto& a, const auto& b) {
        return !a.values.defined() || (b.values.defined() && SameBits(a.values, b.values));
      });
  if (!identical && trial.call.op->rules.Has(Rule::kProperty) &&
      trial.expect != Trial::kGradients) {
    // Invariants mix the outputs, so they need every one in its right form.
    if (!assessment.findings.empty()) return;
    assessment.undefined = !ReduceToInvariants(trial, reference);
    if (assessment.undefined) return;
    if (!ReduceToInvariants(trial, actual)) return assessment.findings.push_back(*actual.error);
  }
  Opinions opinions(trial, reference);
  for (size_t i = 0; i < reference.outputs.size(); ++i) {
    const Output& expected = reference.outputs[i];
    if (!expected.values.defined() || IsFree(trial, expected) ||
        JudgeForm(expected, actual.outputs[i]))
      continue;
    const ValueVerdict verdict =
        JudgeValues(trial, expected, actual.outputs[i].values, i, opinions, settings);
    if (verdict.finding) assessment.findings.push_back(*verdict.finding);
    assessment.undefined |= verdict.undefined;
    assessment.precision.Merge(verdict.precision);
  }
}

}  // namespace

std::optional<Finding> JudgeForm(const Output& expected, const Output& actual) {
  // A backward kernel may fill in a gradient that nobody asked for.
  if (!expected.values.defined()) return std::nullopt;
  if (!actual.values.defined()) return Finding{"wrong_shape", Cat(expected.name, " is None")};
  if (actual.values.sizes() != expected.values.sizes()) {
    return Mismatch("wrong_shape", expected, "shape", ListText(expected.values.sizes()),
                    ListText(actual.values.sizes()));
  }
  if (actual.values.scalar_type() != expected.values.scalar_type()) {
    return Mismatch("wrong_dtype", expected, "dtype", DtypeName(expected.values.scalar_type()),
                    DtypeName(actual.values.scalar_type()));
  }
  if (!actual.on_device)
    return Finding{"wrong_device", Cat(expected.name, " is on the wrong device")};
  return std::nullopt;
}

Finding Summarise(const std::vector<Finding>& findings) {
  Finding first = findings.front();
  for (size_t i = 1; i < std::min<size_t>(findings.size(), 4); ++i) {
    first.message += "\n" + findings[i].message;
  }
  return first;
}

Assessment Assess(const Trial& trial, const Outcome& reference, const Outcome& actual,
                  const Settings& settings) {
  if (actual.error) return {{*actual.error}};
  if (actual.outputs.size() != reference.outputs.size()) {
    return {{{"wrong_shape", Cat("it gave ", actual.outputs.size(), " results; expected ",
                                 reference.outputs.size())}}};
  }
  Assessment assessment;
  for (size_t i = 0; i < actual.outputs.size(); ++i) {
    if (IsFree(trial, reference.outputs[i])) continue;
    if (auto finding = JudgeForm(reference.outputs[i], actual.outputs[i]))
      assessment.findings.push_back(*finding);
  }
  if (!reference.random) {
    JudgeAllValues(trial, reference, actual, settings, assessment);
  } else if (assessment.findings.empty()) {
    if (auto finding = JudgeDraw(trial.call, reference, actual))
      assessment.findings.push_back(*finding);
  }
  if (trial.expect != Trial::kGradients) JudgeStorages(trial, reference, actual, assessment);
  if (actual.damage) assessment.findings.insert(assessment.findings.begin(), *actual.damage);
  return assessment;
}

}  // namespace torchcts
