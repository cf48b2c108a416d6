#include "cli/recordings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "proto/shared/zlib_stream.h"
#include "server/manifest/names.h"
#include "server/plan/recordings.h"
#include "worker/executor/recording/format.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

// Returns the file's path, or the packaged recording's name.
absl::StatusOr<std::string> Attach(const std::string& typed, v1::RunSpec& spec) {
  for (const std::string& path : {absl::StrCat(typed, recording::kExtension), typed}) {
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) continue;
    const absl::StatusOr<std::string> text = ReadFile(path, recording::kMaxFileBytes);
    if (!text.ok()) return absl::InvalidArgumentError(text.status().message());
    RETURN_IF_ERROR(CheckRecording(path, *text));
    (*spec.mutable_recordings())[recording::NameOf(path)] = Deflate(*text);
    return path;
  }
  if (std::string name = absl::AsciiStrToLower(typed); recording::IsPackaged(name)) return name;
  return absl::InvalidArgumentError(
      absl::StrCat("--recording: there is no ", Quoted(typed),
                   "; `torchcts record` makes one, and these are packaged: ",
                   absl::StrJoin(recording::kPackaged, ", ")));
}

}  // namespace

absl::Status AttachRecordings(v1::RunSpec& spec) {
  auto& recordings = *spec.mutable_selection()->mutable_recordings();
  if (recordings.empty()) return absl::OkStatus();
  std::vector<std::string> found;
  for (const std::string& typed : recordings) {
    ASSIGN_OR_RETURN(std::string path, Attach(typed, spec));
    if (std::ranges::count(found, path) == 0) found.push_back(std::move(path));
  }
  recordings.Assign(found.begin(), found.end());
  spec.clear_custom_code();
  // Here, since a submission that is too large would not reach the coordinator's own check.
  v1::RunSpec without_dtypes = spec;
  without_dtypes.mutable_selection()->clear_dtypes();
  return CheckRecordings(without_dtypes);
}

}  // namespace torchcts
