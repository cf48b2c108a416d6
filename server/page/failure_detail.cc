#include "server/page/failure_detail.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "proto/shared/text.h"
#include "server/report/failure_text.h"

namespace torchcts {
namespace {

// PyTorch follows "could not run" with pages of dispatch keys. The result file has it all.
constexpr size_t kTextBytes = 1200;
constexpr size_t kCodeBytes = 16 << 10;

// Part of a script or a command would do something else, so one that is too long is left out.
std::string Whole(std::string_view code) {
  return code.size() <= kCodeBytes ? TerminalSafe(code) : "";
}

}  // namespace

std::string FailureDetail(const v1::Failure& failure, std::string_view rerun) {
  nlohmann::json detail = nlohmann::json::object();
  const auto add = [&](const char* key, std::string_view text) {
    text = absl::StripTrailingAsciiWhitespace(text);
    if (!text.empty()) detail[key] = TerminalSafe(TextHead(text, kTextBytes));
  };
  add("type", failure.error_type());
  add("message", failure.message());
  add("trial", failure.trial());
  add("call", failure.call());
  if (failure.call().empty()) add("shapes", failure.shapes());
  if (failure.has_worst()) {
    const v1::WorstElement& worst = failure.worst();
    add("worst", absl::StrFormat("%s; %d of %d are outside the tolerance", worst.index(),
                                 worst.mismatched(), worst.elements()));
    add("expected", worst.expected());
    add("actual", worst.actual());
    add("tolerance",
        absl::StrFormat("rtol %g, atol %g (%s)", worst.rtol(), worst.atol(), worst.category()));
  }
  if (failure.has_death()) add("death", DescribeDeath(failure.death()));
  add("output", TextTail(failure.output_tail(), kTextBytes));

  const v1::Diagnosis& diagnosis = failure.diagnosis();
  add("overload", diagnosis.overload());
  add("smallest", diagnosis.call());
  add("needs", absl::StrJoin(diagnosis.needs(), " and ",
                             [](std::string* out, const auto& need) { *out += need.text(); }));
  if (std::string code = Whole(diagnosis.script()); !code.empty()) detail["script"] = code;
  if (std::string code = Whole(rerun); !code.empty()) detail["rerun"] = code;
  return detail.dump();
}

}  // namespace torchcts
