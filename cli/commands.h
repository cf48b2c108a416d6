// Each of these adds a command of `torchcts`, which sets `exit_code` when it runs.
#pragma once

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

void AddInitCommand(CLI::App& app, int& exit_code);
void AddCheckManifestCommand(CLI::App& app, int& exit_code);
void AddRunCommand(CLI::App& app, int& exit_code);
void AddShowSkipsCommand(CLI::App& app, int& exit_code);
void AddReportCommand(CLI::App& app, int& exit_code);
void AddSyncOpinfoCommand(CLI::App& app, int& exit_code);
void AddPrepareCommand(CLI::App& app, int& exit_code);
void AddContractsCommand(CLI::App& app, int& exit_code);
void AddDoctorCommand(CLI::App& app, int& exit_code);
void AddCompletionsCommand(CLI::App& app, int& exit_code);

}  // namespace torchcts
