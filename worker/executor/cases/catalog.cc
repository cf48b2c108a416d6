#include "worker/executor/cases/catalog.h"

#include <algorithm>
#include <set>

#include "worker/executor/base/text.h"
#include "worker/executor/cases/checks.h"
#include "worker/executor/cases/models.h"
#include "worker/executor/cases/path_shapes.h"
#include "worker/executor/cases/scenario_cases.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/device/footprint.h"
#include "worker/executor/vary/design.h"

namespace torchcts {
namespace {

// In small trials, for one variation on one subject.
constexpr int kVariationCost = 30;
constexpr int kShapeVariationCost = 600;

bool Fits(const Variation& variation, const Call& call, Dtype dtype) {
  if (variation.fits != nullptr) return variation.fits(call, dtype);
  static const Settings kEverything;
  static const Axes kUnknown;
  Changes changes;
  variation.list(call, {kEverything, dtype, kUnknown}, changes);
  return !changes.empty();
}

std::string ContractKey(const Subject& subject, const Check& check) {
  switch (subject.kind) {
    case Subject::kOpInfo:
      return subject.name + (check.expect == Trial::kGradients ? ":backward" : "");
    case Subject::kErrorInputs:
      return subject.name + ":errors";
    case Subject::kPrimitive:
      return subject.name + ":primitive";
    case Subject::kRandom:
      return subject.op + ":rng";
    case Subject::kPathShape:
    case Subject::kModel:
      return "";
    case Subject::kOverload:
      break;
  }
  return subject.op + (check.expect == Trial::kGradients ? ":backward" : "");
}

bool IsDifferentiable(const Subject& subject) {
  if (subject.group != nullptr) return subject.group->differentiable;
  if (subject.kind == Subject::kModel) {
    return std::ranges::any_of(subject.samples,
                               [](const Sample& sample) { return !sample.differentiate.empty(); });
  }
  return subject.form == "functional" &&
         subject.samples[0].call.op->rules.Has(Rule::kDifferentiable);
}

void ExplainNoCalls(const Subject& subject, CaseInfo& info) {
  if (!subject.group->supported) {
    info.not_run_reason = "cpu_contract_unsupported";
    info.not_run_detail = Cat("PyTorch's CPU does not offer ", subject.name, " in ", info.dtype);
  } else if (subject.group->unrecordable > 0) {
    info.not_run_reason = "coverage_strategy_pending";
    info.not_run_detail = "its samples have sparse tensors, which cannot be replayed yet";
  } else {
    info.not_run_reason = "coverage_excluded";
    info.not_run_detail = "its samples call no operator, so they reach no backend";
  }
}

// What the least of its trials needs. Each is held to the limits again when it is built.
void SetLargeTierNeeds(const Subject& subject, const Check& check, CaseInfo& info) {
  // A huge stride is gaps, which only the device has.
  const bool gaps = std::ranges::count(check.variations, &kHugeStrides) > 0;
  const bool large_result = std::ranges::all_of(subject.samples, [](const Sample& sample) {
    return sample.call.op->pointwise && !sample.call.op->in_place;
  });
  info.tensor_mb = info.large_tensor_mb;
  info.device_memory_mb = info.tensor_mb * (large_result && !gaps ? 2 : 1);
  info.host_memory_mb = gaps ? 0 : kHostCopies * info.device_memory_mb;
}

class SubjectCases {
 public:
  explicit SubjectCases(const Subject& subject)
      : subject_(subject), pool_(ChooseSamples(subject.samples, subject.variable, 0, false)) {
    std::set<std::string> overloads;
    for (const Sample& sample : subject.samples) overloads.insert(sample.call.op->name);
    if (subject.kind == Subject::kOpInfo)
      overloads.insert(subject.group->beneath.begin(), subject.group->beneath.end());
    overloads_.assign(overloads.begin(), overloads.end());
  }

  void Add(const Check& check, std::vector<CaseInfo>& cases) const {
    if (check.dtypes != nullptr && !HasDtype(check.dtypes, subject_.dtype)) return;
    const bool backward = check.expect == Trial::kGradients;
    if (backward && (!IsDifferentiable(subject_) ||
                     std::ranges::all_of(subject_.samples, [](const Sample& sample) {
                       return DifferentiableOperands({sample.call}).empty();
                     }))) {
      return;
    }
    // The steps of a Python function are other operators, which have a large tier of their own.
    if (check.large_elements > 0 && std::ranges::all_of(subject_.samples, [](const Sample& sample) {
          return sample.name.find('.') != std::string::npos;
        }))
      return;
    int cost = check.plain ? std::max(static_cast<int>(subject_.samples.size()), 1) : 0;
    for (const Variation* variation : check.variations) {
      const bool fits = std::ranges::any_of(pool_, [&](size_t place) {
        const Call& call = subject_.samples[place].call;
        return Suits(*variation, call, check.expect) && Fits(*variation, call, subject_.dtype);
      });
      if (fits)
        cost +=
            variation->needs_axes ? kShapeVariationCost / (check.light ? 4 : 1) : kVariationCost;
    }
    if (cost == 0) return;

    const std::string dtype(DtypeName(subject_.dtype));
    const std::string name = check.NameFor(subject_);
    CaseInfo info{Cat(check.suite, '/', subject_.name, '/', name, '/', dtype),
                  check.suite,
                  subject_.op,
                  name,
                  dtype,
                  check.level,
                  {check.capabilities.begin(), check.capabilities.end()},
                  overloads_,
                  cost * (check.large_elements > 0 || check.expect > Trial::kError ? 30
                          : backward                                               ? 3
                                                                                   : 1),
                  ContractKey(subject_, check)};
    info.defines_contract =
        check.plain && check.expect <= Trial::kSeeding && check.derivative == Trial::kFirst;
    info.authored = info.defines_contract && !subject_.has_recorded_calls;
    info.group = Cat(subject_.name, '/', dtype);
    info.large_tensor_mb = static_cast<int>(
        check.large_elements * static_cast<double>(c10::elementSize(subject_.dtype)) / 0x1p20);
    if (check.large_elements > 0) SetLargeTierNeeds(subject_, check, info);
    if (subject_.samples.empty()) {
      ExplainNoCalls(subject_, info);
    } else if (subject_.kind == Subject::kOverload && subject_.samples[0].call.op->foreach) {
      info.capabilities.emplace_back("foreach");
    }
    cases.push_back(std::move(info));
  }

 private:
  const Subject& subject_;
  std::vector<size_t> pool_;
  std::vector<std::string> overloads_;
};

}  // namespace

std::vector<CaseInfo> ListCases(Library& library, Dtype dtype) {
  std::vector<CaseInfo> cases;
  for (const Subject::Kind kind : {Subject::kPrimitive, Subject::kOpInfo, Subject::kErrorInputs,
                                   Subject::kOverload, Subject::kRandom}) {
    for (const std::string& name : library.Names(kind, dtype)) {
      const std::optional<Subject> subject = library.Load(kind, name, dtype);
      if (!subject) continue;
      const SubjectCases subject_cases(*subject);
      for (const Check& check : Checks()) {
        if (check.subjects == kind) subject_cases.Add(check, cases);
      }
    }
  }
  ListPathShapes(dtype, cases);
  ListScenarios(library, dtype, cases);
  ListPackagedModels(dtype, cases);
  return cases;
}

void ListVariations(const Subject& subject, std::vector<CaseInfo>& cases) {
  const SubjectCases subject_cases(subject);
  for (const Check& check : Checks()) {
    if (check.subjects == subject.kind && !check.plain) subject_cases.Add(check, cases);
  }
}

}  // namespace torchcts
