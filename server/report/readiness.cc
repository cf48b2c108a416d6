#include "server/report/readiness.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "proto/shared/text.h"
#include "server/report/causes.h"
#include "server/report/failure_text.h"

namespace torchcts {
namespace {

using Operator = Readiness::Operator;

constexpr size_t kDetailBytes = 300;

// A call that is left out for any other reason has no one answer, or CPU's is at fault.
constexpr std::string_view kGaps[] = {"dtype_not_listed", "resource_limit", "cpu_reference_failed"};

// One kernel mostly serves all the forms of an operator: "aten::add" for aten::add_.Tensor.
std::string_view FamilyOf(std::string_view overload) {
  return absl::StripSuffix(overload.substr(0, overload.find('.')), "_");
}

// The first overload that an error names, as in "Could not run 'aten::mm.out' with". Or empty.
std::string OverloadNamedIn(std::string_view message) {
  constexpr std::string_view kPrefix = "aten::";
  const size_t start = message.find(kPrefix);
  if (start == message.npos) return "";
  size_t end = start + kPrefix.size();
  while (end < message.size() &&
         (absl::ascii_isalnum(message[end]) || message[end] == '_' || message[end] == '.')) {
    ++end;
  }
  const std::string_view name = absl::StripSuffix(message.substr(start, end - start), ".");
  return std::string(absl::StripSuffix(name, ".default"));
}

Operator::State StateOf(const v1::Failure& failure) {
  if (failure.symptom() == "harness") return Operator::kUntested;
  if (failure.symptom() == "fallback") return Operator::kFallback;
  return KindOf(failure) == Cause::kUnsupported ? Operator::kMissing : Operator::kWrong;
}

class Assessor {
 public:
  explicit Assessor(const std::map<std::string, CaseRecord>& records) {
    for (const auto& [id, record] : records) {
      if (record.failure && record.model->overload() == record.op) failing_.insert(record.op);
    }
    for (const auto& [id, record] : records) Add(record);
  }

  std::vector<Operator> Ranked() && {
    std::vector<Operator> ranked;
    ranked.reserve(operators_.size());
    for (auto& [overload, op] : operators_) ranked.push_back(std::move(op));
    std::ranges::stable_sort(ranked, {}, [](const Operator& op) {
      return std::pair(op.NeedsWork() ? 0 : op.state == Operator::kUntested ? 1 : 2, -op.calls);
    });
    return ranked;
  }

 private:
  // The innermost operator that is at fault.
  std::string Culprit(const CaseRecord& record) const {
    const std::string& own = record.model->overload();
    const v1::Failure& failure = *record.failure;
    // A diagnosis may have run out of time, and a refusal mostly names its operator.
    const bool refused = StateOf(failure) == Operator::kMissing;
    for (const std::string& named :
         {failure.diagnosis().overload(), refused ? OverloadNamedIn(failure.message()) : ""}) {
      if (!named.empty() && FamilyOf(named) != FamilyOf(own) &&
          FamilyOf(named) != FamilyOf(record.op)) {
        return named;
      }
    }
    // A backward pass begins with its forward call.
    return failing_.contains(record.op) ? record.op : own;
  }

  void Add(const CaseRecord& record) {
    const std::string& own = record.model->overload();
    std::map<std::string, std::pair<Operator::State, std::string>> charges;
    for (const std::string& overload : record.fallbacks) {
      if (FamilyOf(overload) == FamilyOf(own)) {
        charges[own].first = Operator::kFallback;
      } else if (FamilyOf(overload) != FamilyOf(record.op)) {
        charges[overload].first = Operator::kFallback;
      }
    }
    const auto gap = std::ranges::find_if(kGaps, [&](std::string_view reason) {
      return record.left_out.contains(std::string(reason));
    });
    if (record.failure && StateOf(*record.failure) != Operator::kFallback) {
      charges[Culprit(record)] = {StateOf(*record.failure), FailureHeadline(*record.failure)};
    } else if (!record.failure && record.status != "PASS") {
      charges[own] = {Operator::kUntested, absl::StrCat(record.reason, ": ", record.detail)};
    } else if (gap != std::end(kGaps)) {
      charges[own] = {Operator::kUntested, absl::StrCat("some calls were left out as ", *gap)};
    } else if (charges.empty()) {
      const bool is_known = record.execution == "native" || !record.fallbacks.empty();
      charges[own].first = is_known                         ? Operator::kNative
                           : record.execution == "fallback" ? Operator::kFallback
                                                            : Operator::kUnknown;
    }
    for (const auto& [overload, charge] : charges) Charge(record, overload, charge);
  }

  void Charge(const CaseRecord& record, const std::string& overload,
              const std::pair<Operator::State, std::string>& charge) {
    Operator& op = operators_[overload];
    op.calls += record.model->calls();
    const bool is_own = overload == record.model->overload();
    if (!is_own) op.holds_up.insert(record.model->overload());
    if (op.overload.empty() || charge.first < op.state || (charge.first == op.state && is_own)) {
      op.overload = overload;
      op.state = charge.first;
      op.example = record.id;
      op.detail = TextHead(charge.second, kDetailBytes);
    }
  }

  std::set<std::string> failing_;
  std::map<std::string, Operator> operators_;
};

int64_t CountOf(const Readiness& model, Operator::State state) {
  return std::ranges::count(model.operators, state, &Operator::state);
}

}  // namespace

std::string_view Operator::StateName() const {
  constexpr std::string_view kNames[] = {"wrong",    "missing", "fallback",
                                         "untested", "unknown", "native"};
  return kNames[state];
}

std::string_view Readiness::VerdictName() const {
  constexpr std::string_view kNames[] = {"will_run", "will_not_run", "unknown"};
  return kNames[verdict];
}

std::string Readiness::Sentence() const {
  constexpr std::string_view kVerdicts[] = {"will run", "will not run", "may or may not run"};
  constexpr std::pair<Operator::State, std::string_view> kWords[] = {
      {Operator::kWrong, " wrong"},
      {Operator::kMissing, " missing"},
      {Operator::kFallback, " on the CPU fallback"},
      {Operator::kUntested, " untested"}};
  std::vector<std::string> reasons;
  for (const auto& [state, words] : kWords) {
    if (const int64_t count = CountOf(*this, state); count > 0)
      reasons.push_back(absl::StrCat(count, count == 1 ? " operator" : " operators", words));
  }
  if (absent_calls > 0)
    reasons.push_back(absl::StrCat(absent_calls, " of its calls not in this run"));
  if (incomplete) reasons.emplace_back("its script failed while it was recorded");
  return absl::StrCat(kVerdicts[verdict], reasons.empty() ? "" : ": ",
                      absl::StrJoin(reasons, ", "));
}

std::string Readiness::ShareOf(const Operator& op) const {
  const double share = 100 * static_cast<double>(op.calls) / static_cast<double>(calls);
  return share < 0.05 ? "<0.1%" : absl::StrFormat("%.1f%%", share);
}

void ModelBook::Add(const CaseRecord& record) {
  records_[{record.model->recording(), record.dtype}][record.id] = record;
}

std::vector<Readiness> ModelBook::Assess() const {
  std::vector<Readiness> models;
  for (const auto& [key, records] : records_) {
    if (std::ranges::all_of(records, [](const auto& each) { return each.second.status.empty(); }))
      continue;
    const v1::ModelCalls& any = *records.begin()->second.model;
    Readiness& model =
        models.emplace_back(Readiness{.recording = key.first,
                                      .dtype = key.second,
                                      .calls = std::max<int64_t>(any.total_calls(), 1),
                                      .absent_calls = any.total_calls(),
                                      .incomplete = any.incomplete(),
                                      .operators = Assessor(records).Ranked()});
    for (const auto& [id, record] : records)
      model.absent_calls -= record.partial ? 0 : record.model->calls();
    if (CountOf(model, Operator::kWrong) + CountOf(model, Operator::kMissing) > 0) {
      model.verdict = Readiness::kWillNotRun;
    } else if (CountOf(model, Operator::kUntested) == 0 && model.absent_calls == 0 &&
               !model.incomplete) {
      model.verdict = Readiness::kWillRun;
    }
  }
  return models;
}

nlohmann::json ReadinessFields(const ModelBook& book) {
  nlohmann::json models = nlohmann::json::array();
  for (const Readiness& model : book.Assess()) {
    nlohmann::json operators = nlohmann::json::array();
    for (const Operator& op : model.operators) {
      operators.push_back(
          {{"operator", op.overload},
           {"state", op.StateName()},
           {"calls", op.calls},
           {"share", static_cast<double>(op.calls) / static_cast<double>(model.calls)},
           {"holds_up", op.holds_up},
           {"case", op.example},
           {"detail", op.detail}});
    }
    models.push_back({{"recording", model.recording},
                      {"dtype", model.dtype},
                      {"verdict", model.VerdictName()},
                      {"summary", model.Sentence()},
                      {"calls", model.calls},
                      {"operators", std::move(operators)}});
  }
  return models;
}

}  // namespace torchcts
