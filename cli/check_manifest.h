#pragma once

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

// Adds `torchcts check-manifest`, which sets `exit_code` when it runs.
void AddCheckManifestCommand(CLI::App& app, int& exit_code);

}  // namespace torchcts
