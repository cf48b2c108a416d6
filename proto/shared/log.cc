#include "proto/shared/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

void Log(spdlog::level::level_enum level, std::string_view message) {
  if (!spdlog::should_log(level)) return;
  const std::string safe = TerminalSafe(message);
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
