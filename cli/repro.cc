#include "cli/commands.h"

namespace torchcts {

void AddReproCommand(CLI::App& /*app*/, int& /*exit_code*/) {}

}  // namespace torchcts
