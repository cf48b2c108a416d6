#include "server/plan/gates.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "server/manifest/names.h"

namespace torchcts {
namespace {

Hold Filtered(std::string_view reason, std::string detail) {
  return {v1::PlannedCase::DISPOSITION_FILTERED, reason, std::move(detail)};
}

Hold SkipMarked(std::string_view reason, std::string detail) {
  return {v1::PlannedCase::DISPOSITION_SKIP_MARKED, reason, std::move(detail)};
}

// What the manifest says of single scenarios, outside its capabilities.
std::optional<Hold> CheckOtherClaims(const v1::CaseInfo& info, const Manifest& manifest) {
  if (info.suite() == "memory" && info.check() == "out_of_memory" &&
      !manifest.hardware.oom_recoverable) {
    return Filtered("oom_not_recoverable", "the manifest sets hardware.oom_recoverable to False");
  }
  if (info.suite() != "dtypes" || (info.check() != "container" && info.check() != "decoder")) {
    return std::nullopt;
  }
  const auto format = manifest.supported_container_formats.find(info.op());
  if (format == manifest.supported_container_formats.end() || !format->second) {
    return Filtered("container_format_not_supported",
                    absl::StrCat("supported_container_formats does not claim ", info.op()));
  }
  if (info.check() == "container" || manifest.custom_container_decoders.contains(info.op())) {
    return std::nullopt;
  }
  return Filtered("custom_container_decoder_not_declared",
                  absl::StrCat("custom_container_decoders has no entry for ", info.op()));
}

}  // namespace

std::optional<Hold> Gates::Check(const v1::CaseInfo& info, bool named) {
  if (auto hold = CheckBackendGate(info)) return hold;
  if (auto hold = CheckDtype(info)) return hold;
  if (auto hold = CheckContract(info)) return hold;
  if (auto hold = CheckCapabilities(info)) return hold;
  if (info.suite() == "multi_device" && in_.device.device_count() < 2) {
    return SkipMarked("device_count",
                      absl::StrCat("it needs 2 devices, and found ", in_.device.device_count()));
  }
  if (skipped_.Excludes(info)) return Filtered("op_excluded", "the manifest's skip_ops names it");
  if (auto hold = CheckOtherClaims(info, in_.manifest)) return hold;
  const std::optional<MemoryLimits::Shortfall> shortfall = in_.limits.Check(info);
  if (shortfall && !shortfall->detected) return SkipMarked("resource_limit", shortfall->detail);
  if (!info.not_run_reason().empty()) return Filtered(info.not_run_reason(), info.not_run_detail());
  if (auto hold = CheckPending(info)) return hold;
  if (auto hold = CheckLevel(info, named)) return hold;
  // Last, so that the counts of a run that wants no large case are the same on every machine.
  if (shortfall) return SkipMarked("resource_limit", shortfall->detail);
  return std::nullopt;
}

bool Gates::Holds(const Claim& claim, const v1::CaseInfo& info) {
  const absl::StatusOr<bool> holds = matcher_.Holds(claim, info.op());
  status_.Update(holds.status());
  return holds.value_or(false);
}

std::optional<Hold> Gates::CheckBackendGate(const v1::CaseInfo& info) const {
  if (info.gate().empty()) return std::nullopt;
  for (const std::string_view gate : absl::StrSplit(info.gate(), '+')) {
    if (std::ranges::count(in_.device.gates(), gate) > 0) return std::nullopt;
  }
  return Filtered("backend_gate_mismatch", absl::StrCat("it is only for ", info.gate()));
}

std::optional<Hold> Gates::CheckPending(const v1::CaseInfo& info) const {
  if (info.gate().empty() || in_.run_pending) return std::nullopt;
  for (const std::string& gate : info.proven_gates()) {
    if (std::ranges::count(in_.device.gates(), gate) > 0) return std::nullopt;
  }
  return Filtered("pending_backend_pack",
                  "it has not yet passed on real hardware of this kind; --run-pending-candidates "
                  "runs it");
}

std::optional<Hold> Gates::CheckDtype(const v1::CaseInfo& info) {
  // --dtype claims what it selects.
  if (info.dtype() == "any" || !in_.selection.dtypes().empty()) return std::nullopt;
  const auto listed = in_.manifest.supported_dtypes.find(info.dtype());
  if (listed == in_.manifest.supported_dtypes.end()) {
    return Filtered("dtype_not_listed",
                    absl::StrCat("the manifest's supported_dtypes does not list ", info.dtype()));
  }
  if (!listed->second.claimed) {
    return Filtered("dtype_not_supported",
                    absl::StrCat("the manifest sets ", info.dtype(), " to False"));
  }
  if (Holds(listed->second, info)) return std::nullopt;
  return Filtered("dtype_regex_filtered",
                  absl::StrCat("the manifest's regex for ", info.dtype(), " does not match it"));
}

std::optional<Hold> Gates::CheckContract(const v1::CaseInfo& info) const {
  if (info.contract_key().empty()) return std::nullopt;
  const Contract::State state = in_.contract.Lookup(info.contract_key(), info.dtype());
  if (state == Contract::State::kSupported) return std::nullopt;
  const std::string& version = in_.contract.pytorch_version();
  const std::string what = absl::StrCat(info.contract_key(), " in ", info.dtype());
  if (state == Contract::State::kUnsupported) {
    return Filtered("cpu_contract_unsupported",
                    absl::StrCat("PyTorch ", version, " has no CPU result for ", what));
  }
  if (state == Contract::State::kPending) {
    return Filtered("cpu_contract_pending",
                    absl::StrCat("CPU's support for ", what, " is not settled",
                                 info.not_run_detail().empty() ? "" : ": ", info.not_run_detail()));
  }
  return Filtered("cpu_contract_unknown",
                  absl::StrCat("the contract for PyTorch ", version, " has no entry for ", what));
}

std::optional<Hold> Gates::CheckCapabilities(const v1::CaseInfo& info) {
  for (const std::string& capability : info.capabilities()) {
    if (!Contains(CapabilityNames(), capability)) {
      status_.Update(absl::InvalidArgumentError(
          absl::StrCat(info.id(), ": requires(", Quoted(capability), ") names no capability; ",
                       SuggestName(capability, CapabilityNames()))));
    }
    // The devices that are really there decide this one.
    if (capability == "multi_device" && info.suite() == "multi_device") continue;
    const Claim& claim = CapabilityClaim(in_.manifest, capability, info.suite());
    if (Holds(claim, info)) continue;
    return SkipMarked("capability_not_declared",
                      absl::StrCat("the manifest does not claim ", capability,
                                   claim.claimed ? " for this operator" : ""));
  }
  return std::nullopt;
}

std::optional<Hold> Gates::CheckLevel(const v1::CaseInfo& info, bool named) const {
  const v1::Selection& levels = in_.selection;
  if (info.level() >= levels.min_level() && info.level() <= levels.max_level()) return std::nullopt;
  const bool by_default = levels.level_mode() == v1::Selection::LEVEL_MODE_UNSPECIFIED;
  if (by_default && named) return std::nullopt;
  if (by_default || levels.level_mode() == v1::Selection::LEVEL_MODE_CUMULATIVE) {
    return Filtered("semantic_level_gt_requested",
                    absl::StrCat("its level, ", info.level(), ", is above ", levels.max_level()));
  }
  return Filtered("semantic_level_out_of_range",
                  absl::StrCat("its level, ", info.level(), ", is outside ", levels.min_level(),
                               " to ", levels.max_level()));
}

}  // namespace torchcts
