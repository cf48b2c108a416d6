#include "cli/manifests.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/lab_command.h"
#include "cli/manifest_file/manifest_file.h"
#include "proto/shared/text.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

struct ManifestOptions {
  std::string name;
  ManifestSearch search;
};

absl::Status List(LabCall& call, const std::string& name) {
  v1::ListManifestsRequest request;
  request.set_name(ValidUtf8(name));
  ASSIGN_OR_RETURN(const auto list, call.lab.AskAll<v1::ListManifestsResponse>(request));
  std::vector<std::vector<std::string>> rows = {{"MANIFEST", "VERSION", "STORED", "BY"}};
  for (const v1::StoredManifest& manifest : list.manifests()) {
    rows.push_back({manifest.name(), absl::StrCat(manifest.version()),
                    LocalTime(manifest.create_time()), manifest.owner()});
  }
  return call.Show(list, Table(rows, "None is stored; `torchcts manifests push NAME` stores one."));
}

absl::Status Push(LabCall& call, const ManifestOptions& options) {
  const absl::StatusOr<ManifestFile> file = LoadManifestFile(options.search);
  if (!file.ok()) return absl::InvalidArgumentError(file.status().message());
  if (file->is_default) {
    return absl::InvalidArgumentError("there is no manifest here; give --manifest PATH");
  }
  v1::PutManifestRequest request;
  request.set_name(ValidUtf8(options.name));
  request.set_manifest_json(ValidUtf8(file->json));
  ASSIGN_OR_RETURN(const auto response, call.lab.Ask<v1::PutManifestResponse>(request));
  const v1::StoredManifest& stored = response.manifest();
  return call.Show(stored, absl::StrCat(stored.name(), "@", stored.version()));
}

}  // namespace

absl::StatusOr<v1::StoredManifest> FetchManifest(Lab& lab, std::string_view name) {
  const size_t mark = name.find('@');
  int version = 0;
  if (mark != std::string_view::npos &&
      (!absl::SimpleAtoi(name.substr(mark + 1), &version) || version < 1)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(name), " must be NAME or NAME@VERSION, with a version from 1"));
  }
  v1::GetManifestRequest request;
  request.set_name(ValidUtf8(name.substr(0, mark)));
  request.set_version(version);
  ASSIGN_OR_RETURN(const auto response, lab.Ask<v1::GetManifestResponse>(request));
  return response.manifest();
}

void AddManifestsCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<ManifestOptions>();
  const auto list = [options](LabCall& call) { return List(call, options->name); };
  CLI::App& manifests = *app.add_subcommand("manifests", "List, store and show named manifests");
  manifests.require_subcommand(0, 1);
  SetLabAction(manifests, exit_code, list);

  CLI::App& versions = *manifests.add_subcommand("list", "List them, or the versions of one");
  versions.add_option("name", options->name);
  SetLabAction(versions, exit_code, list);

  CLI::App& push =
      *manifests.add_subcommand("push", "Store a manifest as the next version of a name");
  push.add_option("name", options->name)->required();
  push.add_option("--manifest", options->search.path, "Default: the one in this folder")
      ->type_name("PATH");
  push.add_option("--python", options->search.python, "The interpreter that runs a manifest.py")
      ->type_name("PATH")
      ->envname("TORCHCTS_PYTHON");
  SetLabAction(push, exit_code, [options](LabCall& call) { return Push(call, *options); });

  CLI::App& show = *manifests.add_subcommand("show", "Print one, as a manifest.json");
  show.add_option("name", options->name, "NAME or NAME@VERSION")->required();
  SetLabAction(show, exit_code, [options](LabCall& call) {
    ASSIGN_OR_RETURN(const v1::StoredManifest stored, FetchManifest(call.lab, options->name));
    return call.Show(
        stored,
        nlohmann::ordered_json::parse(stored.manifest_json()).dump(2, ' ', /*ensure_ascii=*/true));
  });
}

}  // namespace torchcts
