// Decides, for every case, whether it runs, and if not, why. docs/planning.md has the rules.
// Plain logic over values: nothing here touches a file or a clock.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <vector>

#include "server/manifest/manifest.h"
#include "server/plan/contract.h"
#include "torchcts/v1/case.pb.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// The cases that an executor offers for one dtype.
using Catalog = google::protobuf::RepeatedPtrField<v1::CaseInfo>;

struct Plan {
  // In catalog order. Deselected cases are here only for MODE_SHOW_SKIPS; the summary always
  // counts them. There may be no case to run: that is for the caller to report.
  std::vector<v1::PlannedCase> cases;
  v1::PlanSummary summary;
  v1::RunSettings settings;
};

// Whether the spec only has samples recorded: sync-opinfo and prepare.
bool OnlyRecords(const v1::RunSpec& spec);

// Whether it only asks a device about itself: init --detect and coverage.
bool OnlyProbes(const v1::RunSpec& spec);

// Checks all that needs no catalog, and returns the spec's manifest.
// - InvalidArgument lists what is wrong with the manifest, the selection or a limit: exit code 4.
// - FailedPrecondition: the manifest says `inference: False`, so nothing can run: exit code 1.
// Those that only record, and MODE_COLLECT_CONTRACT, ignore the manifest, and get a default one.
absl::StatusOr<Manifest> ValidateRunSpec(const v1::RunSpec& spec);

// The dtypes whose catalogs a valid spec needs, in the order in which to pass them to MakePlan;
// for one that only records, those to record. It can be empty.
std::vector<std::string> NeededDtypes(const v1::RunSpec& spec, const Manifest& manifest);

// What executors are told. It needs no catalog, so it serves for probes as well.
v1::RunSettings MakeRunSettings(const v1::RunSpec& spec, const Manifest& manifest);

// `contract` may be null for MODE_COLLECT_CONTRACT alone. InvalidArgument: a target names no
// case, or one of the manifest's regexes is too costly. The summary's notices hold the
// manifest's warnings.
absl::StatusOr<Plan> MakePlan(const v1::RunSpec& spec, const Manifest& manifest,
                              const v1::DeviceInfo& device,
                              std::span<const Catalog* const> catalogs, const Contract* contract);

}  // namespace torchcts
