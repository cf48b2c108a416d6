// `backup` and `metrics`.
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <google/protobuf/struct.pb.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/lab_command.h"
#include "proto/shared/files.h"
#include "proto/shared/text.h"
#include "server/report/draft_file.h"
#include "torchcts/v1/lab_service.pb.h"

namespace torchcts {
namespace {

absl::Status BackUp(LabCall& call, const std::filesystem::path& name) {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::absolute(name, ignored);
  if (!file.has_filename() || std::filesystem::exists(file, ignored)) {
    return absl::InvalidArgumentError(
        absl::StrCat(name.string(), " is there already, or is a folder; name a new file"));
  }
  umask(S_IRWXG | S_IRWXO);
  size_t bytes = 0;
  RETURN_IF_ERROR(call.lab.Persist([&] {
    DraftFile draft(file.parent_path());
    if (!draft.status().ok()) return absl::InvalidArgumentError(draft.status().message());
    bytes = 0;
    v1::BackUpResponse part;
    RETURN_IF_ERROR(call.lab.connection().Download(v1::BackUpRequest(), part, [&] {
      bytes += part.data().size();
      draft.stream() << part.data();
      return absl::OkStatus();
    }));
    return draft.Create(file);
  }));
  RETURN_IF_ERROR(SyncFile(file));
  google::protobuf::Struct facts;
  (*facts.mutable_fields())["file"].set_string_value(ValidUtf8(file.string()));
  (*facts.mutable_fields())["bytes"].set_number_value(static_cast<double>(bytes));
  return call.Show(facts, absl::StrCat("Wrote ", file.string(), ", ", bytes, " bytes."));
}

}  // namespace

void AddUpkeepCommands(CLI::App& app, int& exit_code) {
  const auto file = std::make_shared<std::filesystem::path>();
  CLI::App& backup = *app.add_subcommand("backup", "Copy the coordinator's store while it works");
  backup.add_option("file", *file, "A new file, for `torchctsd restore`")->required();
  SetLabAction(backup, exit_code, [file](LabCall& call) { return BackUp(call, *file); });

  SetLabAction(*app.add_subcommand("metrics", "Print the coordinator's metrics, for Prometheus"),
               exit_code, [](LabCall& call) {
                 ASSIGN_OR_RETURN(const auto metrics,
                                  call.lab.Ask<v1::GetMetricsResponse>(v1::GetMetricsRequest()));
                 return call.Show(metrics, absl::StripSuffix(metrics.text(), "\n"));
               });
}

}  // namespace torchcts
