#include "worker/agent/executor.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

namespace torchcts {

std::string DescribeDemise(const Answer& answer) {
  const std::string_view output = absl::StripTrailingAsciiWhitespace(answer.output);
  if (output.empty()) return answer.demise->cause;
  return absl::StrCat(answer.demise->cause, ". Its last output:\n", output);
}

}  // namespace torchcts
