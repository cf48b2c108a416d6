#include "server/plan/contract.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/status.h"
#include "proto/shared/version.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/names.h"
#include "server/plan/case_id.h"

namespace torchcts {
namespace {

using nlohmann::json;

constexpr int kFormatVersion = 1;

// A row of the file has one of these for each dtype.
constexpr char kSupportedMark = '+';
constexpr char kUnsupportedMark = '-';
constexpr char kPendingMark = '?';
constexpr char kUnknownMark = '.';

// 0 for a name that is no dtype.
uint64_t DtypeBit(std::string_view name) {
  const Dtype* dtype = FindDtype(name);
  return dtype == nullptr ? 0 : uint64_t{1} << (dtype - AllDtypes().data());
}

void AddSupport(const std::string& name, uint64_t dtypes, Contract::Support& support) {
  for (const Dtype& dtype : AllDtypes()) {
    if ((dtypes & DtypeBit(dtype.name)) != 0) support[name].push_back(dtype.name);
  }
}

// The dtypes under which `row` has `mark`.
uint64_t Marked(std::string_view row, char mark, std::span<const uint64_t> columns) {
  uint64_t set = 0;
  for (size_t i = 0; i < row.size(); ++i) set |= row[i] == mark ? columns[i] : 0;
  return set;
}

absl::StatusOr<std::string_view> ReadRow(std::string_view name, const json& value, size_t width) {
  constexpr char kMarks[] = {kSupportedMark, kUnsupportedMark, kPendingMark, kUnknownMark, '\0'};
  const auto& row = value.get_ref<const std::string&>();
  if (row.size() == width && row.find_first_not_of(kMarks) == std::string::npos) return row;
  return absl::DataLossError(
      absl::StrCat("the row of ", Quoted(name), " must have one of ", kMarks, " for each dtype"));
}

bool IsRelease(std::string_view pytorch_version) {
  return pytorch_version.substr(0, pytorch_version.find('+')) == ContractVersion(pytorch_version);
}

absl::Status NoContract(std::string_view pytorch_version, const std::vector<std::string>& known) {
  return absl::FailedPreconditionError(absl::StrCat(
      "there is no CPU contract for PyTorch ", Quoted(pytorch_version),
      " (releases that have one: ", known.empty() ? "none" : absl::StrJoin(known, ", "),
      "), so no case can be judged; make one with `torchcts contracts collect`, and give it any "
      "--python or --server that you gave here"));
}

// The rows of one section of the file, by name.
class Rows {
 public:
  explicit Rows(const std::vector<std::string>& dtypes) : dtypes_(dtypes) {}

  void Mark(const std::string& name, std::string_view dtype, char mark) {
    const auto column = std::ranges::find(dtypes_, dtype);
    if (column == dtypes_.end()) return;
    std::string& row = rows_.try_emplace(name, dtypes_.size(), kUnknownMark).first->second;
    row[column - dtypes_.begin()] = mark;
  }

  const std::map<std::string, std::string>& rows() const { return rows_; }

 private:
  const std::vector<std::string>& dtypes_;
  std::map<std::string, std::string> rows_;
};

std::string DescribeFailure(const std::string& id, const v1::CaseResult* result) {
  if (result == nullptr) return absl::StrCat(id, ": no result");
  if (result->failures().empty()) return absl::StrCat(id, ": failed");
  const v1::Failure& failure = result->failures(0);
  return absl::StrCat(id, failure.trial().empty() ? "" : "#", failure.trial(), ": ",
                      Quoted(failure.message()));
}

absl::Status CollectionFailed(std::vector<std::string> failures) {
  constexpr size_t kMaxListed = 1000;
  const size_t count = failures.size();
  if (count > kMaxListed) {
    failures.resize(kMaxListed);
    failures.push_back(absl::StrCat("and ", count - kMaxListed, " more"));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("no contract was made, since CPU must agree with itself and ", count,
                   " of its cases did not:\n  ", absl::StrJoin(failures, "\n  ")));
}

// A file with a base is a JSON merge patch (RFC 7386) of that one, which has none.
absl::StatusOr<json> ReadWhole(std::string_view text, const std::filesystem::path& folder) {
  json file = json::parse(text);
  if (!file.contains("base")) return file;
  const std::string version = ContractVersion(file["base"].get<std::string>());
  ASSIGN_OR_RETURN(const std::string base_text,
                   ReadFile(folder / (version + ".json"), kMaxContractBytes));
  json whole = json::parse(base_text);
  whole.merge_patch(file);
  return whole;
}

// "suite/operator/check LEVEL", and then "authored" if it is.
std::string WitnessText(const v1::CaseInfo& info) {
  return absl::StrCat(WithoutDtype(info.id()), " ", info.level(),
                      info.authored() ? " authored" : "");
}

absl::StatusOr<Contract::Witness> ReadWitness(std::string_view overload, const json& value) {
  const std::vector<std::string> words = absl::StrSplit(value.get_ref<const std::string&>(), ' ');
  Contract::Witness witness = {.case_id = words[0], .authored = words.size() > 2};
  if (words.size() >= 2 && absl::SimpleAtoi(words[1], &witness.level)) return witness;
  return absl::DataLossError(absl::StrCat("the witness of ", Quoted(overload), " has no level"));
}

// Lower is better.
auto WitnessRank(const v1::CaseInfo& info) {
  return std::tuple(info.authored(), info.level(), info.overloads_size(), WithoutDtype(info.id()));
}

}  // namespace

absl::StatusOr<Contract> Contract::Parse(std::string_view text,
                                         const std::filesystem::path& folder) try {
  ASSIGN_OR_RETURN(const json file, ReadWhole(text, folder));
  if (const int version = file.at("format_version").get<int>(); version != kFormatVersion) {
    return absl::DataLossError(absl::StrCat("its format_version is ", version,
                                            ", and this program reads ", kFormatVersion));
  }
  Contract contract;
  contract.pytorch_version_ = file.at("pytorch_version").get<std::string>();
  std::vector<uint64_t> columns;
  for (const json& dtype : file.at("dtypes")) columns.push_back(DtypeBit(dtype.get<std::string>()));

  const auto section = [&](const char* name) -> const json::object_t& {
    return file.at(name).get_ref<const json::object_t&>();
  };
  for (const auto& [key, value] : section("keys")) {
    ASSIGN_OR_RETURN(const std::string_view row, ReadRow(key, value, columns.size()));
    contract.entries_[key] = {.supported = Marked(row, kSupportedMark, columns),
                              .unsupported = Marked(row, kUnsupportedMark, columns),
                              .pending = Marked(row, kPendingMark, columns)};
  }
  for (const auto& [overload, value] : section("overloads")) {
    ASSIGN_OR_RETURN(const std::string_view row, ReadRow(overload, value, columns.size()));
    contract.overloads_[overload] = Marked(row, kSupportedMark, columns);
  }
  for (const auto& [overload, value] : section("witnesses")) {
    ASSIGN_OR_RETURN(contract.witnesses_[overload], ReadWitness(overload, value));
  }
  for (const auto& [name, op] : section("operators")) {
    contract.operators_.push_back({.name = name, .op = op.get<std::string>()});
  }
  return contract;
} catch (const json::exception& error) {
  return absl::DataLossError(absl::StrCat("it is damaged: ", Quoted(error.what())));
}

absl::StatusOr<Contract> Contract::Load(const std::filesystem::path& folder,
                                        std::string_view pytorch_version) {
  const std::string version = ContractVersion(pytorch_version);
  const std::filesystem::path path = folder / absl::StrCat(version, ".json");
  std::error_code error;
  if (version.empty() || !std::filesystem::exists(path, error)) {
    return NoContract(pytorch_version, ContractVersions(folder));
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxContractBytes));
  absl::StatusOr<Contract> contract = Parse(text, folder);
  if (contract.ok() && contract->pytorch_version() != version) {
    contract = absl::DataLossError(
        absl::StrCat("it was collected on PyTorch ", Quoted(contract->pytorch_version())));
  }
  if (contract.ok()) return contract;
  return absl::FailedPreconditionError(
      absl::StrCat("cannot use the contract ", path.string(), ": ", contract.status().message(),
                   "; make it again with `torchcts contracts collect`"));
}

Contract::State Contract::Lookup(std::string_view key, std::string_view dtype) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return State::kUnknown;
  const Entry& entry = found->second;
  const DtypeSet bit = DtypeBit(dtype);
  if ((entry.supported & bit) != 0) return State::kSupported;
  if ((entry.unsupported & bit) != 0) return State::kUnsupported;
  return (entry.pending & bit) != 0 ? State::kPending : State::kUnknown;
}

bool Contract::Covers(std::string_view overload, std::string_view dtype) const {
  const auto found = overloads_.find(overload);
  return found != overloads_.end() && (found->second & DtypeBit(dtype)) != 0;
}

std::vector<std::string_view> Contract::OperatorNames() const {
  std::vector<std::string_view> names;
  for (const Operator& info : operators_) names.insert(names.end(), {info.name, info.op});
  for (const auto& [overload, dtypes] : overloads_) names.push_back(overload);
  for (const auto& [key, entry] : entries_) {
    if (key.starts_with(kAtenPrefix)) {
      names.push_back(std::string_view(key).substr(0, key.find(':', kAtenPrefix.size())));
    }
  }
  return names;
}

Contract::Support Contract::SupportedKeys() const {
  Support support;
  for (const auto& [key, entry] : entries_) AddSupport(key, entry.supported, support);
  return support;
}

Contract::Support Contract::CoveredOverloads() const {
  Support support;
  for (const auto& [overload, dtypes] : overloads_) AddSupport(overload, dtypes, support);
  return support;
}

std::filesystem::path BuiltInContractDir() { return ShareDir() / "contracts" / "pytorch"; }

std::filesystem::path CollectedContractDir() { return CacheDir() / "contracts"; }

std::filesystem::path ReleaseContractDir() {
  const char* named = std::getenv("TORCHCTS_CONTRACT_DIR");
  return named != nullptr && *named != '\0' ? named : BuiltInContractDir();
}

absl::StatusOr<FoundContract> FindContract(const std::filesystem::path& releases,
                                           const std::filesystem::path& collected,
                                           std::string_view pytorch_version) {
  const std::vector<std::string> known = ContractVersions(releases);
  const std::filesystem::path kept = CollectedContractFile(collected, pytorch_version);
  const bool is_released =
      IsRelease(pytorch_version) && std::ranges::count(known, ContractVersion(pytorch_version)) > 0;
  if (std::error_code ignored; !is_released && !std::filesystem::exists(kept, ignored)) {
    return NoContract(pytorch_version, known);
  }
  ASSIGN_OR_RETURN(Contract contract,
                   Contract::Load(is_released ? releases : kept.parent_path(), pytorch_version));
  return FoundContract{std::move(contract), !is_released || releases != BuiltInContractDir()};
}

std::filesystem::path CollectedContractFile(const std::filesystem::path& collected,
                                            std::string_view pytorch_version) {
  const std::string version = ContractVersion(pytorch_version);
  const std::string build =
      IsRelease(pytorch_version) ? "" : "-" + Sha256(pytorch_version).substr(0, 12);
  return collected / (kVersion + build) / (version + ".json");
}

std::vector<std::string> ContractVersions(const std::filesystem::path& folder) {
  std::vector<std::string> versions;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string stem = entry.path().stem().string();
    if (entry.path().extension() == ".json" && stem == ContractVersion(stem)) {
      versions.push_back(stem);
    }
  }
  std::ranges::sort(versions, {}, VersionNumbers);
  return versions;
}

std::vector<int> VersionNumbers(std::string_view version) {
  version = absl::StripAsciiWhitespace(version);
  std::vector<int> numbers;
  for (const std::string_view part :
       absl::StrSplit(version.substr(0, version.find_first_not_of("0123456789.")), '.')) {
    int number = 0;
    if (!absl::SimpleAtoi(part, &number)) break;
    numbers.push_back(number);
  }
  return numbers;
}

std::string ContractVersion(std::string_view pytorch_version) {
  std::vector<std::string_view> parts = absl::StrSplit(pytorch_version, absl::MaxSplits('.', 2));
  if (parts.size() != 3) return {};
  constexpr std::string_view kDigits = "0123456789";
  parts[2] = parts[2].substr(0, parts[2].find_first_not_of(kDigits));
  for (const std::string_view part : parts) {
    if (part.empty() || part.find_first_not_of(kDigits) != std::string_view::npos) return {};
  }
  return absl::StrJoin(parts, ".");
}

absl::StatusOr<std::string> BuildContractText(std::string_view pytorch_version,
                                              std::span<const v1::PlannedCase> cases,
                                              std::span<const v1::CaseResult> results) {
  const std::string version = ContractVersion(pytorch_version);
  if (version.empty()) {
    return absl::FailedPreconditionError(absl::StrCat("PyTorch's version ", Quoted(pytorch_version),
                                                      " does not start with three numbers"));
  }
  absl::flat_hash_map<std::string_view, const v1::CaseResult*> result_of;
  for (const v1::CaseResult& result : results) result_of[result.id()] = &result;

  const std::vector<std::string> dtypes = RecordedDtypes();
  Rows keys(dtypes), overloads(dtypes);
  std::map<std::string, std::string> operators;
  std::map<std::string, const v1::CaseInfo*> best_cases;
  std::vector<std::string> failures;
  for (const v1::PlannedCase& planned : cases) {
    const v1::CaseInfo& info = planned.info();
    const std::string& key = info.contract_key();
    if (!info.defines_contract() || key.empty()) continue;
    if (info.suite() == "opinfo" && info.check() == "forward") operators[key] = info.op();
    const v1::CaseResult* result = result_of[info.id()];
    if (!info.not_run_reason().empty()) {
      const bool unsupported = info.not_run_reason() == "cpu_contract_unsupported";
      keys.Mark(key, info.dtype(), unsupported ? kUnsupportedMark : kPendingMark);
    } else if (result != nullptr && result->status() == v1::STATUS_SKIP) {
      keys.Mark(key, info.dtype(), kUnsupportedMark);
    } else if (result != nullptr && result->status() == v1::STATUS_PASS) {
      keys.Mark(key, info.dtype(), kSupportedMark);
      for (const std::string& overload : result->covers()) {
        overloads.Mark(overload, info.dtype(), kSupportedMark);
        const v1::CaseInfo*& best = best_cases[overload];
        if (best == nullptr || WitnessRank(info) < WitnessRank(*best)) best = &info;
      }
    } else if (result != nullptr && info.check() == "reference") {
      // CPU has not disagreed with itself, but with us; and it may just lack the kernel.
      keys.Mark(key, info.dtype(), kPendingMark);
    } else {
      failures.push_back(DescribeFailure(info.id(), result));
    }
  }
  if (!failures.empty()) return CollectionFailed(std::move(failures));
  if (keys.rows().empty()) {
    return absl::FailedPreconditionError("no contract was made, since no case defines one");
  }
  std::map<std::string, std::string> witnesses;
  for (const auto& [overload, info] : best_cases) witnesses[overload] = WitnessText(*info);
  const json file = {{"format_version", kFormatVersion},
                     {"pytorch_version", version},
                     {"dtypes", dtypes},
                     {"keys", keys.rows()},
                     {"operators", operators},
                     {"overloads", overloads.rows()},
                     {"witnesses", witnesses}};
  return absl::StrCat(file.dump(1), "\n");
}

}  // namespace torchcts
