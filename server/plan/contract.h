// What CPU does for each operator and dtype in one PyTorch version.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

inline constexpr uint64_t kMaxContractBytes = uint64_t{64} << 20;

// Immutable, so one can serve many runs at once.
class Contract {
 public:
  enum class State { kUnknown, kSupported, kUnsupported, kPending };

  // An OpInfo, as its forward case names it.
  struct Operator {
    // With its variant: "div.floor_rounding". This is its contract key too.
    std::string name;
    // Without: "div".
    std::string op;
  };

  // A case in which CPU's run judged an overload.
  struct Witness {
    // Less its dtype.
    std::string case_id;
    int level = 0;
    // Its calls are from our tables, which may have changed since.
    bool authored = false;
  };

  // A file may hold only its differences from a "base" version, whose file is in `folder`.
  static absl::StatusOr<Contract> Parse(std::string_view text,
                                        const std::filesystem::path& folder = {});

  // Reads `folder`/VERSION.json, where VERSION is ContractVersion(pytorch_version).
  // FailedPrecondition if there is none, with a message that says how to collect it.
  static absl::StatusOr<Contract> Load(const std::filesystem::path& folder,
                                       std::string_view pytorch_version);

  State Lookup(std::string_view key, std::string_view dtype) const;

  // Whether CPU's run judged this overload's outputs in this dtype.
  bool Covers(std::string_view overload, std::string_view dtype) const;

  // By overload.
  const absl::flat_hash_map<std::string, Witness>& witnesses() const { return witnesses_; }

  const std::string& pytorch_version() const { return pytorch_version_; }

  // Sorted by name.
  const std::vector<Operator>& operators() const { return operators_; }

  // Every OpInfo name, with and without its variant, and every overload. Unsorted, with repeats.
  std::vector<std::string_view> OperatorNames() const;

  // By name, the dtypes in which CPU supports a key, and in which it judged an overload. Those
  // with none are left out.
  using Support = std::map<std::string, std::vector<std::string_view>>;
  Support SupportedKeys() const;
  Support CoveredOverloads() const;

 private:
  // A bit for each of AllDtypes().
  using DtypeSet = uint64_t;
  struct Entry {
    DtypeSet supported = 0;
    DtypeSet unsupported = 0;
    DtypeSet pending = 0;
  };

  std::string pytorch_version_;
  absl::flat_hash_map<std::string, Entry> entries_;
  absl::flat_hash_map<std::string, DtypeSet> overloads_;
  absl::flat_hash_map<std::string, Witness> witnesses_;
  std::vector<Operator> operators_;
};

// contracts/pytorch/ of this installation.
std::filesystem::path BuiltInContractDir();

// Where a private coordinator keeps the contracts that it collects.
std::filesystem::path CollectedContractDir();

// TORCHCTS_CONTRACT_DIR, else BuiltInContractDir().
std::filesystem::path ReleaseContractDir();

struct FoundContract {
  Contract contract;
  // It did not come with this program.
  bool is_local = false;
};

// A release's contract is in `releases` or else was collected. A nightly or source build has only
// what was collected on that very version, since its CPU may differ from its release's.
absl::StatusOr<FoundContract> FindContract(const std::filesystem::path& releases,
                                           const std::filesystem::path& collected,
                                           std::string_view pytorch_version);

// Where in `collected` that version's contract belongs. Another release of ours has other cases,
// and so another place.
std::filesystem::path CollectedContractFile(const std::filesystem::path& collected,
                                            std::string_view pytorch_version);

// The versions that `folder` has contracts for, the oldest first.
std::vector<std::string> ContractVersions(const std::filesystem::path& folder);

// {2, 12, 1} for "2.12.1+cu128". Empty if it starts with no number.
std::vector<int> VersionNumbers(std::string_view version);

// A PyTorch version less its suffix: "2.12.1" for "2.12.1+cpu" and for "2.12.1a0+git1234".
// Empty if it does not start with three numbers.
std::string ContractVersion(std::string_view pytorch_version);

// The text of a contract file, from the whole plan of a MODE_COLLECT_CONTRACT run and its results.
// FailedPrecondition lists the cases that failed on CPU or have no result.
absl::StatusOr<std::string> BuildContractText(std::string_view pytorch_version,
                                              std::span<const v1::PlannedCase> cases,
                                              std::span<const v1::CaseResult> results);

}  // namespace torchcts
