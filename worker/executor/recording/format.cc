#include "worker/executor/recording/format.h"

#include <fnmatch.h>

#include <algorithm>
#include <stdexcept>

#include "worker/executor/recording/names.h"

namespace torchcts::recording {
namespace {

using nlohmann::json;

constexpr size_t kMaxEntries = 200'000;
constexpr size_t kMaxProblems = 20;
constexpr size_t kMaxNameBytes = 200;
constexpr size_t kMaxRank = 64;
constexpr int64_t kMaxCount = int64_t{1} << 44;
// Of one call's tensors together.
constexpr int64_t kMaxElements = int64_t{1} << 34;

// They reach files, the terminal, or state that outlasts the call.
constexpr const char* kEffects[] = {"from_file*",
                                    "save*",
                                    "_print*",
                                    "warn*",
                                    "manual_seed*",
                                    "_cufft_*",
                                    "_backward*",
                                    "set_data*",
                                    "record_stream*",
                                    "_cudnn_init_dropout_state*",
                                    "_test_*",
                                    "retain_grad*",
                                    "requires_grad_",
                                    "_foobar*",
                                    "set.source_Storage*",
                                    "set_.source_Storage*"};

void Require(bool holds, const std::string& problem) {
  if (!holds) throw std::invalid_argument(problem);
}

const json& Member(const json& object, const char* key) {
  static const json missing;
  const auto found = object.find(key);
  return found == object.end() ? missing : *found;
}

// `what` names the object.
void RequireKeys(const json& object, const char* what,
                 std::initializer_list<std::string_view> keys) {
  Require(object.is_object(), std::string(what) + " is not an object");
  for (const auto& member : object.items()) {
    Require(std::ranges::count(keys, member.key()) > 0,
            std::string(what) + " has the unknown key " + member.key().substr(0, kMaxNameBytes));
  }
}

std::string Text(const json& object, const char* key) {
  const json& value = Member(object, key);
  Require(value.is_null() || value.is_string(), std::string(key) + " is not text");
  return value.is_null() ? "" : value.get<std::string>();
}

int64_t Whole(const json& value, const char* what, int64_t most) {
  Require(value.is_number_unsigned() && value.get<uint64_t>() <= static_cast<uint64_t>(most),
          std::string(what) + " must be a whole number from 0 to " + std::to_string(most));
  return value.get<int64_t>();
}

bool IsOperatorName(std::string_view name) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:";
  const size_t colons = name.find("::");
  return name.size() <= kMaxNameBytes && name.find_first_not_of(kLetters) == name.npos &&
         colons != name.npos && colons > 0 && colons + 2 < name.size();
}

// JSON has no NaN or infinity.
bool IsReal(const json& value) {
  const json& name = Member(value, "float");
  return value.is_number() || value.is_boolean() ||
         (value.size() == 1 && (name == "nan" || name == "inf" || name == "-inf"));
}

bool IsPair(const json& value) { return value.is_array() && value.size() == 2; }

void CheckValue(const json& value, size_t tensors) {
  if (value.is_null() || value.is_string() || IsReal(value)) return;
  const json& parts = Member(value, "complex");
  if (value.size() == 1 && IsPair(parts) && IsReal(parts[0]) && IsReal(parts[1])) return;
  const json& tensor = Member(value, "tensor");
  Require(value.size() == 1 && tensor.is_number_unsigned() && tensor < tensors,
          "an argument is neither a plain value nor one of the entry's tensors");
}

std::vector<int64_t> Extents(const json& list, const char* what) {
  Require(list.is_array() && list.size() <= kMaxRank,
          std::string(what) + " must be a list of at most " + std::to_string(kMaxRank));
  std::vector<int64_t> extents;
  for (const json& extent : list) extents.push_back(Whole(extent, what, kMaxElements));
  return extents;
}

void CheckStatistics(const json& stats) {
  RequireKeys(stats, "stats", {"low", "high", "mean", "deviation", "shares"});
  for (const char* key : {"low", "high", "mean", "deviation"}) {
    Require(Member(stats, key).is_number(), std::string("stats needs the number ") + key);
  }
  Require(stats["low"] <= stats["high"], "stats has low above high");
  const json& shares = Member(stats, "shares");
  Require(shares.is_null() || (shares.is_array() && shares.size() <= kMaxRank),
          "shares is not a short list");
  for (const json& share : shares) {
    Require(
        IsPair(share) && IsReal(share[0]) && share[1].is_number() && share[1] >= 0 && share[1] <= 1,
        "each of shares must be a value and a share from 0 to 1");
  }
}

// `distinct` counts an expanded axis as one element.
void CheckContents(const json& tensor, double distinct) {
  if (tensor.contains("stats")) CheckStatistics(tensor["stats"]);
  for (const bool as_runs : {false, true}) {
    const json& list = Member(tensor, as_runs ? "runs" : "values");
    if (list.is_null()) continue;
    Require(list.is_array(), "a tensor's values are not a list");
    double held = 0;
    for (const json& item : list) {
      Require(as_runs ? IsPair(item) && IsReal(item[0]) : IsReal(item),
              "one of a tensor's values is not a number");
      held += as_runs ? static_cast<double>(Whole(item[1], "a run's length", kMaxElements)) : 1;
    }
    Require(held == distinct, "a tensor has not as many values as its sizes say");
  }
}

// Returns how many elements it reaches over.
double CheckTensor(const json& tensor) {
  RequireKeys(
      tensor, "a tensor",
      {"dtype", "sizes", "strides", "offset", "storage", "conj", "neg", "values", "runs", "stats"});
  Require(!Text(tensor, "dtype").empty(), "a tensor has no dtype");
  const std::vector<int64_t> sizes = Extents(Member(tensor, "sizes"), "a tensor's sizes");
  const bool strided = tensor.contains("strides");
  const std::vector<int64_t> strides =
      strided ? Extents(tensor["strides"], "a tensor's strides") : std::vector<int64_t>();
  Require(!strided || strides.size() == sizes.size(), "a tensor needs a stride for each size");
  const auto number = [&](const char* key) {
    return tensor.contains(key) ? static_cast<double>(Whole(tensor[key], key, kMaxElements)) : 0;
  };
  double elements = 1, distinct = 1, span = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const auto size = static_cast<double>(sizes[axis]);
    elements *= std::max(size, 1.0);
    distinct *= strided && strides[axis] == 0 ? std::min(size, 1.0) : size;
    if (strided) span += std::max(size - 1, 0.0) * static_cast<double>(strides[axis]);
  }
  for (const char* key : {"conj", "neg"}) {
    Require(!tensor.contains(key) || tensor[key].is_boolean(), std::string(key) + " is no boolean");
  }
  CheckContents(tensor, distinct);
  return std::max({elements, number("offset") + span, number("storage")});
}

void CheckCall(const json& fields, Entry& entry) {
  Require(entry.op.starts_with("aten::"),
          "only ATen's operators are replayed, since another may do anything");
  const auto names_it = [&](const char* pattern) {
    return fnmatch(pattern, entry.op.c_str() + sizeof "aten::" - 1, 0) == 0;
  };
  Require(std::ranges::none_of(kEffects, names_it),
          "the operator has effects outside its tensors, so it is never replayed");
  const json& tensors = Member(fields, "tensors");
  const json& args = Member(fields, "args");
  Require(tensors.is_array() && args.is_object(), "it needs args and tensors");
  for (const json& tensor : tensors) {
    const double elements = CheckTensor(tensor);
    entry.elements += elements;
    entry.largest_tensor = std::max(entry.largest_tensor, elements);
  }
  Require(entry.elements <= static_cast<double>(kMaxElements),
          "its tensors pass the limit of " + std::to_string(kMaxElements) + " elements");
  for (const json& value : args) {
    if (!value.is_array()) CheckValue(value, tensors.size());
    for (size_t i = 0; value.is_array() && i < value.size(); ++i)
      CheckValue(value[i], tensors.size());
  }
  const json& gradients = Member(fields, "gradients");
  Require(gradients.is_null() || gradients.is_array(), "gradients is not a list");
  for (const json& name : gradients) {
    Require(name.is_string() && args.contains(name), "gradients names no argument");
    entry.gradients.push_back(name);
  }
}

void ReadHeader(const json& header, Recording& recording) {
  Require(Member(header, "format") == kFormat,
          "this is not a recording; `torchcts record` makes one");
  const int64_t version = Whole(Member(header, "format_version"), "format_version", kMaxCount);
  Require(version == kFormatVersion, "it has format version " + std::to_string(version) +
                                         " and this program reads version " +
                                         std::to_string(kFormatVersion) + "; use a newer torchcts");
  recording.pytorch_version = Text(header, "pytorch_version").substr(0, kMaxNameBytes);
  recording.dtype = Text(header, "dtype");
  Require(std::ranges::count(kDtypes, recording.dtype) > 0, "its dtype is no floating dtype");
  recording.exit_code = static_cast<int>(Whole(Member(header, "exit_code"), "exit_code", 255));
}

}  // namespace

Entry ParseEntry(json fields) {
  RequireKeys(fields, "the entry",
              {"op", "count", "backward", "gradients", "kernel", "why", "args", "tensors"});
  Entry entry{.op = Text(fields, "op"),
              .count = Whole(Member(fields, "count"), "count", kMaxCount),
              .backward = Member(fields, "backward") == true,
              .kernel = Text(fields, "kernel"),
              .why = Text(fields, "why").substr(0, kMaxNameBytes)};
  Require(IsOperatorName(entry.op), "op is no operator's name");
  Require(entry.kernel.empty() || IsOperatorName(entry.kernel), "kernel is no operator's name");
  Require(entry.count > 0, "count is 0");
  if (!entry.why.empty()) return entry;
  CheckCall(fields, entry);
  for (const char* key : {"op", "args", "tensors"}) entry.call[key] = std::move(fields[key]);
  return entry;
}

Recording Parse(std::string_view text) {
  Recording recording;
  std::vector<std::string>& problems = recording.problems;
  if (text.size() > kMaxFileBytes)
    return {.problems = {"it has more than " + std::to_string(kMaxFileBytes) + " bytes"}};
  bool begun = false, ended = false;
  for (int line = 1; !text.empty() && problems.size() < kMaxProblems; ++line) {
    const std::string_view words = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(words.size() + 1, text.size()));
    if (words.find_first_not_of(" \t\r") == words.npos) continue;
    json fields = json::parse(words, nullptr, /*allow_exceptions=*/false);
    const json& op = Member(fields, "op");
    std::string place = "line " + std::to_string(line);
    if (op.is_string() && IsOperatorName(op.get<std::string>()))
      place += " (" + op.get<std::string>() + ")";
    try {
      Require(!ended, "it follows the recording's end");
      Require(recording.entries.size() < kMaxEntries,
              "it is past the limit of " + std::to_string(kMaxEntries) + " entries");
      if (!begun) {
        ReadHeader(fields, recording);
        begun = true;
      } else if (fields.contains("end")) {
        ended = true;
      } else {
        Require(!fields.is_discarded(), "it is not valid JSON");
        recording.entries.emplace_back(ParseEntry(std::move(fields))).line = line;
      }
    } catch (const std::invalid_argument& error) {
      problems.push_back(place + ": " + error.what());
      if (!begun) return recording;
    }
  }
  if (text.empty() && !ended) {
    problems.emplace_back(begun ? "it is cut off: its last line is missing" : "it is empty");
  } else if (problems.empty() && recording.entries.empty()) {
    problems.emplace_back("it has no entry");
  }
  return recording;
}

}  // namespace torchcts::recording
