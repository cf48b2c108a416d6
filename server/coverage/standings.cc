#include "server/coverage/standings.h"

#include <absl/strings/strip.h>

#include <algorithm>

#include "proto/shared/status.h"
#include "server/coverage/exclusions.h"
#include "server/report/case_record.h"
#include "server/report/result_reader.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

// kNotRun for what is not the operator's doing.
Standing StandingOf(const json& failure) {
  const std::string symptom = TextField(failure, "symptom");
  if (symptom == "harness" || symptom == "worker_lost" || symptom == "transfer") {
    return Standing::kNotRun;
  }
  if (symptom == "not_implemented" || TextField(failure, "error_type") == "NotImplementedError") {
    return Standing::kMissing;
  }
  return symptom == "fallback" ? Standing::kFallback : Standing::kWrong;
}

}  // namespace

absl::StatusOr<Standings> Standings::Read(const std::filesystem::path& result) {
  Standings standings;
  const auto add = [&](const std::string& id, const json& record) { standings.Add(id, record); };
  ASSIGN_OR_RETURN(ResultFile file, ReadResultFile(result, {.result = add}));
  standings.metadata_ = std::move(file.metadata);
  return standings;
}

void Standings::Add(const std::string& id, const json& record) {
  const std::string dtype(absl::StripPrefix(TextField(record, "dtype"), "torch."));
  const auto note = [&](Verdicts& verdicts, const std::string& overload, Standing standing) {
    if (overload.empty()) return;
    Verdict& verdict = verdicts[OverloadName(overload)];
    if (standing < verdict.standing) verdict = {.standing = standing, .case_id = id};
    if (standing == verdict.standing && !dtype.empty()) verdict.dtypes.insert(dtype);
  };
  const std::string status = TextField(record, "status");
  if (IsFailure(status)) {
    const json& failures = Field(record, "failures");
    // TorchCTS has no such list.
    if (!failures.is_array())
      note(verdicts_, TextField(record, "dispatcher_name"), StandingOf(record));
    for (const json& failure : failures)
      note(verdicts_, TextField(failure, "overload"), StandingOf(failure));
  }
  if (status != "PASS") return;
  is_declared_ |= !record.contains("execution");
  const json& covers = Field(record, "covers");
  const std::string execution = TextField(record, "execution");
  const bool refused = TextField(record, "suite") == "errors";
  for (const json& overload : covers) {
    if (!overload.is_string()) continue;
    passed_[OverloadName(overload.get<std::string>())] |= !refused;
    if (execution == "fallback") {
      note(covers.size() == 1 ? verdicts_ : suspects_, overload, Standing::kFallback);
    } else {
      note(verdicts_, overload,
           execution == "native" && !refused ? Standing::kNative : Standing::kPassed);
    }
  }
}

Standings::Verdict Standings::Of(const std::string& overload) const {
  const auto find = [&](const Verdicts& verdicts) {
    const auto found = verdicts.find(overload);
    return found == verdicts.end() ? Verdict() : found->second;
  };
  Verdict verdict = find(verdicts_);
  const bool is_settled = verdict.standing <= Standing::kNative || !suspects_.contains(overload);
  return is_settled ? verdict : find(suspects_);
}

size_t Standings::only_refused() const {
  return std::ranges::count_if(passed_, [](const auto& entry) { return !entry.second; });
}

}  // namespace torchcts
