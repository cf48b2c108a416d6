#include "server/plan/custom_code.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proto/shared/custom_tests.h"
#include "proto/shared/text.h"
#include "server/manifest/names.h"
#include "server/plan/target.h"

namespace torchcts {

absl::Status CheckCustomCode(const v1::CustomCode& code) {
  size_t bytes = 0;
  for (const v1::CustomCode::File& file : code.files()) {
    bytes += file.path().size() + file.content().size();
    if (IsInnerPath(file.path())) continue;
    return absl::InvalidArgumentError(absl::StrCat("the custom file ", Quoted(file.path()),
                                                   " needs a relative path with no .. in it"));
  }
  if (bytes <= kMaxCustomCodeBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the custom tests and decoders have ", bytes,
                                                 " bytes; a run may bring ", kMaxCustomCodeBytes));
}

bool WantsCustomTests(const v1::RunSpec& spec) {
  const v1::Selection& selection = spec.selection();
  if (spec.custom_code().test_dirs().empty() || selection.only_path_shapes()) return false;
  if (!selection.suite().empty()) return selection.suite() == kCustomTests;
  // A marker may give a test any level, so the level rules none out.
  const auto may_name_one = [](const std::string& text) {
    const absl::StatusOr<Target> target = ParseTarget(text);
    return target.ok() && (target->suite.empty() || target->suite == kCustomTests);
  };
  return selection.targets().empty() || std::ranges::any_of(selection.targets(), may_name_one) ||
         std::ranges::any_of(spec.triage().earlier_cases(), may_name_one);
}

}  // namespace torchcts
