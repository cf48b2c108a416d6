#include "cli/triage_verdict.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "server/report/causes.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

constexpr char kUnknown[] = "needs_more_evidence";

// Words of an error's type or message, with "|" between.
constexpr std::string_view kOfEnvironment =
    "ImportError|ModuleNotFoundError|PermissionError|InvalidCxxCompiler|No space left on device|"
    "out of memory|OutOfMemoryError";
// PyTorch's own message for a missing kernel goes on to list sparse backends, so it comes first.
constexpr std::string_view kOfMissingKernel = "Could not run '|not currently implemented";
constexpr std::string_view kOfDtypeOrLayout =
    "not implemented for '|dtype|data type|scalar type|layout|sparse|contiguous|memory format|"
    "stride";

bool Mentions(const v1::Failure& failure, std::string_view words) {
  const std::string text = absl::StrCat(failure.error_type(), " ", failure.message());
  const std::vector<std::string_view> list = absl::StrSplit(words, '|');
  return std::ranges::any_of(
      list, [&](std::string_view word) { return absl::StrContainsIgnoreCase(text, word); });
}

bool RestsOnFailedProbe(const CaseRecord& record, const std::set<std::string>& failed_probes) {
  const std::vector<std::string> claims =
      absl::StrSplit(absl::StrCat(record.dtype, ",", record.capability), ',');
  return std::ranges::any_of(claims, [&](auto& claim) { return failed_probes.contains(claim); });
}

std::string ClassOf(const v1::Failure& failure, const CaseRecord& record, std::string_view device,
                    const std::set<std::string>& failed_probes) {
  const auto confirmed = [&](const char* what) { return absl::StrCat("confirmed_", device, what); };
  const Cause::Kind kind = KindOf(failure);
  if (kind == Cause::kWrong) return confirmed("_wrong_value");
  const bool killed = failure.death().signal() == "SIGKILL" && !failure.death().timed_out();
  // An allocator that is under test is not excused for running out.
  const bool tests_memory = record.suite == "memory" || record.suite == "stress";
  if (killed || failure.symptom() == "worker_lost" ||
      (kind != Cause::kCrash && !tests_memory && Mentions(failure, kOfEnvironment))) {
    return "local_toolchain_or_environment";
  }
  if (failure.symptom() == "harness") {
    if (failure.error_type() == "ProcessCrash") return "cpu_oracle_failure";
    return record.suite == "generated" ? "torchcts_bad_generated_strategy"
                                       : "torchcts_bad_assertion";
  }
  if (kind == Cause::kCrash) return confirmed("_crash");
  if (RestsOnFailedProbe(record, failed_probes)) return "manifest_overclaim";
  if (kind == Cause::kRaised) return confirmed("_crash");
  const bool is_missing =
      failure.symptom() == "fallback" || Mentions(failure, kOfMissingKernel) ||
      (failure.error_type() == "NotImplementedError" && !Mentions(failure, kOfDtypeOrLayout));
  return confirmed(is_missing ? "_missing_kernel" : "_unsupported_dtype_or_layout");
}

std::string ClassOfSkip(const v1::CaseResult& result) {
  if (result.skip_reason() == "cpu_reference_failed") return "torchcts_invalid_sample";
  if (result.skip_reason() != "framework_bug") return kUnknown;
  return result.skip_detail().starts_with("the executor ") ? "cpu_oracle_failure"
                                                           : "torchcts_bad_oracle";
}

}  // namespace

Verdict Judge(const Suspect& suspect, std::string_view device_type,
              const std::set<std::string>& failed_probes) {
  const std::optional<v1::Failure>& recorded = suspect.record.failure;
  const auto class_of = [&](const v1::Failure& failure) {
    return ClassOf(failure, suspect.record, device_type, failed_probes);
  };
  if (!suspect.rerun) {
    std::string name = recorded ? class_of(*recorded) : kUnknown;
    if (!suspect.reason.empty() && ReasonGroup(suspect.reason) == "manifest") {
      name = "expected_unsupported";
    }
    return {"not_rerun", name, recorded, suspect.why_not_rerun};
  }

  const v1::CaseResult& result = *suspect.rerun;
  if (result.status() == v1::STATUS_SKIP) {
    return {"not_judged", ClassOfSkip(result), recorded,
            absl::StrCat(result.skip_reason(), ": ", result.skip_detail())};
  }
  if (result.status() == v1::STATUS_PASS) {
    if (!recorded) return {.behaviour = "passed"};
    return {"flaky", kUnknown, recorded, "it did not fail again, alone or after what ran before"};
  }
  const v1::Failure& failure = MainFailure(result);
  // As for a trial that this manifest or PyTorch no longer makes.
  if (failure.symptom() == "harness" && recorded && recorded->symptom() != "harness") {
    return {"not_judged", kUnknown, recorded, failure.message()};
  }
  const v1::TriageFinding& finding = result.triage();
  const std::string counts = absl::StrCat("it failed ", finding.failed_attempts(), " of ",
                                          finding.attempts(), " times alone");
  switch (finding.kind()) {
    case v1::TriageFinding::KIND_STEADY:
      return {"steady", class_of(failure), failure, counts};
    case v1::TriageFinding::KIND_FLAKY:
      return {"flaky", class_of(failure), failure,
              finding.failed_attempts() > 0 ? counts : counts + ", and now and then after others"};
    case v1::TriageFinding::KIND_ORDER_DEPENDENT:
      return {"order_dependent", class_of(failure), failure,
              absl::StrCat("it passes alone, and fails after ",
                           TrialName(finding.blamed_case(), finding.blamed_trial()),
                           finding.detail().empty() ? "" : "; ", finding.detail())};
    default:  // The coordinator gave up on it, after it had cost several workers.
      return {"not_judged", class_of(failure), failure, "its reruns did not come to an end"};
  }
}

std::string TrialName(std::string_view id, std::string_view trial) {
  return absl::StrCat(id, trial.empty() ? "" : "#", trial);
}

}  // namespace torchcts
