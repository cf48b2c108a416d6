#include "cli/commands.h"

namespace torchcts {

void AddBaselineCommand(CLI::App& /*app*/, int& /*exit_code*/) {}

}  // namespace torchcts
