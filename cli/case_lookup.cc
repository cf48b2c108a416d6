#include "cli/case_lookup.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <set>

#include "cli/compare/run_outcomes.h"
#include "cli/exit_code.h"
#include "cli/older_results.h"
#include "proto/shared/status.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/manifest.h"
#include "server/plan/path_shape_filter.h"
#include "server/report/history.h"
#include "server/report/result_reader.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Reruns of single cases soon bury a full run, and each file costs a read.
constexpr size_t kEarlierResults = 20;

v1::CaseInfo InfoOfRecord(const CaseRecord& record, const json& fields) {
  v1::CaseInfo info = InfoOfId(record.id);
  info.set_op(record.op);
  info.set_level(record.level);
  for (const std::string_view name : absl::StrSplit(record.capability, ',', absl::SkipEmpty())) {
    info.add_capabilities(name);
  }
  std::set<std::string> overloads;
  for (const char* key : {"covers", "cpu_contract_surfaces", "dispatcher_name"}) {
    // A single value iterates as itself.
    for (const json& name : Field(fields, key)) {
      if (name.is_string()) overloads.insert(name.get<std::string>());
    }
  }
  info.mutable_overloads()->Assign(overloads.begin(), overloads.end());
  return info;
}

// `absence`, unless null, is set if the file lacks the case.
absl::StatusOr<std::optional<PastCase>> FindInFile(const std::string& id, const fs::path& file,
                                                   Absence* absence) {
  std::optional<PastCase> past;
  std::vector<std::string> ids;
  const auto keep = [&](CaseRecord record, const json& fields) {
    past = {.info = InfoOfRecord(record, fields),
            .failed_trials = CountField(fields, "failed_trials")};
    past->record = std::move(record);
  };
  const RecordHandlers handlers = {
      .result = [&](const std::string&,
                    const json& fields) { keep(ResultRecord(id, fields), fields); },
      .skip = [&](const std::string&,
                  const json& fields) { keep(NotRunRecord(id, fields), fields); },
      .wanted =
          [&](const std::string& other) {
            if (absence != nullptr) ids.push_back(other);
            return other == id;
          }};
  ASSIGN_OR_RETURN(const ResultFile read, ReadResultFile(file, handlers));
  if (past) {
    past->file = read.path;
    past->device = TextField(read.metadata, "device_name");
    past->pytorch_version = TextField(read.metadata, "pytorch_version");
  } else if (absence != nullptr) {
    *absence = {.file = read.path,
                .selection = SelectionOf(read.metadata),
                .finished = FlagField(read.metadata, "session_completed"),
                .nearest = std::string(
                    NearestName(id, std::vector<std::string_view>(ids.begin(), ids.end())))};
  }
  return past;
}

void Hold(std::string_view reason, std::string_view detail, v1::PlannedCase& planned) {
  planned.set_disposition(v1::PlannedCase::DISPOSITION_FILTERED);
  planned.set_reason(reason);
  planned.set_detail(detail);
}

}  // namespace

absl::StatusOr<std::optional<PastCase>> FindInResults(const std::string& id, const fs::path& file,
                                                      const fs::path& results_dir,
                                                      Absence& absence) {
  const absl::StatusOr<fs::path> latest = file.empty() ? NewestLatestFile(results_dir) : file;
  if (!latest.ok()) return std::nullopt;
  ASSIGN_OR_RETURN(std::optional<PastCase> past, FindInFile(id, *latest, &absence));
  if (past) past->newest = true;
  if (past || !file.empty()) return past;
  for (const fs::path& earlier : OlderResults(*latest, absence.file, kEarlierResults)) {
    // A damaged one is no reason to say nothing.
    if (auto found = FindInFile(id, earlier, nullptr); found.ok() && *found) return found;
  }
  return std::nullopt;
}

Planned FindInPlan(const Target& target, RunOptions options, Console& console) {
  Planned found;
  options.targets = {target.text};
  options.collect_only = true;
  absl::StatusOr<Request> request = MakeRequest(options, console);
  const absl::StatusOr<Manifest> manifest =
      request.ok() ? ParseManifest(request->spec.manifest_json()) : request.status();
  if (!manifest.ok()) {
    found.end.set_message(manifest.status().message());
    found.end.set_exit_code(absl::IsUnavailable(manifest.status()) ? kExitInternal : kExitRunUsage);
    return found;
  }
  // An id overrides the manifest's level, but not a flag's.
  v1::Selection& selection = *request->spec.mutable_selection();
  selection.set_level_mode(v1::Selection::LEVEL_MODE_CUMULATIVE);
  selection.set_max_level(manifest->semantic_level);
  // A dtype has cases only once it is claimed.
  const auto listed = manifest->supported_dtypes.find(target.dtype);
  const bool is_listed = listed != manifest->supported_dtypes.end();
  const bool unclaimed =
      FindDtype(target.dtype) != nullptr && !(is_listed && listed->second.claimed);
  if (unclaimed) selection.add_dtypes(target.dtype);

  PlanKeeper keeper;
  found.end = CarryOutRequest(*request, console, keeper);
  found.cases = std::move(keeper.cases);
  for (v1::PlannedCase& planned : found.cases) {
    const PathShapeFilter::Refusal tier = PathShapeFilter().Check(planned.info(), /*named=*/false);
    if (!tier.reason.empty()) {
      Hold(tier.reason, tier.detail, planned);
    } else if (unclaimed) {
      Hold(is_listed ? "dtype_not_supported" : "dtype_not_listed",
           absl::StrCat("the manifest does not claim ", target.dtype), planned);
    }
  }
  return found;
}

}  // namespace torchcts
