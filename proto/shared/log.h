// The log of the coordinator and the workers, on standard error. Messages are made safe for a
// terminal, since many quote a backend.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

// "debug", "info" and so on.
std::vector<std::string> LogLevels();

void StartLog(const std::string& program, const std::string& level);

void LogDebug(std::string_view message);
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);

}  // namespace torchcts
