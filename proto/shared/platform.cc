#include "proto/shared/platform.h"

namespace torchcts {

std::filesystem::path ProgramPath() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace torchcts
