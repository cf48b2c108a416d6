#include "cli/undefined_results.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/collection.h"
#include "cli/exit_code.h"
#include "cli/inventory.h"
#include "cli/summary.h"
#include "proto/shared/files.h"
#include "proto/shared/text.h"
#include "server/plan/case_id.h"
#include "server/report/draft_file.h"

namespace torchcts {

int DiscoverUndefinedResults(const ServiceOptions& service, const std::vector<std::string>& dtypes,
                             Console& console) {
  const std::filesystem::path file = "results/coverage/ieee754_undefined.json";
  if (const absl::Status status = EnsureWritableFolder(file.parent_path()); !status.ok()) {
    return Complain(status.message(), kExitFailed);
  }
  v1::RunSpec spec = SpecClaimingAll({.device = "cpu"});
  spec.mutable_selection()->set_suite("opinfo");
  spec.mutable_selection()->set_keyword("has_nan or has_inf");
  for (const std::string& dtype : dtypes) spec.mutable_selection()->add_dtypes(ValidUtf8(dtype));
  if (dtypes.empty()) spec.mutable_selection()->add_dtypes("float32");
  const Collected run = RunAndCollect(spec, service, console);
  if (!run.is_whole) return OutsideRun(Conclude(run.end));

  nlohmann::json entries = nlohmann::json::array();
  std::set<std::string_view> operators;
  for (const auto& [id, result] : run.results) {
    for (const v1::LeftOut& left : result.left_out()) {
      if (left.reason() != "cpu_not_applicable" && left.reason() != "framework_bug") continue;
      operators.insert(OperatorPart(id));
      entries.push_back({{"op", OperatorPart(id)},
                         {"case", id},
                         {"reason", left.reason()},
                         {"trials", left.count()},
                         {"detail", left.detail()}});
    }
  }
  const nlohmann::json list = {{"format", "torchcts_ieee754_undefined"},
                               {"format_version", 1},
                               {"pytorch_version", run.pytorch_version},
                               {"entries", entries}};
  if (const absl::Status status = WriteFile(file, list.dump(1) + "\n"); !status.ok()) {
    return Complain(status.message(), kExitFailed);
  }
  console.Print(absl::StrCat("CPU has no answer for some NaN or Inf inputs of ",
                             Plural(std::ssize(operators), "operator"), ": ",
                             absl::StrJoin(operators, ", "), "\nWrote ", file.string()));
  return kExitOk;
}

}  // namespace torchcts
