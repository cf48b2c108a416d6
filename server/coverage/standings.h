// What a result says of each overload on its backend.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

namespace torchcts {

// The gravest first. kPassed: it could not be told who did the work.
enum class Standing { kWrong, kMissing, kFallback, kNative, kPassed, kNotRun };
inline constexpr std::string_view kStandingNames[] = {"wrong",  "missing", "fallback",
                                                      "native", "passed",  "not_run"};

class Standings {
 public:
  struct Verdict {
    Standing standing = Standing::kNotRun;
    // Those in which it stands so.
    std::set<std::string> dtypes;
    // A case that shows it.
    std::string case_id;
  };

  // Ours or TorchCTS's.
  static absl::StatusOr<Standings> Read(const std::filesystem::path& result);

  // A member of a file's "results".
  void Add(const std::string& id, const nlohmann::json& record);

  Verdict Of(const std::string& overload) const;
  // The overloads that a passing case called; and those of them that it only saw refuse a call.
  size_t passed() const { return passed_.size(); }
  size_t only_refused() const;
  // TorchCTS's tests only declare what they cover.
  bool is_declared() const { return is_declared_; }
  const nlohmann::json& metadata() const { return metadata_; }

 private:
  using Verdicts = std::map<std::string, Verdict>;

  Verdicts verdicts_;
  // A case of several overloads fell back, and any of them may be the one.
  Verdicts suspects_;
  // True if it gave a result.
  std::map<std::string, bool> passed_;
  bool is_declared_ = false;
  nlohmann::json metadata_;
};

}  // namespace torchcts
