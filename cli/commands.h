// Each of these adds a command of `torchcts`, which sets `exit_code` when it runs.
#pragma once

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

void AddInitCommand(CLI::App& app, int& exit_code);
void AddCheckManifestCommand(CLI::App& app, int& exit_code);
void AddRunCommand(CLI::App& app, int& exit_code);
void AddRecordCommand(CLI::App& app, int& exit_code);
void AddShowSkipsCommand(CLI::App& app, int& exit_code);
void AddPathShapesCommand(CLI::App& app, int& exit_code);
void AddReportCommand(CLI::App& app, int& exit_code);
void AddReproCommand(CLI::App& app, int& exit_code);
void AddTriageCommand(CLI::App& app, int& exit_code);
void AddBaselineCommand(CLI::App& app, int& exit_code);
void AddDiffCommand(CLI::App& app, int& exit_code);
void AddExplainCommand(CLI::App& app, int& exit_code);
void AddSyncOpinfoCommand(CLI::App& app, int& exit_code);
void AddPrepareCommand(CLI::App& app, int& exit_code);
void AddContractsCommand(CLI::App& app, int& exit_code);
void AddCoverageCommand(CLI::App& app, int& exit_code);
void AddBackendEvidenceCommand(CLI::App& app, int& exit_code);
void AddDoctorCommand(CLI::App& app, int& exit_code);
void AddCompletionsCommand(CLI::App& app, int& exit_code);

// For a lab.
void AddSubmitCommand(CLI::App& app, int& exit_code);
void AddRunListCommands(CLI::App& app, int& exit_code);
void AddTailCommand(CLI::App& app, int& exit_code);
void AddFetchCommand(CLI::App& app, int& exit_code);
void AddWorkersCommand(CLI::App& app, int& exit_code);
void AddManifestsCommand(CLI::App& app, int& exit_code);
void AddTokensCommand(CLI::App& app, int& exit_code);
void AddUpkeepCommands(CLI::App& app, int& exit_code);

}  // namespace torchcts
