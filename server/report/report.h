// The Markdown report.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "server/report/history.h"
#include "server/report/scorecard.h"

namespace torchcts {

std::string RenderReport(const nlohmann::json& metadata, const Scorecard& card,
                         const Baseline& baseline, bool with_audit);

struct FileReport {
  std::string text;
  // Where it belongs: K_report.md in the result's results directory, or else beside the result.
  std::filesystem::path path;
};

// The report of a result file, ours or TorchCTS's. It has the not-run audit if asked, or if the
// run's own report had it.
absl::StatusOr<FileReport> ReportFromFile(const std::filesystem::path& path, bool with_audit);

// All that a report of any form is made from.
struct LoadedResult {
  nlohmann::json metadata;
  Scorecard card;
  Baseline baseline;
  // As in FileReport, less the extension.
  std::filesystem::path report_stem;
};

// `visit` sees each case.
absl::StatusOr<LoadedResult> LoadResult(const std::filesystem::path& path,
                                        absl::FunctionRef<void(const CaseRecord&)> visit);

}  // namespace torchcts
