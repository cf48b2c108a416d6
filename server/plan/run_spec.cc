#include "server/plan/run_spec.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "proto/shared/status.h"
#include "server/manifest/dtypes.h"
#include "server/plan/custom_code.h"
#include "server/plan/isolation.h"
#include "server/plan/planner.h"
#include "server/plan/recordings.h"
#include "server/plan/resources.h"
#include "server/plan/triage_request.h"

namespace torchcts {
namespace {

bool IgnoresManifest(const v1::RunSpec& spec) {
  return OnlyRecords(spec) || spec.mode() == v1::RunSpec::MODE_COLLECT_CONTRACT;
}

absl::Status ResolveLevels(const Manifest& manifest, v1::Selection& selection) {
  int min = selection.min_level(), max = selection.max_level();
  std::string_view flag = "--level-range";
  switch (selection.level_mode()) {
    case v1::Selection::LEVEL_MODE_UNSPECIFIED:
      min = 1;
      max = manifest.semantic_level;
      break;
    case v1::Selection::LEVEL_MODE_CUMULATIVE:
      flag = "--level";
      min = 1;
      break;
    case v1::Selection::LEVEL_MODE_EXACT:
      flag = "--level-exact";
      min = max = max != 0 ? max : min;
      break;
    case v1::Selection::LEVEL_MODE_RANGE:
      break;
    default:
      return absl::InvalidArgumentError("unknown level mode; the client may be too new");
  }
  for (const int level : {min, max}) {
    if (level >= 1 && level <= kMaxLevel) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(flag, ": found ", level, "; a level is from 1 to ", kMaxLevel));
  }
  if (min > max) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag, ": found ", min, ":", max, "; the lower level comes first"));
  }
  selection.set_min_level(min);
  selection.set_max_level(max);
  return absl::OkStatus();
}

void CheckLimits(const v1::RunSpec& spec, std::vector<std::string>& problems) {
  const std::pair<std::string_view, double> limits[] = {
      {"--maxfail", spec.max_failures()},
      {"--budget", spec.budget_seconds()},
      {"--subprocess-timeout", spec.trial_timeout_seconds()},
      {"--max-tensor-size", spec.max_tensor_size_mb()},
      {"--max-device-memory", spec.max_device_memory_mb()},
  };
  for (const auto& [flag, value] : limits) {
    if (std::isfinite(value) && value >= 0) continue;
    problems.push_back(absl::StrCat(flag, ": found ", value, "; expected a number above 0"));
  }
}

void AddClaimedDtypes(const v1::RunSpec& spec, const Manifest& manifest,
                      v1::RunSettings& settings) {
  for (const Dtype& dtype : AllDtypes()) {
    const auto listed = manifest.supported_dtypes.find(dtype.name);
    const bool by_manifest = listed != manifest.supported_dtypes.end() && listed->second.claimed &&
                             listed->second.patterns.empty();
    const bool by_flag =
        std::ranges::any_of(spec.selection().dtypes(),
                            [&](const std::string& name) { return FindDtype(name) == &dtype; });
    if (by_manifest || by_flag) settings.add_claimed_dtypes(dtype.name);
  }
  if (!settings.claimed_dtypes().empty()) return;
  // An empty list would claim them all, so a manifest of regexes alone gets its own.
  for (const auto& [name, claim] : manifest.supported_dtypes) {
    if (claim.claimed) settings.add_claimed_dtypes(name);
  }
}

// Earlier cases are replayed from their own dtypes' samples. And a suspect whose dtype is no longer
// claimed gets that as its reason only if it is in a catalog.
std::set<std::string_view> DtypesOfTriage(const v1::TriageRequest& request) {
  std::set<std::string_view> dtypes;
  const auto add = [&](std::string_view name) {
    name = name.substr(0, name.find('#'));
    dtypes.insert(name.substr(name.rfind('/') + 1));
  };
  for (const std::string& name : request.earlier_cases()) add(name);
  for (const v1::TriageRequest::Suspect& suspect : request.suspects()) add(suspect.case_id());
  return dtypes;
}

}  // namespace

absl::StatusOr<v1::Selection> ResolveSelection(const v1::Selection& selection,
                                               const Selector& selector, const Manifest& manifest) {
  v1::Selection resolved = selection;
  RETURN_IF_ERROR(ResolveLevels(manifest, resolved));
  resolved.mutable_dtypes()->Assign(selector.dtypes().begin(), selector.dtypes().end());
  return resolved;
}

bool RunsDtype(std::string_view dtype, const Selector& selector, const Manifest& manifest) {
  if (!selector.dtypes().empty()) return std::ranges::count(selector.dtypes(), dtype) != 0;
  const auto listed = manifest.supported_dtypes.find(dtype);
  return listed != manifest.supported_dtypes.end() && listed->second.claimed;
}

std::vector<std::string> SpecNotices(const Selector& selector, const Manifest& manifest,
                                     const v1::DeviceInfo& device) {
  std::vector<std::string> notices;
  std::vector<std::string_view> without_cases;
  bool runs_any = false;
  for (const Dtype& dtype : AllDtypes()) {
    if (!RunsDtype(dtype.name, selector, manifest)) continue;
    runs_any = true;
    if (!dtype.recorded) without_cases.push_back(dtype.name);
  }
  if (!runs_any) notices.emplace_back("the manifest claims no dtype: see its supported_dtypes");
  if (!without_cases.empty()) {
    notices.push_back(absl::StrCat("there are no cases for ", absl::StrJoin(without_cases, ", ")));
  }
  for (const std::string& dtype : selector.dtypes()) {
    const auto listed = manifest.supported_dtypes.find(dtype);
    if (listed == manifest.supported_dtypes.end()) continue;
    if (listed->second.claimed && listed->second.patterns.empty()) continue;
    notices.push_back(absl::StrCat("--dtype claims ", dtype,
                                   " for every operator, in place of the ", "manifest's ",
                                   listed->second.claimed ? "regex" : "False"));
  }
  if (device.device_count() > 0 && manifest.device_count > device.device_count()) {
    notices.push_back(absl::StrCat("the manifest's device_count is ", manifest.device_count,
                                   ", but PyTorch finds ", device.device_count()));
  }
  return notices;
}

bool OnlyRecords(const v1::RunSpec& spec) {
  return spec.mode() == v1::RunSpec::MODE_SYNC_SAMPLES || spec.mode() == v1::RunSpec::MODE_PREPARE;
}

bool OnlyProbes(const v1::RunSpec& spec) {
  return spec.mode() == v1::RunSpec::MODE_DETECT || spec.mode() == v1::RunSpec::MODE_INVENTORY;
}

absl::StatusOr<Manifest> ValidateRunSpec(const v1::RunSpec& spec) {
  ManifestCheck check;
  if (!IgnoresManifest(spec)) check = CheckManifest(spec.manifest_json());
  std::vector<std::string> problems;
  if (!check.errors.empty()) {
    problems.push_back(
        absl::StrCat("the manifest is not valid:\n  ", absl::StrJoin(check.errors, "\n  ")));
  }
  if (!v1::RunSpec::Mode_IsValid(spec.mode())) {
    problems.emplace_back("unknown mode; the client may be too new");
  }
  const absl::StatusOr<Selector> selector = Selector::Create(spec.selection());
  if (!selector.ok()) {
    problems.emplace_back(selector.status().message());
  } else if (OnlyRecords(spec)) {
    for (const std::string& dtype : selector->dtypes()) {
      if (FindDtype(dtype)->recorded) continue;
      problems.push_back(absl::StrCat("--dtype: no samples are recorded for ", dtype,
                                      "; allowed: ", absl::StrJoin(RecordedDtypes(), ", ")));
    }
  } else if (const absl::Status status = CheckRecordings(spec); !status.ok()) {
    problems.emplace_back(status.message());
  }
  v1::Selection levels = spec.selection();
  if (const absl::Status status = ResolveLevels(check.manifest, levels); !status.ok()) {
    problems.emplace_back(status.message());
  }
  CheckLimits(spec, problems);
  if (const absl::Status status = CheckCustomCode(spec.custom_code()); !status.ok()) {
    problems.emplace_back(status.message());
  }
  if (const absl::Status status = CheckTriageRequest(spec.triage());
      spec.has_triage() && !status.ok()) {
    problems.emplace_back(status.message());
  }
  if (!v1::MemoryMode_IsValid(spec.memory_mode())) {
    problems.emplace_back("unknown memory mode; the client may be too new");
  }
  if (const absl::Status status = CheckIsolationFields(spec).status(); !status.ok()) {
    problems.emplace_back(status.message());
  }
  if (!problems.empty()) return absl::InvalidArgumentError(absl::StrJoin(problems, "\n"));
  if (!CapabilityClaim(check.manifest, "inference").claimed) {
    return absl::FailedPreconditionError(
        "the manifest sets capabilities.inference to False, and every case needs it; "
        "set it to True");
  }
  return std::move(check.manifest);
}

std::vector<std::string> NeededDtypes(const v1::RunSpec& spec, const Manifest& manifest) {
  std::vector<std::string> dtypes = RecordedDtypes();
  if (spec.mode() == v1::RunSpec::MODE_COLLECT_CONTRACT) return dtypes;
  if (OnlyProbes(spec) || !spec.selection().recordings().empty()) return {};
  const absl::StatusOr<Selector> selector = Selector::Create(spec.selection());
  if (!selector.ok()) return {};
  if (IgnoresManifest(spec) && selector->dtypes().empty()) return dtypes;
  const std::set<std::string_view> of_triage = DtypesOfTriage(spec.triage());
  std::erase_if(dtypes, [&](const std::string& dtype) {
    if (of_triage.contains(dtype)) return false;
    return !RunsDtype(dtype, *selector, manifest) || !selector->TargetsReach(dtype);
  });
  return dtypes;
}

v1::RunSettings MakeRunSettings(const v1::RunSpec& spec, const Manifest& manifest) {
  v1::RunSettings settings;
  settings.set_show_traceback(spec.show_traceback() || manifest.show_traceback);
  settings.set_trial_timeout_seconds(spec.trial_timeout_seconds());
  settings.set_executor_per_case(spec.executor_per_case());
  if (IgnoresManifest(spec)) {
    settings.set_seed(Manifest().ieee754_seed);
    for (const std::string_view name : CapabilityNames()) settings.add_capabilities(name);
    return settings;
  }
  constexpr double kUsualShrinkSeconds = 2;
  constexpr double kMostShrinkSeconds = 3600;
  const double shrink = spec.has_shrink_seconds() ? spec.shrink_seconds() : kUsualShrinkSeconds;
  settings.set_shrink_seconds(shrink > 0 ? std::min(shrink, kMostShrinkSeconds) : 0);
  if (spec.has_triage()) *settings.mutable_triage() = spec.triage();
  settings.set_seed(manifest.ieee754_seed);
  settings.set_max_samples(manifest.max_samples);
  settings.set_max_samples_ieee754(manifest.max_samples_ieee754);
  settings.mutable_tolerance_overrides()->Assign(manifest.tolerance_overrides.begin(),
                                                 manifest.tolerance_overrides.end());
  AddClaimedDtypes(spec, manifest, settings);
  for (const std::string_view name : CapabilityNames()) {
    if (CapabilityClaim(manifest, name).claimed) settings.add_capabilities(name);
  }
  MemoryLimits(spec, manifest, v1::DeviceInfo()).Fill(settings);
  settings.set_memory_mode(spec.memory_mode());
  settings.set_cleanup_threshold_pct(manifest.resource_limits.cleanup_threshold_pct);
  settings.set_no_fallback(spec.no_fallback());
  settings.set_restart_after_oom(!manifest.hardware.oom_recoverable);
  settings.set_compile_backend(spec.compile_backend());
  if (!spec.selection().recordings().empty()) {
    *settings.mutable_replay() = MakeReplay(spec);
    return settings;
  }
  for (const auto& [format, function] : manifest.custom_container_decoders) {
    v1::Decoder& decoder = *settings.add_decoders();
    decoder.set_format(format);
    decoder.set_function(function);
  }
  if (WantsCustomTests(spec) || !settings.decoders().empty()) {
    settings.mutable_custom_code()->set_folder(spec.custom_code().folder());
  }
  if (WantsCustomTests(spec)) {
    *settings.mutable_custom_code()->mutable_test_dirs() = spec.custom_code().test_dirs();
    settings.set_manifest_json(spec.manifest_json());
  }
  return settings;
}

}  // namespace torchcts
