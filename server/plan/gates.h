#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <string_view>

#include "server/manifest/manifest.h"
#include "server/plan/contract.h"
#include "server/plan/operator_names.h"
#include "server/plan/resources.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Why a case does not run.
struct Hold {
  v1::PlannedCase::Disposition disposition;
  std::string_view reason;
  std::string detail;
};

// The reasons for which a selected case may not run, in the order in which they are tried.
class Gates {
 public:
  // All of these, and every case that is checked, must outlive the object.
  struct Inputs {
    const Manifest& manifest;
    const Contract& contract;
    const v1::DeviceInfo& device;
    // With its levels and dtypes resolved.
    const v1::Selection& selection;
    const MemoryLimits& limits;
    bool run_pending = false;
  };

  explicit Gates(const Inputs& inputs) : in_(inputs), skipped_(inputs.manifest, inputs.contract) {}

  // The first reason that applies. `named`: the user gave the case's whole id.
  std::optional<Hold> Check(const v1::CaseInfo& info, bool named);

  // Not OK once a regex has proved too costly. No answer of Check can be trusted then.
  const absl::Status& status() const { return status_; }

 private:
  bool Holds(const Claim& claim, const v1::CaseInfo& info);

  std::optional<Hold> CheckBackendGate(const v1::CaseInfo& info) const;
  std::optional<Hold> CheckPending(const v1::CaseInfo& info) const;
  std::optional<Hold> CheckDtype(const v1::CaseInfo& info);
  std::optional<Hold> CheckContract(const v1::CaseInfo& info) const;
  std::optional<Hold> CheckCapabilities(const v1::CaseInfo& info);
  std::optional<Hold> CheckLevel(const v1::CaseInfo& info, bool named) const;

  Inputs in_;
  SkippedOperators skipped_;
  ClaimMatcher matcher_;
  absl::Status status_;
};

}  // namespace torchcts
