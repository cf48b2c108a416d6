#include "server/plan/recordings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/zlib_stream.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/names.h"
#include "worker/executor/recording/format.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

constexpr int kMaxRecordings = 32;

absl::Status CheckSent(const std::string& name, const std::string& packed) {
  const absl::StatusOr<std::string> text = Inflate(packed, recording::kMaxFileBytes);
  if (text.ok()) return CheckRecording(name, *text);
  return absl::InvalidArgumentError(
      absl::StrCat("the recording ", name, " is refused: ", text.status().message()));
}

}  // namespace

absl::Status CheckRecording(std::string_view source, std::string_view text) {
  const std::vector<std::string> problems = recording::Parse(text).problems;
  if (problems.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(ValidUtf8(
      absl::StrCat("the recording ", source, " is refused:\n  ", absl::StrJoin(problems, "\n  "),
                   "\nRecord it again, or delete the lines of refused entries.")));
}

absl::Status CheckRecordings(const v1::RunSpec& spec) {
  const v1::Selection& selection = spec.selection();
  if (selection.recordings_size() > kMaxRecordings) {
    return absl::InvalidArgumentError(
        absl::StrCat("--recording may be given ", kMaxRecordings, " times"));
  }
  size_t bytes = 0;
  for (const auto& [name, packed] : spec.recordings()) bytes += packed.size();
  if (bytes > kMaxPackedRecordingBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the recordings compress to ", bytes, " bytes, and a run may bring ",
        kMaxPackedRecordingBytes, "; run them one at a time, or record a shorter script"));
  }
  std::set<std::string> names;
  for (const std::string& path : selection.recordings()) {
    const std::string name = recording::NameOf(path);
    if (!names.insert(name).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("--recording: two are named ", name, "; rename one of the files"));
    }
    if (spec.recordings().contains(name)) {
      RETURN_IF_ERROR(CheckSent(name, spec.recordings().at(name)));
    } else if (!recording::IsPackaged(name)) {
      return absl::InvalidArgumentError(absl::StrCat("the submission lacks the recording ", name));
    }
  }
  for (const std::string& dtype : selection.dtypes()) {
    if (names.empty() || Contains(recording::kDtypes, FindDtype(dtype)->name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--dtype: a recording cannot be replayed in ", dtype,
                     "; allowed: ", absl::StrJoin(recording::kDtypes, ", ")));
  }
  return absl::OkStatus();
}

v1::Replay MakeReplay(const v1::RunSpec& spec) {
  v1::Replay replay;
  for (const std::string& path : spec.selection().recordings()) {
    const std::string name = recording::NameOf(path);
    spec.recordings().contains(name) ? replay.add_sent(name) : replay.add_packaged(name);
  }
  std::set<std::string_view> dtypes;
  for (const std::string& dtype : spec.selection().dtypes()) dtypes.insert(FindDtype(dtype)->name);
  for (const std::string_view dtype : dtypes) replay.add_dtypes(dtype);
  return replay;
}

}  // namespace torchcts
