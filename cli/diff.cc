#include "cli/commands.h"

namespace torchcts {

void AddDiffCommand(CLI::App& /*app*/, int& /*exit_code*/) {}

}  // namespace torchcts
