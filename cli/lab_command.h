// What the commands that ask a lab's coordinator have in common.
#pragma once

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/timestamp.pb.h>

#include <functional>
#include <string>
#include <vector>

#include "cli/lab.h"
#include "torchcts/v1/run.pb.h"

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

struct LabCall {
  Lab& lab;
  std::string server;
  bool json = false;
  // For a command whose success is not always 0.
  int exit_code = 0;

  // The message with --json, and otherwise the text.
  absl::Status Show(const google::protobuf::Message& message, std::string_view text) const;
};

// Gives the command --server and --json. It runs `body` unless a command under it was chosen.
void SetLabAction(CLI::App& command, int& exit_code, std::function<absl::Status(LabCall&)> body);

void AddRunIdArgument(CLI::App& command, std::string& run_id);

// Says what went wrong, and returns the exit code for it.
int ComplainOf(const absl::Status& status);

// Opens a lab whose notices go to standard error.
absl::StatusOr<std::unique_ptr<Lab>> OpenLab(const std::string& server);

// With the API's field names. One line, unless `indented`.
std::string ToJson(const google::protobuf::Message& message, bool indented);

// Columns that line up. The first row is the heading; with no other, it is `if_empty` instead.
std::string Table(const std::vector<std::vector<std::string>>& rows, std::string_view if_empty);

// "busy" for "STATE_BUSY".
std::string EnumWord(std::string_view name);

// In the local zone, to the minute.
std::string LocalTime(const google::protobuf::Timestamp& time);

// "queued", "running", "passed", "failed", "cancelled" and so on.
std::string StateWord(const v1::RunInfo& run);

// "120/700, 118 passed, 2 failed"
std::string CountsOf(const v1::RunInfo& run);

// A line for each worker that is on the run.
std::vector<std::string> AssignmentLines(const v1::RunInfo& run);

}  // namespace torchcts
