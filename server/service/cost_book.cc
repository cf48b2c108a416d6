#include "server/service/cost_book.h"

#include <absl/crc/crc32c.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"

namespace torchcts {
namespace {

constexpr int kFormatVersion = 1;
constexpr double kCostPerMillisecond = 10;
constexpr double kMaxCost = 1e9;

uint32_t KeyOf(std::string_view case_id) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(case_id));
}

std::string_view DtypeOf(std::string_view case_id) {
  return case_id.substr(case_id.rfind('/') + 1);
}

}  // namespace

CostBook::CostBook(const std::filesystem::path& folder, const v1::DeviceInfo& device,
                   const v1::RunSettings& settings)
    : folder_(folder),
      kind_(absl::StrCat(device.device_name(), " ", device.hardware_name(), " ", device.cpu_model(),
                         " ", device.backend_import(), " ", settings.max_samples(), " ")) {}

void CostBook::Revise(std::span<v1::PlannedCase> cases) const {
  if (folder_.empty()) return;
  std::map<std::string_view, Page> pages;
  std::vector<std::pair<v1::CaseInfo*, float>> times;
  double guessed = 0, measured = 0;
  for (v1::PlannedCase& planned : cases) {
    if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN) continue;
    v1::CaseInfo& info = *planned.mutable_info();
    const auto [page, is_new] = pages.try_emplace(DtypeOf(info.id()));
    if (is_new) page->second = Read(page->first);
    const float time = times.emplace_back(&info, page->second[KeyOf(info.id())]).second;
    if (time > 0) guessed += std::max(info.cost(), 1);
    measured += time;
  }
  if (guessed == 0) return;
  for (const auto& [info, time] : times) {
    const double milliseconds = time > 0 ? time : info->cost() * measured / guessed;
    info->set_cost(static_cast<int>(std::clamp(milliseconds * kCostPerMillisecond, 1.0, kMaxCost)));
  }
}

void CostBook::Learn(const RunLedger& ledger) const {
  if (folder_.empty()) return;
  std::map<std::string_view, Page> pages;
  for (int index = 0; index < ledger.to_run(); ++index) {
    if (ledger.milliseconds(index) <= 0) continue;
    const auto [page, is_new] = pages.try_emplace(DtypeOf(ledger.case_id(index)));
    if (is_new) page->second = Read(page->first);
    page->second[KeyOf(ledger.case_id(index))] = ledger.milliseconds(index);
  }
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  for (const auto& [dtype, page] : pages) {
    v1::MeasuredCosts costs;
    costs.set_format_version(kFormatVersion);
    for (const auto& [key, time] : page) {
      costs.add_keys(key);
      costs.add_milliseconds(time);
    }
    WriteFile(FileOf(dtype), costs.SerializeAsString()).IgnoreError();
  }
}

std::filesystem::path CostBook::FileOf(std::string_view dtype) const {
  return folder_ / Sha256(absl::StrCat(kind_, dtype));
}

CostBook::Page CostBook::Read(std::string_view dtype) const {
  v1::MeasuredCosts costs;
  Page page;
  if (!costs.ParseFromString(ReadFile(FileOf(dtype)).value_or("")) ||
      costs.format_version() != kFormatVersion || costs.keys_size() != costs.milliseconds_size()) {
    return page;
  }
  for (int i = 0; i < costs.keys_size(); ++i) {
    const float time = costs.milliseconds(i);
    if (time > 0 && time < kMaxCost) page[costs.keys(i)] = time;
  }
  return page;
}

}  // namespace torchcts
