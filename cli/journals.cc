#include "cli/journals.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/report/case_record.h"
#include "server/report/history.h"
#include "worker/executor/recording/format.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

using nlohmann::json;

// The entries of every process, each line once, in the order in which they came.
class Tally {
 public:
  // NAME.calls has PyTorch's version and then an entry a line; NAME.counts, an int64 for each.
  absl::Status Read(std::filesystem::path path) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    ASSIGN_OR_RETURN(const std::string counts, ReadFile(path.replace_extension(".counts")));
    const std::vector<std::string> lines = absl::StrSplit(text, '\n');
    pytorch_version = lines[0];
    for (size_t i = 1; i < lines.size() && i * sizeof(int64_t) <= counts.size(); ++i) {
      int64_t count = 0;
      std::memcpy(&count, counts.data() + (i - 1) * sizeof count, sizeof count);
      if (count <= 0) continue;  // The call raised, or its backward pass never came.
      const auto [place, is_new] = places_.try_emplace(lines[i], entries.size());
      if (is_new) entries.emplace_back(lines[i], 0);
      entries[place->second].second += count;
    }
    return absl::OkStatus();
  }

  std::string pytorch_version;
  std::vector<std::pair<std::string, int64_t>> entries;

 private:
  std::map<std::string, size_t> places_;
};

// A call that a run would refuse is only counted.
json Admissible(json fields) {
  try {
    recording::ParseEntry(fields);
    return fields;
  } catch (const std::invalid_argument& error) {
    return {{"op", fields["op"]}, {"count", fields["count"]}, {"why", error.what()}};
  }
}

// With the operator and the count first, for a person who reads the file.
std::string LineOf(json fields) {
  std::string line =
      absl::StrCat("{\"op\":", fields["op"].dump(), ",\"count\":", fields["count"].dump());
  fields.erase("op");
  fields.erase("count");
  return absl::StrCat(line, ",", fields.dump().substr(1), "\n");
}

}  // namespace

absl::StatusOr<MergedJournals> MergeJournals(const std::filesystem::path& folder, int exit_code) {
  const std::vector<std::filesystem::path> files = FilesEndingIn(folder, ".calls");
  Tally tally;
  for (const std::filesystem::path& file : files) RETURN_IF_ERROR(tally.Read(file));

  MergedJournals merged = {.met_pytorch = !files.empty()};
  std::map<std::string, int64_t, std::less<>> uses;
  for (const auto& [line, count] : tally.entries) {
    json fields = json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!fields.is_object()) return absl::DataLossError("the script damaged the recorder's notes");
    fields["count"] = static_cast<uint64_t>(count);
    fields = Admissible(std::move(fields));
    const std::string op = TextField(fields, "op");
    merged.calls += count;
    ++merged.entries;
    merged.operators.insert(op);
    if (fields.contains("why")) merged.unreplayable.emplace(op, TextField(fields, "why"));
    for (const json& tensor : Field(fields, "tensors")) uses[TextField(tensor, "dtype")] += count;
    merged.text += LineOf(std::move(fields));
  }
  const nlohmann::ordered_json header = {
      {"format", recording::kFormat},
      {"format_version", recording::kFormatVersion},
      {"pytorch_version", tally.pytorch_version},
      {"dtype", std::ranges::max(recording::kDtypes, {},
                                 [&](std::string_view dtype) { return uses[std::string(dtype)]; })},
      {"exit_code", exit_code}};
  merged.text = absl::StrCat(header.dump(), "\n", merged.text, "{\"end\":true}\n");
  return merged;
}

}  // namespace torchcts
