#include "cli/triage_seed.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/plan/target.h"
#include "server/plan/triage_request.h"
#include "server/report/causes.h"
#include "server/report/history.h"
#include "server/report/result_reader.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr uint64_t kMaxListBytes = 64 << 20;

std::string OwnId(const std::string& id) {
  const absl::StatusOr<Target> target = ParseTarget(id);
  if (!target.ok() || !target->exact || target->dtype.empty()) return "";
  return target->Id();
}

std::vector<std::string> TextsField(const json& object, std::string_view key) {
  std::vector<std::string> texts;
  for (const json& item : Field(object, key)) {
    if (item.is_string()) texts.push_back(item.get<std::string>());
  }
  return texts;
}

// Probes only sharpen a class, so a result that was moved without their file does without.
std::set<std::string> FailedProbes(const ResultFile& result) {
  fs::path folder = result.path.parent_path();
  if (folder.native().ends_with("_history")) folder = folder.parent_path();
  const fs::path name = TextField(result.metadata, "harness_probe_failure_artifact");
  if (!name.has_filename()) return {};
  const std::string lines = ReadFile(folder / name.filename(), kMaxListBytes).value_or("");
  std::set<std::string> names;
  for (const std::string_view line : absl::StrSplit(lines, '\n')) {
    const std::string probe = TextField(json::parse(line, nullptr, false), "name");
    if (!probe.empty()) names.emplace(absl::StripPrefix(probe, "torch."));
  }
  return names;
}

}  // namespace

absl::StatusOr<fs::path> NewestResultOf(std::string_view device_type, const fs::path& results_dir) {
  for (const fs::path& file : LatestFiles(results_dir)) {
    // One that cannot be read may be the one that is meant.
    ASSIGN_OR_RETURN(const ResultFile result, ReadResultFile(file, {.metadata_only = true}));
    if (TextField(result.metadata, "device_name") == device_type) return file;
  }
  return absl::NotFoundError(absl::StrCat("there is no result for ", device_type, " in ",
                                          results_dir.string(), "; run `torchcts run --device ",
                                          device_type, "` first, or name one with --from-file"));
}

absl::StatusOr<TriageSeed> ReadSeed(const fs::path& file, std::string_view device_type) {
  TriageSeed seed;
  const auto add = [&](const std::string& id, const json& fields) {
    seed.cases.push_back({.record = ResultRecord(id, fields),
                          .id = OwnId(id),
                          .trials = TextsField(fields, "selected_trials"),
                          .worker = TextField(fields, "worker"),
                          .isolated = !TextField(fields, "isolation_source").empty()});
    if (!seed.cases.back().id.empty()) seed.places[seed.cases.back().id] = seed.cases.size() - 1;
  };
  ASSIGN_OR_RETURN(const ResultFile result, ReadResultFile(file, {.result = add}));
  const std::string device = TextField(result.metadata, "device_name");
  if (device != device_type) {
    return absl::InvalidArgumentError(absl::StrCat(file.string(), " is a result for the device ",
                                                   Quoted(device), ", not for ", device_type,
                                                   "; name that device, or another result"));
  }
  seed.file = result.path;
  seed.failed_probes = FailedProbes(result);
  seed.dtypes = TextsField(result.metadata, "dtype_filter");
  seed.recordings = TextsField(Field(result.metadata, "selection"), "recordings");
  seed.no_fallback = FlagField(result.metadata, "no_fallback");
  return seed;
}

void AdoptRunFlags(const TriageSeed& seed, RunOptions& options) {
  if (options.dtypes.empty()) options.dtypes = seed.dtypes;
  options.recordings = seed.recordings;
  options.no_fallback = seed.no_fallback;
  // The others are only in the command that reruns a failure.
  const auto failed =
      std::ranges::find_if(seed.cases, [](const auto& each) { return !each.record.rerun.empty(); });
  if (failed == seed.cases.end()) return;
  const std::vector<std::string> words = absl::StrSplit(failed->record.rerun, ' ');
  const auto adopt = [&](std::string_view flag, auto& value) {
    const auto place = std::ranges::find(words, flag);
    if (words.end() - place > 1) value = place[1];
  };
  adopt("--compile-backend", options.compile_backend);
  adopt("--max-tensor-size", options.max_tensor_size);
  adopt("--max-device-memory", options.max_device_memory);
  adopt("--memory-mode", options.memory_mode);
  options.run_pending = std::ranges::count(words, "--run-pending-candidates") > 0;
}

std::vector<std::string> RanBefore(const TriageSeed& seed, size_t place) {
  const TriageSeed::Case& victim = seed.cases[place];
  std::vector<std::string> names;
  while (!victim.isolated && place > 0 && std::ssize(names) < kMaxEarlierCases) {
    const TriageSeed::Case& earlier = seed.cases[--place];
    // A death does not end the list: private workers have no names, and it may be another's.
    const bool died = earlier.record.failure && KindOf(*earlier.record.failure) == Cause::kCrash;
    if (died || earlier.isolated || earlier.id.empty() || earlier.worker != victim.worker) continue;
    if (earlier.trials.empty()) names.push_back(earlier.id);
    for (auto trial = earlier.trials.rbegin(); trial != earlier.trials.rend(); ++trial) {
      names.push_back(absl::StrCat(earlier.id, "#", *trial));
    }
  }
  names.resize(std::min<size_t>(names.size(), kMaxEarlierCases));
  std::ranges::reverse(names);
  return names;
}

absl::StatusOr<std::vector<std::string>> ReadNodesFile(const fs::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file, kMaxListBytes));
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.string(), " is not UTF-8 text; save it as that, with one id a line"));
  }
  std::vector<std::string> targets;
  int number = 0;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    targets.push_back(ValidUtf8(line));
    if (const absl::Status status = ParseTarget(targets.back()).status(); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(file.string(), ":", number, ": ", status.message()));
    }
  }
  if (!targets.empty()) return targets;
  return absl::InvalidArgumentError(
      absl::StrCat(file.string(), " names no case; it needs one id a line"));
}

}  // namespace torchcts
