#include "cli/commands.h"

namespace torchcts {

void AddExplainCommand(CLI::App& /*app*/, int& /*exit_code*/) {}

}  // namespace torchcts
