// Every call that POSIX lacks. A port to another system rewrites platform.cc alone.
#pragma once

#include <filesystem>

namespace torchcts {

// The running program's file, links resolved.
std::filesystem::path ProgramPath();

}  // namespace torchcts
