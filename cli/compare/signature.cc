#include "cli/compare/signature.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/report/failure_text.h"

namespace torchcts {

Signature SignatureOf(const v1::CaseResult& result) {
  Signature signature = {.symptoms = {MainFailure(result).symptom()},
                         .failed_trials = result.failed_trials()};
  for (const v1::Failure& failure : result.failures()) signature.symptoms.insert(failure.symptom());
  return signature;
}

std::string Describe(const Signature& signature) {
  const int trials = signature.failed_trials;
  return absl::StrCat(
      absl::StrJoin(signature.symptoms, " and "),
      trials == 0 ? "" : absl::StrCat(" in ", trials, trials == 1 ? " trial" : " trials"));
}

}  // namespace torchcts
