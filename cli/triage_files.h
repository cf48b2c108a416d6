// The files that `torchcts triage` writes. docs/triage.md describes them.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cli/triage_verdict.h"

namespace torchcts {

struct Triage {
  struct Entry {
    const Suspect* suspect;
    Verdict verdict;
  };

  std::string device;
  std::filesystem::path result_file;
  // Of the reruns. Empty if there were none.
  std::string pytorch_version;
  // Every rerun that was meant to be made has been.
  bool complete = true;
  std::vector<Entry> entries;
};

inline constexpr char kTriageJson[] = "triage.json";
inline constexpr char kTriageMarkdown[] = "triage.md";
inline constexpr char kScriptFolder[] = "repros";

// Makes the folder, before there is anything to lose.
absl::Status PrepareFolder(const std::filesystem::path& folder);

// Returns how many of the suspects have one.
absl::StatusOr<int> WriteScripts(std::span<const Suspect> suspects,
                                 const std::filesystem::path& folder);

// The JSON and the Markdown, which refer to those scripts.
absl::Status WriteTriage(const Triage& triage, const std::filesystem::path& folder);

// "2 steady, 1 flaky"
std::string CountBehaviours(const Triage& triage);

}  // namespace torchcts
