#include "cli/earlier_results.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <set>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/plan/isolation.h"
#include "server/report/deaths.h"
#include "server/report/history.h"
#include "server/report/result_reader.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;
using Finding = EarlierResults::Finding;
// By case id.
using Fates = std::map<std::string, std::string>;

constexpr size_t kHistoryFiles = 5;
// Up to this size, reading a whole file takes no time that a user would notice.
constexpr uint64_t kSmallBytes = 1 << 20;

struct Source {
  const char* name;
  const char* reason;
};
constexpr Source kCrashSource = {kPreviousCrash, "it crashed in an earlier run"};
constexpr Source kTimeoutSource = {kPreviousTimeout, "it hung in an earlier run"};
constexpr Source kHangSource = {kSuspectedHang,
                                "it was the last to start in a run that did not finish"};

bool IsSmall(const fs::path& file) {
  std::error_code error;
  return fs::file_size(file, error) <= kSmallBytes;
}

// Ours for one of TorchCTS's, where that names one case.
std::string OwnId(const std::string& id) {
  if (!absl::StrContains(id, ".py::")) return id;
  const absl::StatusOr<Target> target = ParseTarget(id);
  if (!target.ok() || !target->exact || target->dtype.empty()) return id;
  return target->Id();
}

// Searching the bytes is many times as fast as parsing them.
bool MentionsDeaths(const fs::path& path) {
  constexpr size_t kOverlap = 16;
  std::ifstream file(path, std::ios::binary);
  std::string window(kSmallBytes, ' ');
  while (file.read(window.data() + kOverlap, kSmallBytes - kOverlap).gcount() > 0) {
    const std::string_view bytes(window.data(), kOverlap + file.gcount());
    if (absl::StrContains(bytes, "ProcessCrash") || absl::StrContains(bytes, "TimeoutError")) {
      return true;
    }
    std::copy(window.end() - kOverlap, window.end(), window.begin());
  }
  return false;
}

// Of the `wanted` cases that have a result. Null: of all.
absl::StatusOr<Fates> ReadFates(const fs::path& file, const std::set<std::string>* wanted) {
  Fates fates;
  RecordHandlers handlers;
  if (wanted != nullptr) {
    handlers.wanted = [&](const std::string& id) { return wanted->contains(OwnId(id)); };
  }
  handlers.result = [&](const std::string& id, const nlohmann::json& fields) {
    fates[OwnId(id)] = FateOf(ResultRecord(id, fields));
  };
  RETURN_IF_ERROR(ReadResultFile(file, handlers).status());
  return fates;
}

// Empty if the log has no case.
std::string LastStarted(std::string_view log) {
  std::string_view last;
  for (std::string_view line : absl::StrSplit(log, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    const size_t gap = line.find("s  ");
    if (!line.starts_with('#') && gap != std::string_view::npos) last = line.substr(gap + 1);
  }
  return OwnId(ValidUtf8(absl::StripAsciiWhitespace(last)));
}

// Takes a directory's files from the oldest on, so that a newer result overrules an older.
class Reader {
 public:
  Reader(fs::path folder, std::string_view device)
      : folder_(std::move(folder)), device_(device.substr(0, device.find(':'))) {}

  void ReadKey(const std::string& prefix) {
    std::vector<fs::path> history = FilesEndingIn(prefix + "_history", "Z.json");
    if (history.size() > kHistoryFiles)
      history.erase(history.begin(), history.end() - kHistoryFiles);
    for (const fs::path& path : history) {
      const absl::StatusOr<ResultFile> file =
          ReadResultFile(path, {.metadata_only = !IsSmall(path)});
      Warn(file.ok() ? Take(*file) : file.status());
    }
    std::error_code error;
    if (!fs::exists(prefix + "_latest.json", error)) return;
    const absl::StatusOr<ResultFile> latest =
        ReadResultFile(prefix + "_latest.json", {.metadata_only = true});
    // As a rule it refers to one of those, which has had its say.
    const auto is_latest = [&](const fs::path& path) {
      return latest.ok() ? latest->path == path
                         : absl::StrContains(latest.status().message(), path.string());
    };
    if (std::ranges::none_of(history, is_latest))
      Warn(latest.ok() ? Take(*latest) : latest.status());
    if (latest.ok()) Warn(SuspectHang(*latest, prefix + "_runlog.txt"));
  }

  EarlierResults Finish() && {
    int sent = 0;
    for (auto& [setting, cases] : findings_) {
      for (auto& [id, finding] : cases) {
        if (finding.rejection.empty() &&
            (finding.crash.ByteSizeLong() > kMaxEarlierCrashBytes || ++sent > kMaxEarlierCrashes)) {
          finding.rejection = "it is beyond the limit on earlier crashes";
        }
        results_.findings.push_back(std::move(finding));
      }
    }
    if (sent > kMaxEarlierCrashes) {
      results_.warnings.push_back(absl::StrCat(sent, " cases crashed or hung before, and only ",
                                               kMaxEarlierCrashes, " of them are isolated"));
    }
    return std::move(results_);
  }

 private:
  // The device, the hardware and the PyTorch.
  using Setting = std::array<std::string, 3>;

  static Setting SettingOf(const ResultFile& file) {
    return {TextField(file.metadata, "device_name"), TextField(file.metadata, "hardware_key"),
            TextField(file.metadata, "pytorch_version")};
  }

  bool IsWanted(const Setting& setting) const { return device_ == "auto" || device_ == setting[0]; }

  std::string NameOf(const fs::path& file) const {
    return ValidUtf8(file.lexically_proximate(folder_).string());
  }

  void Warn(const absl::Status& status) {
    if (status.ok()) return;
    results_.warnings.push_back(
        ValidUtf8(absl::StrCat(status.message(), "; adaptive isolation goes without it")));
  }

  Finding& Add(const Setting& setting, const std::string& id, const Source& source,
               const fs::path& file) {
    Finding& finding = findings_[setting][id] = {};
    finding.crash.set_case_id(id);
    finding.crash.set_device_name(setting[0]);
    finding.crash.set_hardware_key(setting[1]);
    finding.crash.set_pytorch_version(setting[2]);
    finding.crash.mutable_isolation()->set_source(source.name);
    finding.crash.mutable_isolation()->set_reason(source.reason);
    finding.crash.mutable_isolation()->set_origin(NameOf(file));
    return finding;
  }

  // Of every case that died in the file's run, and of each that is `known` to have died before.
  static absl::StatusOr<Fates> FatesIn(const ResultFile& file,
                                       const std::map<std::string, Finding>& known) {
    const nlohmann::json& evidence = Field(file.metadata, kEvidenceKey);
    Fates fates;
    if (evidence.is_object()) {
      for (const auto& item : evidence.items()) fates[item.key()] = TextField(evidence, item.key());
    } else if (IsSmall(file.path) || MentionsDeaths(file.path)) {
      return ReadFates(file.path, nullptr);
    }
    std::set<std::string> unknown;
    for (const auto& [id, finding] : known) {
      if (finding.rejection.empty() && !fates.contains(id)) unknown.insert(id);
    }
    if (unknown.empty()) return fates;
    ASSIGN_OR_RETURN(Fates more, ReadFates(file.path, &unknown));
    fates.merge(more);
    return fates;
  }

  absl::Status Take(const ResultFile& file) {
    const Setting setting = SettingOf(file);
    if (!IsWanted(setting)) return absl::OkStatus();
    std::map<std::string, Finding>& known = findings_[setting];
    ASSIGN_OR_RETURN(const Fates fates, FatesIn(file, known));
    results_.artifacts.push_back(NameOf(file.path));
    for (const auto& [id, fate] : fates) {
      if (fate == kCrashed || fate == kTimedOut) {
        Add(setting, id, fate == kCrashed ? kCrashSource : kTimeoutSource, file.path);
      } else if (fate == kVictim) {
        Add(setting, id, kCrashSource, file.path).rejection =
            "an earlier case did the damage, which isolation would hide";
      } else if (fate == kSurvived && known.contains(id)) {
        known[id].rejection = absl::StrCat("it has a newer result, in ", NameOf(file.path));
      }
    }
    return absl::OkStatus();
  }

  absl::Status SuspectHang(const ResultFile& latest, const fs::path& log_file) {
    const Setting setting = SettingOf(latest);
    std::error_code error;
    if (!IsWanted(setting) || Field(latest.metadata, "session_completed") != false ||
        TextField(latest.metadata, "outcome") == "stopped_early" || !fs::exists(log_file, error)) {
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const std::string log, ReadFile(log_file, kSmallBytes));
    results_.artifacts.push_back(NameOf(log_file));
    const std::string id = LastStarted(log);
    const auto known = findings_[setting].find(id);
    if (id.empty() || (known != findings_[setting].end() && known->second.rejection.empty()) ||
        TextField(Field(latest.metadata, kEvidenceKey), id) == kVictim) {
      return absl::OkStatus();
    }
    // To look for its result in a large file would take longer than a process of its own does.
    if (IsSmall(latest.path)) {
      const std::set<std::string> wanted = {id};
      if (!ReadFates(latest.path, &wanted).value_or(Fates()).empty()) return absl::OkStatus();
    }
    Add(setting, id, kHangSource, log_file);
    return absl::OkStatus();
  }

  fs::path folder_;
  std::string device_;
  std::map<Setting, std::map<std::string, Finding>> findings_;
  EarlierResults results_;
};

}  // namespace

EarlierResults ReadEarlierResults(const fs::path& results_dir, std::string_view device) {
  std::set<std::string> prefixes;
  for (const std::string_view suffix : {"_latest.json", "_history"}) {
    for (const fs::path& path : FilesEndingIn(results_dir, suffix)) {
      prefixes.emplace(absl::StripSuffix(path.native(), suffix));
    }
  }
  Reader reader(results_dir, device);
  for (const std::string& prefix : prefixes) reader.ReadKey(prefix);
  return std::move(reader).Finish();
}

}  // namespace torchcts
