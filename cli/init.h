#pragma once

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

// Adds `torchcts init`, which sets `exit_code` when it runs.
void AddInitCommand(CLI::App& app, int& exit_code);

}  // namespace torchcts
