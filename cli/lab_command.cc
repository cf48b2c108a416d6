#include "cli/lab_command.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/json/json.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/console.h"
#include "cli/exit_code.h"
#include "proto/shared/clock.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

std::string OneLine(std::string_view text) {
  return TerminalSafe(absl::StrReplaceAll(text, {{"\n", " "}, {"\t", " "}}));
}

// As given to this command, or to the one above it.
const CLI::Option* GivenOption(const CLI::App& command, const std::string& name) {
  const CLI::Option* own = command.get_option(name);
  const CLI::Option* above = command.get_parent()->get_option_no_throw(name);
  return own->empty() && above != nullptr ? above : own;
}

}  // namespace

absl::Status LabCall::Show(const google::protobuf::Message& message, std::string_view text) const {
  std::cout << (json ? ToJson(message, /*indented=*/true) : TerminalSafe(text) + "\n")
            << std::flush;
  return std::cout ? absl::OkStatus() : absl::InternalError("cannot write to standard output");
}

void SetLabAction(CLI::App& command, int& exit_code, std::function<absl::Status(LabCall&)> body) {
  command
      .add_option("--server", "The coordinator: HOST:PORT or unix:PATH. Default: TORCHCTS_SERVER")
      ->type_name("ADDRESS")
      ->take_last();
  command.add_flag("--json", "Print JSON");
  command.callback([&command, &exit_code, body = std::move(body)] {
    if (!command.get_subcommands().empty()) return;
    const CLI::Option* given = GivenOption(command, "--server");
    const char* variable = std::getenv("TORCHCTS_SERVER");
    const std::string server = !given->empty()       ? given->as<std::string>()
                               : variable != nullptr ? variable
                                                     : "";
    const absl::StatusOr<std::unique_ptr<Lab>> lab = OpenLab(server);
    if (!lab.ok()) {
      exit_code = ComplainOf(lab.status());
      return;
    }
    LabCall call = {**lab, server, !GivenOption(command, "--json")->empty()};
    const absl::Status status = body(call);
    exit_code = status.ok() ? call.exit_code : ComplainOf(status);
  });
}

void AddRunIdArgument(CLI::App& command, std::string& run_id) {
  command
      .add_option_function<std::string>(
          "run",
          [&run_id](const std::string& text) {
            run_id = ValidUtf8(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)));
          },
          "The run's id")
      ->type_name("RUN")
      ->required();
}

int ComplainOf(const absl::Status& status) {
  return Complain(status.message(), absl::IsInvalidArgument(status) ? kExitUsage
                                    : absl::IsUnavailable(status)   ? kExitInternal
                                                                    : kExitFailed);
}

absl::StatusOr<std::unique_ptr<Lab>> OpenLab(const std::string& server) {
  return Lab::Open(server, [](const std::string& text) { std::cerr << text << '\n'; });
}

std::string ToJson(const google::protobuf::Message& message, bool indented) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = indented;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  std::string json;
  // It fails only for invalid UTF-8, which a message that came over gRPC cannot hold.
  google::protobuf::json::MessageToJsonString(message, &json, options).IgnoreError();
  return json;
}

std::string Table(const std::vector<std::vector<std::string>>& rows, std::string_view if_empty) {
  if (rows.size() == 1) return std::string(if_empty);
  std::vector<int> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(OneLine(row[i]).size()));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    if (!text.empty()) text += '\n';
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppendFormat(&text, "%-*s  ", widths[i], OneLine(row[i]));
    }
    absl::StripTrailingAsciiWhitespace(&text);
  }
  return text;
}

std::string EnumWord(std::string_view name) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(name.substr(name.find('_') + 1), {{"_", " "}}));
}

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M", FromProto(time), absl::LocalTimeZone());
}

std::string StateWord(const v1::RunInfo& run) {
  if (!run.has_end()) return EnumWord(v1::RunInfo::State_Name(run.state()));
  if (run.end().exit_code() == kExitFailed) return "failed";
  if (run.end().exit_code() == kExitOk && run.passed() > 0) return "passed";
  return EnumWord(v1::RunEnd::Outcome_Name(run.end().outcome()));
}

std::string CountsOf(const v1::RunInfo& run) {
  if (run.cases() == 0) return "";
  return absl::StrFormat("%d/%d, %d passed, %d failed", run.finished(), run.cases(), run.passed(),
                         run.failed());
}

std::vector<std::string> AssignmentLines(const v1::RunInfo& run) {
  std::vector<std::string> lines;
  for (const v1::Assignment& assignment : run.assignments()) {
    lines.push_back(OneLine(absl::StrCat("  ", assignment.worker(), "  ", assignment.doing(), "  ",
                                         ShortDuration(absl::Seconds(assignment.seconds())))));
  }
  return lines;
}

}  // namespace torchcts
