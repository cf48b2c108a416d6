#include "cli/commands.h"

namespace torchcts {

void AddTriageCommand(CLI::App& /*app*/, int& /*exit_code*/) {}

}  // namespace torchcts
