#include "server/plan/triage_request.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "server/manifest/names.h"

namespace torchcts {

absl::Status CheckTriageRequest(const v1::TriageRequest& request) {
  if (request.ByteSizeLong() > kMaxTriageBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the triage request has ",
                                                   request.ByteSizeLong(), " bytes, and may have ",
                                                   kMaxTriageBytes, "; split it among runs"));
  }
  if (request.repeats() < 1 || request.repeats() > kMaxTriageRepeats) {
    return absl::InvalidArgumentError(absl::StrCat("--repeats is ", request.repeats(),
                                                   ", and must be from 1 to ", kMaxTriageRepeats));
  }
  const auto is_listed = [&](int place) {
    return place >= 0 && place < request.earlier_cases_size();
  };
  for (const v1::TriageRequest::Suspect& suspect : request.suspects()) {
    if (suspect.earlier_size() <= kMaxEarlierCases &&
        std::ranges::all_of(suspect.earlier(), is_listed)) {
      continue;
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the suspect ", Quoted(suspect.case_id()), " may have ", kMaxEarlierCases,
                     " earlier cases, each a place in earlier_cases"));
  }
  return absl::OkStatus();
}

}  // namespace torchcts
