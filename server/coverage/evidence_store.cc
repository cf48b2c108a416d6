#include "server/coverage/evidence_store.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <deque>
#include <set>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/manifest/json_text.h"
#include "server/manifest/names.h"
#include "server/report/case_record.h"
#include "server/report/draft_file.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr char kFormat[] = "backend_scoped_evidence";
constexpr int kFormatVersion = 1;
constexpr char kManifest[] = "manifest.json";
constexpr char kSources[] = "sources.jsonl";
constexpr uint64_t kMaxFileBytes = uint64_t{256} << 20;
constexpr size_t kMaxProblems = 20;

using Lines = std::vector<json>;

struct Store {
  Lines sources;
  // By backend.
  std::map<std::string, Lines> records;
};

bool Lists(const json& list, const json& item) {
  return list.is_array() && std::ranges::count(list, item) > 0;
}

json ManifestOf(const Store& store) {
  json backends = json::array();
  for (const auto& [backend, records] : store.records) {
    std::set<json> surfaces, sources;
    for (const json& record : records) {
      surfaces.insert(record.at("surface"));
      sources.insert(record.at("sources").begin(), record.at("sources").end());
    }
    backends.push_back({{"backend", backend},
                        {"path", backend + ".jsonl"},
                        {"record_count", records.size()},
                        {"source_count", sources.size()},
                        {"surface_count", surfaces.size()}});
  }
  return {{"format", kFormat},
          {"format_version", kFormatVersion},
          {"source_count", store.sources.size()},
          {"sources_path", kSources},
          {"backends", backends}};
}

bool HasAbsolutePath(const json& value) {
  if (!value.is_string())
    return value.is_structured() && std::ranges::any_of(value, HasAbsolutePath);
  const auto& text = value.get_ref<const std::string&>();
  return text.starts_with('/') || text.starts_with("~/") || absl::StrContains(text, ":\\");
}

class StoreReader {
 public:
  explicit StoreReader(fs::path folder) : folder_(std::move(folder)) {}

  absl::StatusOr<Store> Read() && {
    std::error_code error;
    if (!fs::exists(folder_, error)) return Store();
    std::set<std::string> files;
    for (const auto& entry : fs::directory_iterator(folder_, error))
      files.insert(entry.path().filename());
    if (error) Problem(folder_.string(), error.message());
    if (!files.empty()) ReadFiles(files);
    if (problems_.empty()) return std::move(store_);
    problems_.resize(std::min(problems_.size(), kMaxProblems));
    return absl::DataLossError(
        absl::StrCat(folder_.string(), " is no sound evidence store, so nothing was written:\n  ",
                     absl::StrJoin(problems_, "\n  "),
                     "\nRestore it from version control, or give --store a new folder."));
  }

 private:
  void Problem(std::string_view where, std::string_view what) {
    problems_.push_back(absl::StrCat(where, ": ", what));
  }

  // Null, with a problem, if it is no object.
  json Parse(std::string_view text, const std::string& where) {
    std::vector<std::string> repeated;
    absl::StatusOr<json> value = ParseJsonText(text, repeated);
    if (value.ok() && value->is_object() && !HasAbsolutePath(*value)) return *std::move(value);
    Problem(where, !value.ok()           ? value.status().message()
                   : !value->is_object() ? "expected a JSON object"
                                         : "it holds an absolute path");
    return nullptr;
  }

  std::string Text(const std::string& file) {
    const absl::StatusOr<std::string> text = ReadFile(folder_ / file, kMaxFileBytes);
    if (!text.ok()) Problem(file, text.status().message());
    return text.value_or("");
  }

  // `problem_of` gives "" for a sound line.
  template <typename Check>
  Lines ReadLines(const std::string& file, Check problem_of) {
    Lines lines;
    const std::string text = Text(file);
    int number = 0;
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      const std::string where = absl::StrCat(file, ", line ", ++number);
      if (absl::StripAsciiWhitespace(line).empty()) continue;
      json value = Parse(line, where);
      if (value.is_null()) continue;
      if (const std::string problem = problem_of(value); !problem.empty()) Problem(where, problem);
      lines.push_back(std::move(value));
    }
    return lines;
  }

  std::string SourceProblem(const json& source) {
    const std::string id = TextField(source, "source_id");
    if (id.size() != 17 || !id.starts_with("source-") ||
        id.find_first_not_of("0123456789", 7) != std::string::npos) {
      return "its source_id must be \"source-\" and 10 digits";
    }
    if (!Field(source, "backends").is_array()) return "it has no list of backends";
    return ids_.insert(id).second ? "" : "an earlier line has the same source_id";
  }

  std::string RecordProblem(const std::string& backend, json& record) const {
    if (TextField(record, "surface").empty()) return "it names no surface";
    if (!Field(record, "contract").is_object()) return "it has no contract";
    // Absent, it means all of that backend's; which must not come to include a later one.
    if (!record.contains("sources")) {
      record["sources"] = json::array();
      for (const json& source : store_.sources) {
        if (Lists(Field(source, "backends"), backend))
          record["sources"].push_back(Field(source, "source_id"));
      }
    }
    if (!record["sources"].is_array()) return "its sources are no list";
    for (const json& id : record["sources"]) {
      if (!id.is_string() || !ids_.contains(id))
        return absl::StrCat(kSources, " lacks its source ", id.dump());
    }
    for (const json& id : Field(record, "promotion_sources")) {
      if (!Lists(record["sources"], id)) return "a promotion source is not among its sources";
      if (!FlagField(Field(record["contract"], "oracle_result"), "ok"))
        return "it has a promotion source, and did not pass";
    }
    return "";
  }

  void ReadFiles(std::set<std::string> files) {
    if (files.erase(kManifest) == 0) return Problem(kManifest, "it is missing");
    const json manifest = Parse(Text(kManifest), kManifest);
    if (manifest.is_null()) return;
    if (Field(manifest, "format") != kFormat ||
        Field(manifest, "format_version") != kFormatVersion) {
      return Problem(kManifest,
                     absl::StrCat("expected the format ", kFormat, ", version ", kFormatVersion));
    }
    files.erase(kSources);
    store_.sources = ReadLines(kSources, [&](const json& line) { return SourceProblem(line); });
    for (const json& entry : Field(manifest, "backends")) {
      const std::string backend = TextField(entry, "backend");
      const std::string file = backend + ".jsonl";
      if (files.erase(file) == 0) {
        Problem(kManifest, absl::StrCat("it lists ", Quoted(backend), ", which has no file"));
        continue;
      }
      store_.records[backend] =
          ReadLines(file, [&](json& line) { return RecordProblem(backend, line); });
    }
    for (const std::string& file : files) Problem(Quoted(file), "the manifest does not list it");
    if (problems_.empty()) CheckCounts(manifest);
  }

  void CheckCounts(const json& manifest) {
    const json found = ManifestOf(store_);
    if (Field(manifest, "source_count") != found["source_count"]) {
      Problem(kManifest, absl::StrCat("its source_count is not the ", store_.sources.size(),
                                      " lines of ", kSources));
    }
    for (const json& entry : found["backends"]) {
      if (Lists(Field(manifest, "backends"), entry)) continue;
      Problem(kManifest, absl::StrCat("its entry does not fit the file, which has ", entry.dump()));
    }
  }

  fs::path folder_;
  Store store_;
  std::set<std::string> ids_;
  std::vector<std::string> problems_;
};

json EnvironmentOf(json source) {
  for (const char* key : {"source_id", "collected_at", "backends"}) source.erase(key);
  return source;
}

// Whether the newest records from the same environment say the same. An older one may have been
// contradicted since.
bool Holds(const Store& store, const Evidence& evidence) {
  json alike = json::array();
  for (const json& source : store.sources) {
    if (EnvironmentOf(source) == EnvironmentOf(evidence.source))
      alike.push_back(source["source_id"]);
  }
  for (const auto& [backend, contracts] : evidence.contracts) {
    const auto records = store.records.find(backend);
    if (records == store.records.end()) return false;
    std::map<std::string, json> newest;
    for (const json& record : records->second) {
      if (std::ranges::any_of(record["sources"], [&](const json& id) { return Lists(alike, id); }))
        newest[record["surface"]] = record["contract"];
    }
    for (const auto& [surface, contract] : contracts) {
      if (newest[surface] != contract) return false;
    }
  }
  return true;
}

// Every file is whole on disk before the first takes its place.
absl::Status Write(const fs::path& folder, const Store& store) {
  std::deque<std::pair<std::string, DraftFile>> drafts;
  const auto draft = [&](const std::string& name, const Lines& lines, int indent) {
    auto& [file, text] = drafts.emplace_back(name, folder);
    for (const json& line : lines) text.stream() << line.dump(indent) << '\n';
    if (text.status().ok() && !text.stream().flush())
      return absl::UnavailableError(absl::StrCat("cannot write ", (folder / name).string()));
    return text.status();
  };
  RETURN_IF_ERROR(draft(kSources, store.sources, -1));
  for (const auto& [backend, records] : store.records)
    RETURN_IF_ERROR(draft(backend + ".jsonl", records, -1));
  RETURN_IF_ERROR(draft(kManifest, Lines(1, ManifestOf(store)), 2));
  for (auto& [name, text] : drafts) RETURN_IF_ERROR(text.Replace(folder / name));
  return absl::OkStatus();
}

// On the folder itself, since a store holds no other files. It waits for another holder.
Descriptor Lock(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.is_open()) flock(lock.get(), LOCK_EX);
  return lock;
}

}  // namespace

bool HasPath(std::string_view text) { return text.find_first_of("/\\") != std::string_view::npos; }

absl::Status CheckEvidenceStore(const fs::path& folder) {
  const Descriptor lock = Lock(folder);
  return StoreReader(folder).Read().status();
}

absl::StatusOr<std::string> AppendEvidence(const fs::path& folder, Evidence evidence) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const Descriptor lock = Lock(folder);
  ASSIGN_OR_RETURN(Store store, StoreReader(folder).Read());
  if (Holds(store, evidence)) return "";
  int64_t last = 0;
  for (const json& source : store.sources) {
    last = std::max<int64_t>(last, std::stoll(TextField(source, "source_id").substr(7)));
  }
  const std::string id = absl::StrFormat("source-%010d", last + 1);
  evidence.source["source_id"] = id;
  for (const auto& [backend, contracts] : evidence.contracts) {
    evidence.source["backends"].push_back(backend);
    for (const auto& [surface, contract] : contracts) {
      json& record = store.records[backend].emplace_back(
          json{{"surface", surface}, {"contract", contract}, {"sources", json::array({id})}});
      if (FlagField(Field(contract, "oracle_result"), "ok"))
        record["promotion_sources"] = record["sources"];
    }
  }
  store.sources.push_back(std::move(evidence.source));
  RETURN_IF_ERROR(Write(folder, store));
  return id;
}

}  // namespace torchcts
