#include "server/report/result_reader.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <vector>

#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/report/case_record.h"
#include "server/report/json_writer.h"

namespace torchcts {
namespace {

using nlohmann::json;

constexpr int kMaxHops = 8;
constexpr size_t kMaxDepth = 64;
constexpr uint64_t kMaxFileBytes = uint64_t{16} << 30;

// Python writes NaN, Infinity and -Infinity bare, which is not JSON. This puts them in quotes.
class PythonJsonBuffer : public std::streambuf {
 public:
  explicit PythonJsonBuffer(std::streambuf& source) : source_(source) {}

  bool exhausted() const { return exhausted_; }

 private:
  int_type underflow() override {
    constexpr size_t kChunkBytes = 1 << 14;
    chunk_.clear();
    for (int c = 0; chunk_.size() < kChunkBytes && (c = source_.sbumpc()) != EOF;) {
      Take(static_cast<char>(c));
    }
    setg(chunk_.data(), chunk_.data(), chunk_.data() + chunk_.size());
    exhausted_ = chunk_.empty();
    return exhausted_ ? EOF : traits_type::to_int_type(chunk_.front());
  }

  void Take(char c) {
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (c == 'N' || c == 'I' || (c == '-' && source_.sgetc() == 'I')) {
      chunk_ += {'"', c};
      while (absl::ascii_isalpha(source_.sgetc())) chunk_ += static_cast<char>(source_.sbumpc());
      c = '"';
    } else {
      in_string_ = c == '"';
    }
    chunk_ += c;
  }

  std::streambuf& source_;
  std::string chunk_;
  bool in_string_ = false;
  bool escaped_ = false;
  bool exhausted_ = false;
};

struct Tables {
  absl::flat_hash_map<std::string, std::string> keys;  // By code.
  json strings;
};

// Builds a document's tree as the parser reads it, less the parts that a subclass drops.
class TreeBuilder : public nlohmann::json_sax<json> {
 public:
  absl::Status Read(const std::filesystem::path& path) {
    std::filebuf file;
    if (file.open(path, std::ios::in | std::ios::binary) == nullptr) {
      return absl::ErrnoToStatus(errno, "it cannot be opened");
    }
    PythonJsonBuffer buffer(file);
    std::istream stream(&buffer);
    json::sax_parse(stream, this);
    if (!malformed_at_) return status_;
    return absl::DataLossError(
        buffer.exhausted() ? "it is cut off, as when a disk fills or a copy is interrupted"
                           : absl::StrCat("it is not valid JSON near byte ", *malformed_at_));
  }

  json& root() { return root_; }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string&) override { return Add(value); }
  bool string(std::string& value) override { return ignored_depth_ > 0 || Add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return Open(json::value_t::object); }
  bool start_array(size_t) override { return Open(json::value_t::array); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& key) override {
    if (ignored_depth_ > 0) return true;
    open_.back().key = std::move(key);
    return OnKey();
  }
  bool parse_error(size_t position, const std::string&, const json::exception&) override {
    malformed_at_ = position;
    return false;
  }

 protected:
  struct Container {
    json value;
    // Of the member that is being read.
    std::string key;
    bool is_string_reference = false;
  };

  // False ends the reading.
  virtual bool OnKey() = 0;
  // Whether the container that opens now is to be left out.
  virtual bool Ignores() const = 0;
  virtual bool OnClose(Container& closed) { return Add(std::move(closed.value)); }

  bool Add(json value) {
    if (ignored_depth_ > 0) return true;
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.value.is_array()) {
      parent.value.push_back(std::move(value));
    } else {
      parent.value[parent.key] = std::move(value);
    }
    return true;
  }

  bool Fail(std::string_view problem) {
    status_ = absl::DataLossError(problem);
    return false;
  }

  // The containers that are being read, the outermost first.
  std::vector<Container> open_;

 private:
  bool Open(json::value_t type) {
    if (open_.size() + ignored_depth_ >= kMaxDepth) {
      return Fail(absl::StrCat("it nests deeper than ", kMaxDepth, " levels"));
    }
    if (ignored_depth_ > 0 || Ignores()) {
      ++ignored_depth_;
    } else {
      open_.push_back({.value = type});
    }
    return true;
  }

  bool Close() {
    if (ignored_depth_ > 0) {
      --ignored_depth_;
      return true;
    }
    Container closed = std::move(open_.back());
    open_.pop_back();
    return OnClose(closed);
  }

  json root_;
  size_t ignored_depth_ = 0;
  absl::Status status_;
  std::optional<size_t> malformed_at_;
};

// Reads what says which form a file has, and stops as soon as that is known.
class EnvelopeReader final : public TreeBuilder {
  bool OnKey() override {
    if (open_.size() != 1) return true;
    Container& top = open_.front();
    const auto has = [&](const char* key) { return top.value.contains(key); };
    const bool complete =
        has("format") && has("format_version") && has("key_table") && has("string_table");
    if (top.key != "results" && top.key != "skips" && !complete) return true;
    root() = std::move(top.value);
    return false;
  }
  bool Ignores() const override {
    return open_.size() == 1 && !open_.front().key.ends_with("_table");
  }
};

// Hands each record to its handler, and keeps the rest.
class BodyReader final : public TreeBuilder {
 public:
  // `tables` is null for the plain form.
  BodyReader(const Tables* tables, const RecordHandlers& handlers)
      : tables_(tables), handlers_(handlers), body_depth_(tables == nullptr ? 0 : 1) {}

 private:
  // The handler of the section that is being read. Null outside "results" and "skips".
  const RecordHandlers::Handler* Section() const {
    const std::string& name = open_[body_depth_].key;
    if (name == "results") return &handlers_.result;
    return name == "skips" ? &handlers_.skip : nullptr;
  }

  void ExpandKey(Container& object) const {
    if (object.key == "$") {
      object.is_string_reference = true;
    } else if (object.key.starts_with('~')) {
      object.key.erase(0, 1);
    } else if (auto entry = tables_->keys.find(object.key); entry != tables_->keys.end()) {
      object.key = entry->second;
    }
  }

  bool OnKey() override {
    Container& object = open_.back();
    if (tables_ != nullptr && open_.size() > 1) ExpandKey(object);
    if (open_.size() != body_depth_ + 1 || !object.value.contains("metadata")) return true;
    if (handlers_.metadata_only) {
      object.value["results"] = json::object();
    } else if (object.key != "skips" || handlers_.skip || !object.value.contains("results")) {
      return true;  // Most of a usual file is its skips, which few callers want.
    }
    (tables_ == nullptr ? root() : root()["payload"]) = std::move(object.value);
    return false;
  }

  bool Ignores() const override {
    if (tables_ != nullptr && open_.size() == 1) return open_.front().key != "payload";
    if (open_.size() != body_depth_ + 2 || Section() == nullptr) return false;
    return !*Section() || (handlers_.wanted && !handlers_.wanted(open_.back().key));
  }

  bool OnClose(Container& closed) override {
    if (closed.is_string_reference && closed.value.size() == 1) {
      const json& index = closed.value["$"];
      if (!index.is_number_unsigned() || index.get<size_t>() >= tables_->strings.size()) {
        return Fail("it refers to a string that its string_table lacks");
      }
      return Add(tables_->strings[index.get<size_t>()]);
    }
    if (open_.size() == body_depth_ + 2 && Section() != nullptr && closed.value.is_object()) {
      (*Section())(open_.back().key, closed.value);
      return true;
    }
    return Add(std::move(closed.value));
  }

  const Tables* tables_;
  const RecordHandlers& handlers_;
  size_t body_depth_;
};

std::string Shown(const json& value) { return TextHead(value.dump(), 200); }

absl::StatusOr<Tables> TablesOf(json& envelope) {
  for (const char* name : {"key_table", "string_table"}) {
    const json& table = Field(envelope, name);
    if (!table.is_array() || !std::ranges::all_of(table, &json::is_string)) {
      return absl::DataLossError(absl::StrCat("its ", name, " is not a list of strings"));
    }
  }
  Tables tables{.strings = std::move(envelope["string_table"])};
  for (const json& key : envelope["key_table"]) {
    tables.keys.emplace(KeyCode(tables.keys.size()), key.get<std::string>());
  }
  return tables;
}

absl::StatusOr<json> ReadBody(const std::filesystem::path& path, const Tables* tables,
                              const RecordHandlers& handlers) {
  BodyReader reader(tables, handlers);
  RETURN_IF_ERROR(reader.Read(path));
  const json& body = tables == nullptr ? reader.root() : Field(reader.root(), "payload");
  const json& metadata = Field(body, "metadata");
  const json& results = Field(body, "results");
  const json& skips = Field(body, "skips");
  if (!metadata.is_object() || !results.is_object() || !(skips.is_object() || skips.is_null())) {
    return absl::DataLossError("it is not a result file, which has \"metadata\" and \"results\"");
  }
  // The reader keeps only the members that it could not hand over.
  if (!results.empty() || !skips.empty()) {
    return absl::DataLossError("one of its records is not an object");
  }
  if (const json& version = Field(metadata, "result_format_version");
      version.is_number() && version > kResultFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("it has result format ", Shown(version), " and this program reads up to ",
                     kResultFormatVersion, "; use a newer torchcts"));
  }
  return metadata;
}

absl::StatusOr<std::filesystem::path> ReferenceTarget(const json& artifact) {
  std::filesystem::path target = artifact.is_string() ? artifact.get<std::string>() : "";
  if (target.empty() || target.is_absolute() ||
      std::find(target.begin(), target.end(), "..") != target.end()) {
    return absl::DataLossError(absl::StrCat("its \"artifact\" is ", Shown(artifact),
                                            ", and must be a relative path without \"..\""));
  }
  return target;
}

absl::Status CheckSize(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return absl::Status(absl::ErrnoToStatusCode(error.value()), error.message());
  if (size == 0) return absl::DataLossError("it is cut off: the file is empty");
  if (size > kMaxFileBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", size, " bytes, and the limit is ", kMaxFileBytes));
  }
  return absl::OkStatus();
}

// Leaves `path` at the last file that it tried.
absl::StatusOr<json> FollowAndRead(std::filesystem::path& path, const RecordHandlers& handlers) {
  for (int hops = 0; hops <= kMaxHops; ++hops) {
    RETURN_IF_ERROR(CheckSize(path));
    EnvelopeReader reader;
    RETURN_IF_ERROR(reader.Read(path));
    json& envelope = reader.root();
    const json& format = Field(envelope, "format");
    if (format.is_null()) return ReadBody(path, nullptr, handlers);
    const std::string name = format.is_string() ? format.get<std::string>() : "";
    const json& version = Field(envelope, "format_version");
    if ((name != kCompactFormat && name != kReferenceFormat) || version != 1) {
      return absl::FailedPreconditionError(absl::StrCat(
          "its format, ", Shown(format), " version ", Shown(version), ", is not one that we read"));
    }
    if (name == kCompactFormat) {
      ASSIGN_OR_RETURN(const Tables tables, TablesOf(envelope));
      return ReadBody(path, &tables, handlers);
    }
    ASSIGN_OR_RETURN(const auto target, ReferenceTarget(Field(envelope, "artifact")));
    path = path.parent_path() / target;
  }
  return absl::DataLossError(absl::StrCat("it lies behind more than ", kMaxHops, " references"));
}

}  // namespace

absl::StatusOr<ResultFile> ReadResultFile(const std::filesystem::path& path,
                                          const RecordHandlers& handlers) {
  std::filesystem::path last = path;
  absl::StatusOr<json> metadata = FollowAndRead(last, handlers);
  if (metadata.ok()) return ResultFile{.path = last, .metadata = *std::move(metadata)};
  const std::string route = last == path ? "" : absl::StrCat(" (named by ", path.string(), ")");
  return absl::Status(metadata.status().code(), absl::StrCat("cannot read ", last.string(), route,
                                                             ": ", metadata.status().message()));
}

}  // namespace torchcts
