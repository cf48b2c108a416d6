// How long cases took in earlier runs on the same kind of device. It only sizes shards, so its
// files may be deleted at any time, and errors are ignored.
#pragma once

#include <filesystem>
#include <span>

#include "server/service/run.h"

namespace torchcts {

class CostBook {
 public:
  // With no folder it knows nothing.
  CostBook(const std::filesystem::path& folder, const v1::DeviceInfo& device,
           const v1::RunSettings& settings);

  // Replaces the catalog's guesses, and scales those that remain to match.
  void Revise(std::span<v1::PlannedCase> cases) const;
  void Learn(const RunLedger& ledger) const;

 private:
  using Page = absl::flat_hash_map<uint32_t, float>;

  std::filesystem::path FileOf(std::string_view dtype) const;
  Page Read(std::string_view dtype) const;

  std::filesystem::path folder_;
  std::string kind_;
};

}  // namespace torchcts
