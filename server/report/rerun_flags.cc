#include "server/report/rerun_flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <map>

namespace torchcts {

std::vector<std::string> RerunFlagsOf(const v1::RunSpec& spec, const std::string& wheel) {
  const auto number = [](double value) { return value > 0 ? absl::StrCat(value) : ""; };
  const std::string memory_mode = absl::AsciiStrToLower(
      absl::StripPrefix(v1::MemoryMode_Name(spec.memory_mode()), "MEMORY_MODE_"));
  const std::pair<const char*, std::string> values[] = {
      {"--stored-manifest", spec.stored_manifest()},
      {"--backend-wheel", wheel},
      {"--compile-backend", spec.compile_backend()},
      {"--subprocess-timeout", number(spec.trial_timeout_seconds())},
      {"--max-tensor-size", number(spec.max_tensor_size_mb())},
      {"--max-device-memory", number(spec.max_device_memory_mb())},
      {"--memory-mode", spec.memory_mode() == v1::MEMORY_MODE_UNSPECIFIED ? "" : memory_mode},
      {"--known-segfault-policy", spec.ignore_crash_rules() ? "off" : ""}};
  std::vector<std::string> flags;
  for (const auto& [flag, value] : values) {
    if (!value.empty()) flags.insert(flags.end(), {flag, value});
  }
  for (const auto& [key, value] :
       std::map<std::string, std::string>(spec.require().begin(), spec.require().end())) {
    flags.insert(flags.end(), {"--require", absl::StrCat(key, "=", value)});
  }
  for (const std::string& dtype : spec.selection().dtypes()) {
    flags.insert(flags.end(), {"--dtype", dtype});
  }
  for (const std::string& recording : spec.selection().recordings()) {
    flags.insert(flags.end(), {"--recording", recording});
  }
  if (spec.no_fallback()) flags.emplace_back("--no-fallback");
  if (spec.run_pending()) flags.emplace_back("--run-pending-candidates");
  if (spec.validation()) flags.emplace_back("--validation");
  return flags;
}

}  // namespace torchcts
