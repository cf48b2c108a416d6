#include "proto/shared/paths.h"

#include "proto/shared/platform.h"

namespace torchcts {

std::filesystem::path BinDir() { return ProgramPath().parent_path(); }

std::filesystem::path ShareDir() { return BinDir().parent_path() / "share" / "torchcts"; }

std::filesystem::path BuiltInPython() { return TORCHCTS_BUILT_IN_PYTHON; }

}  // namespace torchcts
