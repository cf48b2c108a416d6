#include "proto/shared/log.h"

#include <absl/strings/str_replace.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

void Log(spdlog::level::level_enum level, std::string_view message) {
  if (!spdlog::should_log(level)) return;
  // Indented, so that nobody's text passes for an entry of its own.
  const std::string safe = absl::StrReplaceAll(TerminalSafe(message), {{"\n", "\n  "}});
  spdlog::default_logger_raw()->log(level, spdlog::string_view_t(safe));
}

}  // namespace

std::vector<std::string> LogLevels() { return {"debug", "info", "warning", "error", "off"}; }

void StartLog(const std::string& program, const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt(program));
  spdlog::set_pattern("%Y-%m-%d %T.%e %n %l: %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

void LogDebug(std::string_view message) { Log(spdlog::level::debug, message); }

void LogInfo(std::string_view message) { Log(spdlog::level::info, message); }

void LogWarning(std::string_view message) { Log(spdlog::level::warn, message); }

}  // namespace torchcts
